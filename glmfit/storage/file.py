"""The file around a model: strict JSON with a version and a checksum, written atomically."""

import hashlib
import json
import math
import os
import uuid
from pathlib import Path

import msgspec

from glmfit.errors import LoadError, ModelError
from glmfit.storage.migration import VERSION, migrated
from glmfit.storage.schema import Plain, SavedModel

FORMAT = "glmfit"


def write(path: str | os.PathLike[str], saved: SavedModel) -> None:
    model = msgspec.to_builtins(saved, enc_hook=lambda number: number.item())
    try:
        msgspec.convert(model, SavedModel)
    except msgspec.ValidationError as error:
        raise ModelError(f"This model could not be loaded again: {error}. Pickle it.") from None
    model = _spelled(model)
    document = {"format": FORMAT, "version": VERSION, "sha256": checksum(model), "model": model}
    text = json.dumps(document, allow_nan=False, separators=(",", ":")) + "\n"
    target = Path(path).expanduser()
    try:
        if target.exists() and not target.is_file():  # a pipe or a device
            target.write_text(text, "ascii")
        else:
            _replace(Path(os.path.realpath(target)), text)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, str(path)) from None


def _replace(target: Path, text: str) -> None:
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("x", encoding="ascii") as file:
            if os.path.lexists(target):  # a loop of links fails here
                draft.chmod(target.stat().st_mode)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read(path: str | os.PathLike[str]) -> SavedModel:
    try:
        document = json.loads(Path(path).expanduser().read_bytes())
    except ValueError, RecursionError:
        raise LoadError(
            f"{path} is not whole JSON: it was cut short, or is not a saved model. Save it again."
        ) from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise LoadError(f"{path} is not a model saved by glmfit. Check the path.")
    version, model = document.get("version"), document.get("model")
    if isinstance(version, int) and version > VERSION:
        raise LoadError(
            f"{path} has format version {version}, which is newer than the {VERSION} that this "
            "glmfit reads. Upgrade glmfit."
        )
    if type(version) is not int or version < 1 or document.get("sha256") != checksum(model):
        raise LoadError(
            f"{path} was edited or damaged after it was saved: its checksum does not match. "
            "Restore it, or save the model again."
        )
    text = json.dumps(model, ensure_ascii=False).encode()  # fails on what is not Unicode
    return msgspec.convert(migrated(json.loads(text, object_hook=_unspelled), version), SavedModel)


def checksum(model: Plain) -> str:
    """The same however the JSON is indented or its keys are ordered."""
    return hashlib.sha256(
        json.dumps(model, sort_keys=True, separators=(",", ":")).encode()
    ).hexdigest()


def _spelled(value: Plain) -> Plain:
    """JSON has no infinity or NaN."""
    if isinstance(value, float):
        return value if math.isfinite(value) else {"$float": str(value)}
    if isinstance(value, dict):
        return {key: _spelled(item) for key, item in value.items()}
    return list(map(_spelled, value)) if isinstance(value, list | tuple) else value


def _unspelled(mapping: dict[str, Plain]) -> Plain:
    return float(mapping["$float"]) if mapping.get("$float") in ("inf", "-inf", "nan") else mapping
