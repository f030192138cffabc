"""Saved models. The format is described in docs/saved-format.md."""

from glmfit.storage.file import read_document, write_document
from glmfit.storage.reading import from_document
from glmfit.storage.writing import to_document

__all__ = ["from_document", "read_document", "to_document", "write_document"]
