"""The model file's reader: what it accepts is safe to scan with, and what it refuses gets the field and the cause."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import oracle
from json_edits import REMOVED, with_changes
from sparsecade import Detector
from sparsecade.errors import InputError
from sparsecade.io.images import read_image
from sparsecade.model.loading import MAX_MEGABYTES, decode_model, load_model, shipped_names
from sparsecade.model.schema import MAX_SIDE

STORED = Path(__file__).parents[1] / "fixtures/v1"
TEXT = (STORED / "model.json").read_bytes()
LAYERS = json.loads(TEXT)["views"][0]["layers"]
TABLE, LINEAR = (("views", 0, "layers", [x["kind"] for x in LAYERS].index(kind)) for kind in ("table", "linear"))


def edited(*changes):
    return with_changes(TEXT, *changes)


def places(part, path=()):
    """The path and value of everything in a JSON document."""
    for key, value in part.items() if isinstance(part, dict) else enumerate(part) if isinstance(part, list) else ():
        yield (*path, key), value
        yield from places(value, (*path, key))


def refusal(data):
    with pytest.raises(InputError) as caught:
        decode_model(data, "m.json")
    assert str(caught.value).startswith("m.json: ")
    assert len(str(caught.value).splitlines()) == 1
    return str(caught.value)


def scanned_like_the_oracle_or_refused(data):
    try:
        model = decode_model(data, "m.json")
    except InputError:
        return bool(refusal(data))
    image = oracle.texture(0, model.window[1] + 9, model.window[0] + 13)
    found = [(each.box, pytest.approx(each.score)) for each in Detector(model, threshold=0).detect(image)]
    return found == oracle.detect(model, image)


def test_the_stored_model_of_version_1_finds_what_it_always_did():
    expected = json.loads((STORED / "detections.json").read_bytes())
    image = read_image(STORED / "image.png")
    detector = Detector.load(STORED / "model.json", threshold=0)
    found = [{"box": list(each.box), "score": pytest.approx(each.score, abs=1e-6)} for each in detector.detect(image)]
    assert found == expected["detections"]
    assert np.bincount([hit[6] for hit in oracle.scan(detector.model, image)]).tolist() == expected["hits_by_scale"]


@pytest.mark.parametrize("name", [*shipped_names(), STORED / "model.json"], ids=lambda name: Path(name).stem)
def test_encoding_loses_nothing(name):
    model = load_model(name)
    assert decode_model(model.encode(), name) == model


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbf" + TEXT,
        json.dumps(json.loads(TEXT), indent="\t", sort_keys=True).replace("\n", "\r\n").encode(),
        b"\n" + TEXT.strip(),
        edited((("halfway",), 30)),
    ],
    ids=["byte order mark", "reformatted", "blank line", "whole number"],
)
def test_layout_changes_neither_the_model_nor_its_hash(data):
    assert decode_model(data, "m.json").digest() == decode_model(TEXT, "m.json").digest()


def test_any_edit_changes_the_hash():
    assert decode_model(edited(((*TABLE, "bias"), 0.2)), "m.json").digest() != decode_model(TEXT, "m.json").digest()


def test_every_truncation_is_refused():
    assert all(refusal(TEXT[:length]) for length in range(len(TEXT.strip())))
    assert "truncated" in refusal(TEXT[: len(TEXT) // 2])


@pytest.mark.parametrize(
    ("path", "value", "field", "cause"),
    [
        (("format",), "other", "format", "Invalid enum value"),
        (("version",), 0, "version", "Invalid enum value"),
        (("version",), "1", "version", "Expected `int`"),
        (("window",), REMOVED, "window", "missing"),
        (("window", 0), 5, "window[0]", ">= 6"),
        (("window", 1), MAX_SIDE + 1, "window[1]", f"<= {MAX_SIDE}"),
        (("window",), [6, 6], "views[0].layers[0].features[", "leaves the window"),
        (("min_hits",), 0, "min_hits", ">= 1"),
        (("halfway",), 0, "halfway", ">="),
        (("colour",), True, "colour", "unknown field"),
        (("views",), [], "views", "length >= 1"),
        (("views", 0, "layers"), LAYERS[:1] * 65, "views[0].layers", "length <= 64"),
        (("views", 0, "layers", 0, "coarse"), False, "layers[1].coarse", "must come first"),
        ((*TABLE, "kind"), "tree", "kind", "Invalid value"),
        ((*TABLE, "features", 0, 0), "5h", "features[0][0]", "Invalid enum value"),
        ((*TABLE, "features", 0, 1), -1, "features[0][1]", ">= 0"),
        ((*TABLE, "features", 0, 1), 1.5, "features[0][1]", "Expected `int`"),
        ((*TABLE, "features", 0, 3), 0, "features[0][3]", ">= 1"),
        ((*TABLE, "features", 0), ["3h", 0, 0, 7, 1], "features[0]", "leaves the window"),
        ((*TABLE, "features", 0), ["2v", 0, 1, 1, 8], "features[0]", "leaves the window"),
        ((*TABLE, "weights", 0, 0), 128, "weights[0][0]", "<= 127"),
        ((*TABLE, "weights", 0, 0), REMOVED, "weights[0]", "length >= 16"),
        ((*TABLE, "weights", 0), REMOVED, "weights", "entries for"),
        ((*TABLE, "ranges", 0), REMOVED, "ranges", "entries for"),
        ((*TABLE, "ranges", 0), [1, 1], "ranges[0]", "must rise"),
        ((*LINEAR, "weights", 0), REMOVED, "weights", "entries for"),
        ((*LINEAR, "weights", 0), 1e300, "weights[0]", "<="),
        ((*LINEAR, "threshold"), None, "threshold", "got `null`"),
    ],
)
def test_an_edit_is_refused_with_its_field_and_cause(path, value, field, cause):
    message = refusal(edited((path, value)))
    assert field in message
    assert cause in message


@pytest.mark.parametrize("number", [b"NaN", b"Infinity", b"1e999", b"9" * 5000], ids=lambda number: number[:8])
def test_numbers_that_are_not_finite(number):
    assert refusal(TEXT.replace(b'"bias":0.1', b'"bias":' + number, 1))


def test_a_newer_version_asks_for_an_upgrade_whatever_else_it_holds():
    assert "upgrade sparsecade" in refusal(edited((("version",), 3), (("views",), {"new": "layout"})))


@pytest.mark.parametrize(
    "data", [b"[]", b"{}", b"null", b"<opencv_storage>", b"\x89PNG\r\n", TEXT + TEXT, TEXT + b"\0"]
)
def test_other_files(data):
    assert "not a usable model" in refusal(data)


@pytest.mark.parametrize("opening", [b"[", b'{"a":'])
@pytest.mark.parametrize("start", [b"", b'{"extra":', b'{"format":"sparsecade","version":1,"views":'])
def test_deep_nesting(start, opening):
    assert refusal(start + opening * 1_000_000)


def test_a_file_past_the_limit_is_not_read(tmp_path):
    with (tmp_path / "big.json").open("wb") as file:
        file.truncate(MAX_MEGABYTES * 10**6 + 1)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=f"limit of {MAX_MEGABYTES} MB"):
            load_model(tmp_path / "big.json")
        assert tracemalloc.get_traced_memory()[1] < 10**6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "cause"),
    [("fcae", r"Shipped models: .*face"), (".", "directory"), ("m.ONNX", r"sparsecade export m\.ONNX --out m\.json")],
)
def test_names_that_are_no_model(name, cause):
    with pytest.raises(InputError, match=cause):
        load_model(name)


PLACES = dict(places(json.loads(TEXT)))
NUMBERS = [path for path, value in PLACES.items() if type(value) in (int, float) and "training" not in path]
SETTINGS = [path for path in NUMBERS if "weights" not in path or "weights" in path[-2:]]  # not inside tables


def numbers_like(path):
    if isinstance(PLACES[path], int):
        return st.integers(-1, 12) | st.sampled_from([MAX_SIDE, 127, -128, 2**31])
    return st.floats(-3, 3) | st.sampled_from([-1e6, 1e6, 1e-6, 0.0, 1e-40])


@settings(max_examples=150)
@given(
    st.lists(st.sampled_from(SETTINGS).flatmap(lambda path: st.tuples(st.just(path), numbers_like(path))), max_size=3)
)
def test_fuzzed_numbers(changes):
    assert scanned_like_the_oracle_or_refused(edited(*changes))


@settings(max_examples=100)
@given(st.sampled_from(list(PLACES)), st.sampled_from([REMOVED, None, True, "", "4", [], {}, [[]], -1, 0.5, LAYERS[0]]))
def test_fuzzed_structure(path, value):
    assert scanned_like_the_oracle_or_refused(edited((path, value)))


@settings(max_examples=150)
@given(st.integers(0, len(TEXT)), st.integers(0, 3), st.binary(max_size=2) | st.from_regex(rb"\A[-0-9e.,\]]{1,2}\Z"))
def test_fuzzed_bytes(start, length, replacement):
    assert scanned_like_the_oracle_or_refused(TEXT[:start] + replacement + TEXT[start + length :])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("last_carry", [1, 0], ids=["infinite", "not a number"])
def test_a_score_that_overflows(last_carry):
    layer = LAYERS[LINEAR[-1]] | {"coarse": False, "carry": 1e6, "bias": 1e6}
    layers = [layer] * 9 + [layer | {"carry": last_carry}]
    assert scanned_like_the_oracle_or_refused(edited((("views", 0, "layers"), layers)))


def test_a_field_name_cannot_break_the_line():
    assert "unknown field" in refusal(edited((("two\nlines",), 1)))
