"""A variable's expression becomes its values, by functions that may learn from the data."""
