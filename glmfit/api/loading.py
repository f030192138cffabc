"""`load`."""

import os
from collections.abc import Mapping

from glmfit.api.fit import Fit
from glmfit.errors import LoadError, explains_keywords
from glmfit.support.forks import no_fork


@explains_keywords
def load(
    path: str | os.PathLike[str], own: Mapping[str, object] | None = None, **named: object
) -> Fit:
    """Read a model that `Fit.save` wrote. No code in the file is ever run.

    It predicts, and gives its summary and Wald inference, as the fit did. What needs the training
    rows, such as residuals, is not available.

    Args:
        path: The file.
        own: Your own functions, family or link that the model uses, by name.
        **named: The same, as keywords: `load(path, my_function=my_function)`.

    Raises:
        LoadError: The file is damaged, is newer than this release, or needs something in `own`.
    """
    with no_fork:
        from msgspec import ValidationError

        from glmfit.storage import file, reading
    path = os.fspath(path)
    try:
        model, measures, validation = reading.restored(file.read(path), {**(own or {}), **named})
    except LoadError:
        raise
    except (
        ValidationError,
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        RecursionError,
    ) as error:
        raise LoadError(
            f"{path} is not a valid model: {str(error).rstrip('.')}. Save the model again, or "
            "upgrade glmfit if a later release wrote it."
        ) from error
    return Fit(model, measures, None, validation)
