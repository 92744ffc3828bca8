"""The time from a process's start to its first frames, with an empty kernel cache and with a full one."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from itertools import islice

import msgspec

from sparsecade.bench.device import peak_megabytes
from sparsecade.bench.footage import walk
from sparsecade.detect.detector import Detector
from sparsecade.errors import SparsecadeError
from sparsecade.pipeline import Pipeline
from sparsecade.video.sources import Frame


class Start(msgspec.Struct):
    """A process that loads the models and watches a few frames of 640x480."""

    seconds: float
    peak_memory_mb: float | None


def time_starts(models: Sequence[str]) -> tuple[Start, Start]:
    """The first start and a cached one. The user's own cache is left alone."""
    with tempfile.TemporaryDirectory() as cache:
        return _time_start(models, cache), _time_start(models, cache)


def _time_start(models: Sequence[str], cache: str) -> Start:
    command, began = [sys.executable, "-P", "-m", __name__, *models], time.perf_counter()
    child = subprocess.run(command, env=os.environ | {"NUMBA_CACHE_DIR": cache}, capture_output=True, text=True)
    if child.returncode:
        cause = child.stderr.strip().rpartition("\n")[2] or f"exit status {child.returncode}"
        raise SparsecadeError(f"a trial start failed: {cause}")
    return Start(round(time.perf_counter() - began, 2), json.loads(child.stdout))


def _watch(models: Sequence[str]) -> None:
    pipeline = Pipeline([Detector.load(model) for model in models])
    pipeline.warm_up()
    for index, image in enumerate(islice(walk((640, 480)), 3)):
        pipeline.frame(Frame(image, index, index))
    print(json.dumps(peak_megabytes()))


if __name__ == "__main__":
    _watch(sys.argv[1:])
