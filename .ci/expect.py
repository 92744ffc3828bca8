"""What `.ci/wheel` expects of an install. It runs in that install, and reads a command's JSON from standard input."""

import json
import sys
from importlib.util import find_spec
from pathlib import Path


def plain() -> None:
    heavy = [name for name in ("jax", "scipy", "sklearn", "onnx", "matplotlib") if find_spec(name)]
    assert not heavy, f"a plain install brought {heavy}"
    for package in ("sparsecade", "sparsecade_export", "sparsecade_trainer"):
        marker = Path(find_spec(package).origin).with_name("py.typed")
        assert marker.is_file() and marker.is_relative_to(sys.prefix), marker


def portrait() -> None:
    found = json.load(sys.stdin)["detections"]
    assert found, "no face in the portrait"
    x, y, width, height = found[0]["box"]
    assert x < 265 < x + width and y < 225 < y + height and 120 < width < 280, found


def signs() -> None:
    recall = json.load(sys.stdin)["recall"]
    assert recall >= 0.8, f"the model finds {recall:.0%} of the signs that it was trained on"


if __name__ == "__main__":
    {"plain": plain, "portrait": portrait, "signs": signs}[sys.argv[1]]()
