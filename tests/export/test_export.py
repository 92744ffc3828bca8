"""The `export` command, the file that it writes, and the way back."""

import base64
import json
import zlib
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper

from oracle import random_model
from sparsecade import Detector
from sparsecade.cli import main
from sparsecade.errors import InputError, SparsecadeError
from sparsecade.io.images import read_image
from sparsecade.model.loading import load_model, shipped_names
from sparsecade.model.schema import MAX_SIDE
from sparsecade_export import convert, export, from_onnx, to_onnx
from sparsecade_export.graph import networks
from verifier_models import random_verified_model

STORED = Path(__file__).parents[1] / "fixtures"
MODEL = random_model(1, views=2)
VERIFIED = random_verified_model(0, windows=[(12, 10), (9, 20)])
EXPORTED = to_onnx(Detector(MODEL)).SerializeToString()


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def metadata(proto):
    return {entry.key: entry.value for entry in proto.metadata_props}


def with_metadata(key, value):
    proto = onnx.load_model_from_string(EXPORTED)
    helper.set_model_props(proto, metadata(proto) | {key: value})
    return proto.SerializeToString()


def packed(text):
    return with_metadata("sparsecade.model", base64.b64encode(zlib.compress(text)).decode())


def with_tables(**fields):
    proto = onnx.load_model_from_string(EXPORTED)
    next(tensor for tensor in proto.graph.initializer if tensor.name == "table_weights").MergeFrom(
        onnx.TensorProto(**fields)
    )
    return proto.SerializeToString()


def foreign():
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "other", [x], [y])
    return helper.make_model(graph).SerializeToString()


def nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes(attribute.g)


@pytest.mark.parametrize("name", shipped_names())
def test_a_shipped_model_is_checked_on_real_boxes_and_comes_back(name):
    assert export(name, "out/model.onnx").matched > 0
    assert run("export", "out/model.onnx", "--out", "back.json").exit_code == 0
    assert Path("back.json").read_bytes() == load_model(name).encode()


def test_face_is_small_standard_and_described():
    result = run("export", "face", "--out", "face.ONNX")
    assert result.exit_code == 0
    assert "onnxruntime agrees" in result.output
    assert Path("face.ONNX").stat().st_size < 400_000
    proto = onnx.load_model_from_string(Path("face.ONNX").read_bytes())
    assert (proto.ir_version, [(each.domain, each.version) for each in proto.opset_import]) == (7, [("", 13)])
    assert {node.domain for node in nodes(proto.graph)} == {""}
    ends = [*proto.graph.input, *proto.graph.output]
    assert [end.name for end in ends] == ["image", "boxes", "scores", "labels"]
    assert all(end.doc_string and f"`{end.name}`" in proto.doc_string for end in ends)
    assert json.loads(metadata(proto)["training"]) == json.loads(load_model("face").encode())["training"]


def test_options_are_built_in_and_recorded(portrait):
    def found(*options):
        assert run("export", "face", "--out", "face.onnx", *options).exit_code == 0
        return len(
            onnxruntime.InferenceSession("face.onnx").run(None, {"image": read_image(portrait, colour=False)})[0]
        )

    assert found("--min-size", 400) == found("--threshold", 1) == 0
    assert found("--min-size", 96, "--max-size", 384, "--threshold", 0.4) == 1
    recorded = metadata(onnx.load("face.onnx"))
    assert [recorded[key] for key in ("min_size", "max_size", "threshold")] == ["96", "384", "0.4"]


def test_the_same_model_gives_the_same_file():
    assert to_onnx(Detector(MODEL)).SerializeToString() == EXPORTED


@settings(max_examples=10)
@given(st.integers(0, 999), st.integers(6, MAX_SIDE), st.integers(6, MAX_SIDE), st.integers(1, 3))
def test_any_model_comes_back(seed, width, height, views):
    model = random_model(seed, (width, height), views=views)
    assert from_onnx(to_onnx(Detector(model)).SerializeToString(), "file") == model


def test_a_verifier_comes_back_and_its_classes_are_named():
    proto = to_onnx(Detector(VERIFIED, min_size=15))
    assert from_onnx(proto.SerializeToString(), "file") == VERIFIED
    assert json.loads(metadata(proto)["classes"]) == list(VERIFIED.classes)
    assert (metadata(proto)["min_size"], metadata(proto).get("max_size")) == ("15", None)


