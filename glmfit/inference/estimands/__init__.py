"""Means of predictions and their contrasts, with errors by the delta method."""
