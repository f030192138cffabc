"""The file around a model: strict JSON with a version and a checksum, written atomically."""

import hashlib
import json
import math
import os
import uuid
from pathlib import Path
from typing import Any

from glmfit.errors import LoadError

FORMAT, VERSION = "glmfit", 1


def write_document(path: str | os.PathLike[str], model: dict[str, Any]) -> None:
    model = _spelled(model)
    document = {"format": FORMAT, "version": VERSION, "sha256": checksum(model), "model": model}
    text = json.dumps(document, allow_nan=False, separators=(",", ":")) + "\n"
    target = Path(path).expanduser().resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("x", encoding="ascii") as file:
            if target.is_file():
                draft.chmod(target.stat().st_mode)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def read_document(path: str | os.PathLike[str]) -> dict[str, Any]:
    try:
        document = json.loads(Path(path).expanduser().read_bytes())
    except (ValueError, RecursionError):
        raise LoadError(
            f"{path} is not whole JSON: it was cut short, or is not a saved model. Save it again."
        ) from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise LoadError(f"{path} is not a model saved by glmfit. Check the path.")
    version = document.get("version")
    if isinstance(version, int) and version > VERSION:
        raise LoadError(
            f"{path} has format version {version}, which is newer than the {VERSION} that this "
            "glmfit reads. Upgrade glmfit."
        )
    if version != VERSION or document.get("sha256") != checksum(document.get("model")):
        raise LoadError(
            f"{path} was edited or damaged after it was saved: its checksum does not match. "
            "Restore it, or save the model again."
        )
    return json.loads(json.dumps(document["model"]), object_hook=_unspelled)


def checksum(model: Any) -> str:
    """The same however the JSON is indented or its keys are ordered."""
    return hashlib.sha256(
        json.dumps(model, sort_keys=True, separators=(",", ":")).encode()
    ).hexdigest()


def _spelled(value: Any) -> Any:
    """JSON has no infinity or NaN."""
    if isinstance(value, dict):
        return {key: _spelled(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_spelled(item) for item in value]
    return (
        {"$float": str(float(value))}
        if isinstance(value, float) and not math.isfinite(value)
        else value
    )


def _unspelled(mapping: dict[str, Any]) -> Any:
    return (
        float(str(mapping["$float"]))
        if mapping.get("$float") in ("inf", "-inf", "nan")
        else mapping
    )
