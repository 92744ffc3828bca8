"""No model file can make the verifier leave its arrays, or take time and memory without bound."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from json_edits import with_changes
from sparsecade import Detector, InputError
from sparsecade.model.loading import decode_model
from sparsecade.model.verifier import Network
from verifier_models import convolution, picture, random_verified_model

ENCODED = random_verified_model(4, classes=2).encode()
LAYER = ("verifier", "networks", 0, "convolutions", 0)


def edited(*changes):
    return decode_model(with_changes(ENCODED, *changes), "m.json")


def number_paths(part, path):
    """The path of each number, with only the first of each list of numbers."""
    if isinstance(part, dict):
        for key, value in part.items():
            yield from number_paths(value, (*path, key))
    elif isinstance(part, list):
        for index, value in enumerate(part if isinstance(part[0], dict) else part[:1]):
            yield from number_paths(value, (*path, index))
    elif not isinstance(part, str):
        yield path


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        ((*LAYER, "size"), 96, "for an input of side"),
        ((*LAYER, "stride"), 0, ">= 1"),
        ((*LAYER, "weights"), "AAAA", "has 3 bytes"),
        ((*LAYER, "weights"), "?", "base64"),
        ((*LAYER, "biases"), [], "`biases` has 0 entries"),
        ((*LAYER, "scales", 0), 1e30, "<= 1000"),
        (("verifier", "networks", 0, "side"), 90, "must end in 1x1x7"),
        (("verifier", "channels"), 1, "and needs"),
        (("verifier", "channels"), 2, "channels"),
        (("verifier", "thresholds"), [0.5], "must end in 1x1x6"),
        (("verifier", "thresholds", 0), 1, "thresholds"),
        (("verifier", "looks", 0, "network"), 2, "of 2 networks"),
        (("verifier", "looks", 0, "budget"), 10**9, "budget"),
        (("verifier", "looks"), [], "looks"),
        (("classes",), ["one"], "one entry for each of 1 classes"),
        (("views", 0, "window"), [6, 6], "leaves the window"),
        (("version",), 1, "must be 2"),
    ],
)
def test_an_unsound_verifier_is_refused_with_its_cause(path, value, cause):
    with pytest.raises(InputError, match=cause):
        edited((path, value))


@pytest.mark.parametrize(
    ("shapes", "cause"),
    [
        ([(1, 1, 512, 1), (1, 512, 6, 96)], "gives more than"),
        ([(1, 1, 1, 1), (48, 1, 1, 1), (49, 1, 6, 1)], "multiply-adds"),
    ],
    ids=["wide", "thin, so that padding is most of the work"],
)
def test_a_small_file_cannot_ask_for_much_memory_or_work(shapes, cause):
    layers = [convolution(np.ones((size, size, n, m)), [0.0] * m, stride) for size, n, m, stride in shapes]
    with pytest.raises(ValueError, match=cause):
        Network(side=96, context=1.0, convolutions=layers).check(1, 6)


@settings(max_examples=150)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(list(number_paths(json.loads(ENCODED)["verifier"], ("verifier",)))),
            st.sampled_from([-1e6, -1, 0, 1e-40, 1e-4, 1, 2, 3, 4, 50, 96, 1000, 1e6, 1e39, float("nan")]),
        ),
        min_size=1,
        max_size=3,
    )
)
def test_fuzzed_numbers_give_a_refusal_or_sound_detections(changes):
    try:
        model = edited(*changes)
    except InputError as error:
        assert str(error).startswith("m.json: not a usable model")
        return
    for found in Detector(model, threshold=0).detect(picture(0, 41, 53)):
        x, y, width, height = found.box
        assert 0 <= x < x + width <= 53 and 0 <= y < y + height <= 41 and 0 <= found.score <= 1


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
def test_no_kernel_touches_memory_outside_its_arrays():
    program = Path(__file__).parents[1] / "guarded.py"
    result = subprocess.run([sys.executable, "-X", "faulthandler", program], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert int(result.stdout) > 100
