"""Optional dependencies, imported on first use."""

import importlib
from types import ModuleType


def require(module: str, feature: str) -> ModuleType:
    """Import a module, or say which feature needs it and how to get it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{feature} needs {module.partition('.')[0]}, which is not installed. "
            "Install it, or install glmfit with its `all` extra."
        ) from error
