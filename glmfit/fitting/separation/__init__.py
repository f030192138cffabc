"""Likelihoods that have no maximum, and what they determine all the same."""
