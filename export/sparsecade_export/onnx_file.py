"""The ONNX file: the graph, what describes it, and the way back to the model.

The weights of the tables and of the networks stand once, as two tensors of the graph. The rest of the model is
compressed JSON in the metadata.
"""

import base64
import io
import zlib
from importlib.metadata import version

import msgspec
import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import helper

from sparsecade.detect.cascade.grid import STEPS, lattice_windows, scales
from sparsecade.detect.detector import Detector
from sparsecade.errors import InputError
from sparsecade.model.loading import MAX_MEGABYTES, decode_model
from sparsecade.model.schema import BINS, VERSION, Model
from sparsecade_export.graph import detector_graph
from sparsecade_export.graph.builder import IR_VERSION, OPSET
from sparsecade_export.graph.networks import NETWORKS
from sparsecade_export.graph.weights import TABLES

_DOC = """A whole sparsecade detector, with its search and its suppression of overlapping boxes.
Input `image`: uint8, {layout}, any size. Do not resize or normalise it.
Output `boxes`: float32, n x 4, the x, y, width and height of each object in the image's pixels.
Output `scores`: float32, n, from {threshold:g} to 1, surest first.
Output `labels`: int64, n, each object's place in the metadata's `classes`, from 0.
The metadata's `training` says what it was trained on."""


def _size_bounds(detector: Detector) -> dict[str, int]:
    """The widths that a cascade alone searches. Before a verifier they depend on the image, so only the user's."""
    if detector.model.verifier:
        return {name: size for name in ("min_size", "max_size") if (size := getattr(detector, name))}
    searched = scales(detector.window, detector.min_size, detector.max_size)
    widths = [int(lattice_windows(detector.window)[scale % STEPS, 0]) << scale // STEPS for scale in searched]
    return {"min_size": widths[0], "max_size": widths[-1]}


def to_onnx(detector: Detector) -> onnx.ModelProto:
    """The detector, with its sizes and threshold, as an ONNX model."""
    model = detector.model
    layout = "height x width x 3, blue, green and red" if detector.needs_colour else "height x width, grey"
    proto = helper.make_model(
        detector_graph(detector),
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="sparsecade",
        producer_version=version("sparsecade"),
        doc_string=_DOC.format(layout=layout, threshold=detector.threshold),
    )
    proto.graph.doc_string = proto.doc_string
    metadata = {
        "window": "{}x{}".format(*model.window),
        **_size_bounds(detector),
        "threshold": detector.threshold,
        "classes": msgspec.json.encode(model.classes).decode(),
        "training": msgspec.json.encode(model.training).decode(),
        "sparsecade.version": model.version,
        "sparsecade.hash": model.digest(),
        "sparsecade.tables_crc32": zlib.crc32(b"".join(_weights(proto))),
        "sparsecade.model": _without_weights(model),
    }
    helper.set_model_props(proto, {key: str(value) for key, value in metadata.items()})
    return proto


def from_onnx(data: bytes, origin: object) -> Model:
    """The model that `to_onnx` stored; InputError, naming `origin`, for any other file."""
    try:
        proto = onnx.load_model_from_string(data)
    except (DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{origin}: not an ONNX file, or one that is cut short") from error
    metadata = {entry.key: entry.value for entry in proto.metadata_props}
    if "sparsecade.model" not in metadata:
        raise InputError(f"{origin}: holds no sparsecade model. Only files from `sparsecade export` can be converted")
    try:
        if (stored := int(metadata["sparsecade.version"])) <= VERSION:
            if zlib.crc32(b"".join(weights := _weights(proto))) != int(metadata["sparsecade.tables_crc32"]):
                raise ValueError("the checksum differs")
            text = _with_weights(metadata["sparsecade.model"], *weights)
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError, zlib.error) as error:
        raise InputError(
            f"{origin}: damaged, or changed by another tool. Convert the file that was exported"
        ) from error
    if stored > VERSION:
        raise InputError(
            f"{origin}: its model has version {stored}, and this release reads {VERSION}: upgrade sparsecade"
        )
    return decode_model(text, origin)


def _weights(proto: onnx.ModelProto) -> tuple[bytes, bytes]:
    """The two tensors' own bytes. onnx's reader would follow a reference to any other file."""
    stored = {tensor.name: tensor.raw_data for tensor in proto.graph.initializer}
    return stored[TABLES], stored.get(NETWORKS, b"")


def _layers(fields: dict) -> list[dict]:
    return [layer for view in fields["views"] for layer in view["layers"]]


def _convolutions(fields: dict) -> list[dict]:
    networks = fields["verifier"]["networks"] if "verifier" in fields else []
    return [layer for network in networks for layer in network["convolutions"]]


def _without_weights(model: Model) -> str:
    """A convolution's weights give way to their number."""
    fields = msgspec.to_builtins(model, builtin_types=[bytes])
    for layer in _convolutions(fields):
        layer["weights"] = len(layer["weights"])
    for layer in _layers(fields):
        if layer["kind"] == "table":
            del layer["weights"]
    return base64.b64encode(zlib.compress(msgspec.json.encode(fields), 9)).decode()


def _with_weights(packed: str, tables: bytes, networks: bytes) -> bytes:
    fields = msgspec.json.decode(zlib.decompressobj().decompress(base64.b64decode(packed), MAX_MEGABYTES * 10**6))
    rows = np.frombuffer(tables, np.int8).reshape(-1, BINS)
    for layer in _layers(fields):
        own, rows = np.split(rows, [len(layer["features"])])
        if layer["kind"] == "table":
            layer["weights"] = own.tolist()
    stream = io.BytesIO(networks)
    for layer in _convolutions(fields):
        layer["weights"] = stream.read(layer["weights"])
    return msgspec.json.encode(fields)
