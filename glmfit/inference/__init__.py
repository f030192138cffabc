"""What follows from the estimates: uncertainty, tests, predictions and diagnostics."""