def test_changed_network_weights_are_noticed():
    proto = to_onnx(Detector(VERIFIED))
    tensor = next(tensor for tensor in proto.graph.initializer if tensor.name == networks.NETWORKS)
    tensor.raw_data = tensor.raw_data[::-1]
    with pytest.raises(InputError, match="changed by another tool"):
        from_onnx(proto.SerializeToString(), "file")


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_stored_export_still_converts(version):
    assert convert.read_model(STORED / version / "model.onnx") == load_model(STORED / version / "model.json")


def test_the_runtime_prints_the_conversion_command():
    Path("parts.onnx").write_bytes(EXPORTED)
    result = run("info", "parts.onnx")
    assert result.exit_code == 1
    assert "sparsecade export parts.onnx --out parts.json" in result.output


REFUSED = {
    "foreign": (foreign(), "holds no sparsecade model"),
    "empty": (b"", "holds no sparsecade model"),
    "text": (MODEL.encode(), "not an ONNX file"),
    "cut short": (EXPORTED[:5000], "cut short"),
    "newer": (with_metadata("sparsecade.version", "3"), "upgrade sparsecade"),
    "weights changed": (with_tables(raw_data=bytes(16)), "changed by another tool"),
    "weights elsewhere": (with_tables(raw_data=b"", data_location="EXTERNAL"), "changed by another tool"),
    "not base64": (with_metadata("sparsecade.model", "é"), "damaged"),
    "wrong shape": (packed(b'{"views": [3]}'), "damaged"),
    "no fields": (packed(b'{"views": []}'), "missing required field `format`"),
    "nested": (packed(b"[" * 100_000), "damaged"),
    "swells": (packed(b" " * 20_000_000 + b'{"views": []}'), "damaged"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_other_files_get_one_line_and_harm_nothing(case):
    data, cause = REFUSED[case]
    Path("in.onnx").write_bytes(data)
    Path("out.json").write_text("earlier")
    result = run("export", "in.onnx", "--out", "out.json")
    assert result.exit_code == 1
    assert result.output.startswith("Error: in.onnx: ")
    assert cause in result.output
    assert result.output.count("\n") == 1
    assert Path("out.json").read_text() == "earlier"


@settings(max_examples=300)
@given(st.integers(0, 2**32), st.booleans())
def test_a_damaged_file_gives_its_own_model_or_a_refusal(seed, in_metadata):
    rng, data = np.random.default_rng(seed), bytearray(EXPORTED)
    for place in rng.integers(EXPORTED.rindex(b"window") if in_metadata else 0, len(data), rng.integers(1, 4)):
        data[place] = rng.integers(256)
    try:
        assert from_onnx(bytes(data), "file") == MODEL
    except InputError as error:
        assert str(error).startswith("file: ")


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("face --out face.txt", 2, "must end in .onnx or .json"),
        ("face --out face.json --threshold 0", 2, "holds no sizes"),
        ("face --out face.onnx --min-size 90 --max-size 40", 2, "below the smallest size"),
        ("face --out face.onnx --threshold nan", 2, "between 0 and 1"),
        ("missing.onnx --out face.json", 1, "No such file"),
        ("faces --out face.onnx", 1, "no such model file"),
    ],
)
def test_wrong_calls(arguments, status, cause):
    result = run("export", *arguments.split())
    assert result.exit_code == status
    assert cause in result.output
    assert not list(Path().iterdir())


@pytest.mark.parametrize("model", [MODEL, VERIFIED], ids=["cascade", "verifier"])
def test_a_graph_that_disagrees_is_not_written(model, monkeypatch):
    monkeypatch.setattr(convert, "to_onnx", lambda detector: to_onnx(Detector(detector.model, max_size=14)))
    with pytest.raises(SparsecadeError, match="disagree"):
        export(model, "model.onnx")
    assert not Path("model.onnx").exists()


def test_a_verifier_is_checked_even_if_it_rejects_the_trial_image(monkeypatch):
    assert export(VERIFIED, "model.onnx", threshold=1).matched > 5
    monkeypatch.setattr(networks, "VARIANCE_FLOOR", 5000.0)
    with pytest.raises(SparsecadeError, match="disagree"):
        export(VERIFIED, "model.onnx", threshold=1)
