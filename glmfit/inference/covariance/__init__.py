"""The covariance of the estimates, and the ways to estimate it."""
