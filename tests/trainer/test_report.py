from html.parser import HTMLParser

import msgspec
import numpy as np
import pytest

from labelled_sets import badge, badge_model, clutter, info_text, save, scene, write, write_scenes
from sparsecade_trainer.evaluation import validation
from sparsecade_trainer.evaluation.validation import judge
from sparsecade_trainer.material import prepare
from sparsecade_trainer.report import write_report

HOSTILE = "<img src=x onerror=alert(1)>\"'&{{7}}"


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def material(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    write_scenes(folder / "set", 10)
    for seed in range(20, 25):
        save(folder / f"plain/{HOSTILE}\udcff{seed}.png", scene(seed)[0])
    write(folder / f"plain/{HOSTILE}.jpg", "broken")
    return prepare([folder / "set"], [folder / "plain"])


def test_held_out_objects_are_found_and_unlabelled_ones_are_false(material):
    held = judge(badge_model(), material)
    assert (len(held.object_scores), len(held.false_scores), held.pictures) == (4, 2, 3)
    assert held.object_scores.min() > 0.5
    assert held.megapixels == pytest.approx(3 * 200 * 120 / 1e6)


def test_rescaling_equals_a_new_scan(material):
    rescaled = judge(badge_model(), material).rescaled(1.0, 40.0)
    scanned = judge(msgspec.structs.replace(badge_model(), halfway=40.0), material)
    np.testing.assert_allclose(rescaled.object_scores, scanned.object_scores)
    np.testing.assert_allclose(rescaled.false_scores, scanned.false_scores)


def test_crops_and_backgrounds_of_the_windows_size_are_scanned_with_a_margin(tmp_path):
    for seed in range(10):
        save(tmp_path / f"yes/{seed}.png", badge(24))
        save(tmp_path / f"no/{seed}.png", badge(24) // 2 + clutter(seed, 24, 24) // 4)
    held = judge(badge_model(), prepare([tmp_path / "yes"], [tmp_path / "no"]))
    assert held.object_scores.min() > 0.5
    assert len(held.false_scores) >= held.pictures == 2


def test_the_report_is_self_contained_and_names_stay_text(material, tmp_path):
    model = badge_model()
    stages = [np.tile(model.views[0].layers[0].feature_array(), (count, 1)) for count in (900, 20, 3)]
    write_report(tmp_path / "r.html", model, material, judge(model, material), stages, [HOSTILE])
    page = Page((tmp_path / "r.html").read_text("utf-8"))
    links = [value for _, attributes in page.tags for key, value in attributes.items() if key in ("src", "href")]
    assert all(link.startswith(("data:image/png", "#")) for link in links)
    assert not any(tag == "script" or "onerror" in attributes for tag, attributes in page.tags)
    assert f"plain/{HOSTILE}?2" in page.text.partition("Strongest negatives")[2].partition("The crops as")[0]
    assert "After stage 1: 900 features" in page.text
    assert f"{HOSTILE}.jpg: not an image" in page.text


def test_a_report_with_nothing_held_out(tmp_path):
    save(tmp_path / "crops/a.png", badge(40))
    material = prepare([tmp_path / "crops"])
    write_report(tmp_path / "r.html", badge_model(), material, judge(badge_model(), material), [], [])
    assert "in 0 held-out pictures" in (tmp_path / "r.html").read_text("utf-8")


@pytest.mark.parametrize("photos", [1, 3])
def test_a_few_photos_of_a_full_tray_still_hold_objects_out(tmp_path, photos):
    tray = np.tile(np.pad(badge(40), 10, constant_values=128), (2, 5))
    boxes = [(x, y, 40, 40) for y in (10, 70) for x in range(10, 300, 60)]
    names = [save(tmp_path / f"{number}.png", tray).name for number in range(photos)]
    write(tmp_path / "info.dat", info_text(dict.fromkeys(names, boxes)))
    held = judge(badge_model(), prepare([tmp_path]))
    assert len(held.objects) == {1: 2, 3: 10}[photos]
    assert held.object_scores.min() > 0.5


def test_a_model_that_fires_everywhere_is_judged_on_a_sample(material, monkeypatch):
    whole = judge(badge_model(), material)
    monkeypatch.setattr(validation, "SAMPLE_PIXELS", 1)
    monkeypatch.setattr(validation, "_MAX_FALSE_IN_SAMPLE", -1)
    sampled = judge(badge_model(), material)
    assert (sampled.pictures, len(sampled.objects), sampled.object_scores.min() > 0.5) == (1, 4, True)
    assert judge(badge_model(), material, like=whole).pictures == 3
