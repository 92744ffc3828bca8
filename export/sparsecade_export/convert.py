"""From a model's name or file to a checked file in either format."""

from pathlib import Path
from typing import NamedTuple

from sparsecade.detect.detector import Detector
from sparsecade.errors import InputError, OptionError
from sparsecade.io.files import read_limited, write_atomically
from sparsecade.model.loading import load_model
from sparsecade.model.schema import Model
from sparsecade_export.check import check
from sparsecade_export.onnx_file import from_onnx, to_onnx

MAX_ONNX_MEGABYTES = 32


class Exported(NamedTuple):
    """The size of the file in bytes, and how many boxes onnxruntime matched: None for JSON."""

    size: int
    matched: int | None


def read_model(source: str | Path) -> Model:
    """A shipped model, a model file, or the model inside an exported ONNX file."""
    if Path(source).suffix.lower() == ".onnx":
        return from_onnx(read_limited(Path(source), MAX_ONNX_MEGABYTES), source)
    return load_model(source)


def export(
    source: str | Path | Model,
    out: str | Path,
    *,
    min_size: int | None = None,
    max_size: int | None = None,
    threshold: float | None = None,
) -> Exported:
    """Write a model as ONNX or JSON, by the ending of `out`. The settings are `Detector`'s, and only ONNX holds them.

    Nothing is written unless the result passes its checks, and only an earlier model is replaced.
    """
    out = Path(out)
    if (suffix := out.suffix.lower()) not in (".onnx", ".json"):
        raise OptionError(f"{out}: the output's name must end in .onnx or .json")
    if suffix == ".json" and (min_size, max_size, threshold) != (None, None, None):
        raise OptionError("a JSON model holds no sizes and no threshold: give them when you detect")
    model = source if isinstance(source, Model) else read_model(source)
    if suffix == ".json":
        data, matched = model.encode(), None
    else:
        try:
            detector = Detector(model, min_size=min_size, max_size=max_size, threshold=threshold)
        except InputError as error:
            raise OptionError(str(error)) from error
        data = to_onnx(detector).SerializeToString()
        matched = check(data, detector)
    _check_replaceable(out)
    write_atomically(out, data)
    return Exported(len(data), matched)


def _check_replaceable(out: Path) -> None:
    """Labels and other people's networks have the same endings as our models."""
    if out.is_file() and out.stat().st_size:
        try:
            read_model(out)
        except InputError as error:
            raise InputError(f"{out} exists and is not a sparsecade model: choose another name") from error
