"""The kernel cache, seen from new processes that import a package of two files."""

import os
import subprocess
import sys

import pytest

PART = """
from sparsecade.jit import inline

@inline
def step():
    return {}
"""
WHOLE = """
from sparsecade.jit import kernel
from toy.part import step

@kernel
def advance(x):
    return x + step()
"""
CALL = "from toy.whole import advance; print(advance(10), 'cached' if advance.stats.cache_hits else 'compiled')"
# Root may write anywhere, so this gives it the error that other users get.
READ_ONLY = """
import sys

def refuse(event, arguments):
    if event in ("os.mkdir", "tempfile.mkstemp") or event == "open" and arguments[2] & 3:
        raise OSError(30, "Read-only file system")
"""


@pytest.fixture
def toy(tmp_path):
    (folder := tmp_path / "toy").mkdir()
    (folder / "part.py").write_text(PART.format(1))
    (folder / "whole.py").write_text(WHOLE)
    return folder


def call(toy, before=""):
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-B", "-c", f"{before}\n{CALL}"]
    child = subprocess.run(command, cwd=toy.parent, env=environment, capture_output=True, text=True)
    assert child.stderr == ""
    return child.stdout.strip()


def test_a_kernel_is_compiled_once_until_another_file_that_it_calls_changes(toy):
    assert [call(toy), call(toy)] == ["11 compiled", "11 cached"]
    (toy / "part.py").write_text(PART.format(2))
    assert [call(toy), call(toy)] == ["12 compiled", "12 cached"]


@pytest.mark.parametrize(("pattern", "share"), [("*.nbi", 0), ("*.nbi", 0.5), ("*.nbc", 0.5)])
def test_a_cache_file_that_was_cut_short_is_made_again(toy, pattern, share):
    call(toy)
    (path,) = toy.rglob(pattern)
    os.truncate(path, int(path.stat().st_size * share))
    assert [call(toy), call(toy)] == ["11 compiled", "11 cached"]


def test_a_kernel_runs_where_no_folder_is_writable(toy):
    assert call(toy, f"{READ_ONLY}\nsys.addaudithook(refuse)") == "11 compiled"
    assert not list(toy.rglob("*.nb?"))


def test_a_kernel_runs_when_the_disk_fails_after_the_start(toy):
    assert call(toy, f"{READ_ONLY}\nimport toy.whole\nsys.addaudithook(refuse)") == "11 compiled"
    assert not list(toy.rglob("*.nb?"))


def test_a_kernel_runs_where_the_cache_cannot_be_imported(toy):
    assert call(toy, "import sys; sys.modules['sparsecade.jit.cache'] = None") == "11 compiled"
