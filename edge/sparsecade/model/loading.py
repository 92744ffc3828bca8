"""Reading a model from a file, or a shipped one by its name."""

from pathlib import Path

import msgspec

from sparsecade.errors import InputError
from sparsecade.io.files import read_limited
from sparsecade.model.schema import VERSION, Model

MAX_MEGABYTES = 8
SHIPPED = Path(__file__).parent / "shipped"


class _ModelHeader(msgspec.Struct):
    format: str
    version: int


def decode_model(data: bytes, origin: object) -> Model:
    """The model in `data`; InputError, naming `origin`, the field and the cause, if it is not a sound one."""
    try:
        text = data.decode("utf-8-sig")
        header = msgspec.json.decode(text, type=_ModelHeader)
        if header.format == "sparsecade" and header.version > VERSION:
            raise ValueError(f"`version` is {header.version}, and this release reads {VERSION}: upgrade sparsecade")
        return msgspec.json.decode(text, type=Model)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{origin}: not a usable model: {' '.join(str(error).split())}") from error


def shipped_names() -> list[str]:
    """The names that `load_model` takes in place of a path."""
    return sorted(path.stem for path in SHIPPED.glob("*.json"))


def load_model(name: str | Path) -> Model:
    """Read a shipped model by its name, or a model file."""
    path = SHIPPED / f"{name}.json" if name in shipped_names() else Path(name)
    if path.suffix.lower() == ".onnx":
        raise InputError(
            f"{path}: this runtime reads JSON. Convert it: sparsecade export {path} --out {path.with_suffix('.json')}"
        )
    if path.suffix.lower() == ".xml":
        raise InputError(f"{path}: OpenCV's cascades cannot be loaded. Use the shipped model `face`, or train your own")
    if not path.exists():
        raise InputError(f"{name}: no such model file. Shipped models: {', '.join(shipped_names())}")
    return decode_model(read_limited(path, MAX_MEGABYTES), path)
