"""Saved models. The format is described in docs/saved-format.md."""
