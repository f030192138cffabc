"""Predictions for new rows, and what the data leave undetermined of them."""
