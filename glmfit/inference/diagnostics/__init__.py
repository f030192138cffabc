"""Residuals, influence, and checks of the model."""
