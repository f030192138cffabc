"""Reading a model term by term: labels, ratios, and tables of effects and smooths."""
