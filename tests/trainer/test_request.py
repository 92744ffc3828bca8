"""Which files a training run may replace, and what it keeps of them."""

import os
from pathlib import Path

import pytest
from msgspec.structs import replace

from sparsecade import InputError
from sparsecade.model.loading import load_model
from sparsecade.model.schema import Pose
from sparsecade_trainer import report
from sparsecade_trainer.request import Request

TEMPLATE = Path(report.__file__).with_name("report.html.jinja").read_text()
REPORT = TEMPLATE[TEMPLATE.index("<!DOCTYPE") :]


def request(out):
    return Request(out, "default", None, Pose(), None, None, 0)


@pytest.mark.parametrize("name", ["m.html", "m.previous.html"])
@pytest.mark.parametrize(
    "page",
    ["<title>How I use sparsecade</title>", "<p>My sparsecade training report</p>", f"<h1>Notes</h1>{REPORT}"],
    ids=["mentions", "names", "quotes"],
)
def test_a_page_that_only_speaks_of_a_report_is_spared(tmp_path, name, page):
    (tmp_path / name).write_text(page)
    with pytest.raises(InputError, match=f"{name} exists and is not a training report"):
        request(tmp_path / "m.json")


def test_another_file_is_not_taken_for_the_previous_model(tmp_path):
    (tmp_path / "m.previous.json").write_text("{}")
    with pytest.raises(InputError, match=r"m\.previous\.json exists and is not a model"):
        request(tmp_path / "m.json")


def test_the_model_before_is_kept_with_its_report_and_mode(tmp_path):
    out, first = tmp_path / "m.v2.json", load_model("eyes")
    second = replace(first, min_hits=first.min_hits + 1)
    assert request(out).write_model(first) is None
    out.chmod(0o640)
    out.with_suffix(".html").write_text(REPORT)
    previous = request(out).write_model(second)
    assert request(out).write_model(second) is None  # the same model again does not push the first one out
    assert previous == tmp_path / "m.v2.previous.json"
    assert (load_model(previous), load_model(out)) == (first, second)
    assert previous.with_suffix(".html").read_text() == REPORT
    assert os.name != "posix" or previous.stat().st_mode & 0o777 == 0o640
