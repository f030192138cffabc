"""Conditional logistic regression, for strata()."""
