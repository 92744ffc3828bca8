"""Validation, and what the verdict, the advice and the report make of it."""

import shlex
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import cv2
import msgspec
import numpy as np
import pytest
from click.testing import CliRunner

from labelled_sets import (
    badge,
    badge_model,
    clutter,
    coco_text,
    info_text,
    save,
    scene,
    write,
    write_scenes,
    write_video,
)
from sparsecade import Detector, read_image
from sparsecade.cli import main
from sparsecade_trainer.datasets import read_dataset
from sparsecade_trainer.evaluation.figures import score_scenes
from sparsecade_trainer.evaluation.held_out import scenes_of, validation_photos
from sparsecade_trainer.evaluation.scoring import Scene
from sparsecade_trainer.evaluation.validation import validate
from sparsecade_trainer.material.photos import Detail, read_photos
from sparsecade_trainer.material.scenes import with_scenes
from sparsecade_trainer.report import is_report, pictures, write_report
from sparsecade_trainer.report.advice import advice
from sparsecade_trainer.report.drawings import name_tags
from sparsecade_trainer.report.page import detect_command
from sparsecade_trainer.report.verdict import findings, grade, headline, percent, verdict_lines

HOSTILE = "<img src=x onerror=alert(1)>\"'&{{7}}"
MODEL = badge_model()


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def read(data, *backgrounds, **options):
    """With the one class of the badge model."""
    return replace(read_photos(read_dataset([data]), backgrounds, **options), classes=MODEL.classes)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Labelled scenes, and backgrounds whose badges have no label."""
    folder = tmp_path_factory.mktemp("report")
    write_scenes(folder / "my set", 10)
    for seed in range(20, 25):
        save(folder / f"plain/{HOSTILE}\udcff{seed}.png", scene(seed)[0])
    write(folder / f"plain/{HOSTILE}.jpg", "broken")
    return read(folder / "my set", folder / "plain")


@pytest.fixture(scope="module")
def validation(photos):
    return validate(MODEL, None, photos, 1)


def test_held_out_objects_are_found_and_unlabelled_ones_are_false(validation):
    figures = validation.figures
    assert (figures.objects, figures.recall, figures.false, len(validation.whole_photos)) == (4, 1, 2, 3)
    first, header, row, time = verdict_lines(validation)
    assert "It finds 100% of 4 validation objects, with 2 false detections in 3 pictures" in first
    assert (header.split()[2:], row.split()) == (["recall", "precision"], ["object", "4", "100%", "67%"])
    assert f"{validation.milliseconds:.1f} ms" in time


def test_the_figures_are_those_of_the_files_and_not_of_their_shrunk_copies(tmp_path):
    write_scenes(tmp_path, 10)
    shrunk = read(tmp_path, detail=Detail(pixels=1000, object_side=8))
    assert not any(len(each.found) for each in scenes_of(MODEL, shrunk, validation_photos(shrunk), 1))
    validation = validate(MODEL, None, shrunk, 1)
    assert validation.figures.recall == 1
    for photo, found in validation.held_out:
        boxes = Detector(MODEL, threshold=0).find(read_image(photo.picture.path)).boxes
        np.testing.assert_allclose(found.found * 200 / photo.shape[1], boxes)


def test_false_detections_in_footage_name_their_frames(tmp_path, monkeypatch):
    monkeypatch.setattr("sparsecade_trainer.datasets.loading.FRAMES_OF_A_VIDEO", 10)
    write_scenes(tmp_path / "set", 5)
    frames = [scene(50)[0] if number == 27 else clutter(50) for number in range(30)]
    photos = read(tmp_path / "set", write_video(tmp_path / "door.avi", frames))
    validation = validate(MODEL, None, photos, 1)
    shown = pictures.false_detections(photos, validation.held_out + validation.training)
    assert [each.name.rpartition("/")[2] for each in shown] == ["door.avi, frame 27"] * 2


@pytest.fixture(scope="module")
def crops(tmp_path_factory):
    """Backgrounds are halves of badges, which a reflection would make whole."""
    folder = tmp_path_factory.mktemp("crops")
    for seed in range(10):
        save(folder / f"yes/{seed}.png", badge(24) - clutter(seed, 24, 24) // 8)
        save(folder / f"halves/{seed}.png", cv2.resize(badge(32 + seed)[:, : 18 + seed // 2], None, fx=0.7, fy=0.7))
        save(folder / f"busy/{seed}.png", np.tile(np.pad(badge(48), 4 + seed, constant_values=128), (4, 4)))
    return folder


def test_a_model_validated_on_crops_alone_is_unproven_and_shows_no_made_up_detection(crops, tmp_path):
    photos = read(crops / "yes", crops / "halves")
    validation = validate(MODEL, None, photos, 1)
    assert (validation.figures.recall, validation.figures.false, grade(validation)) == (1, 0, "unproven")
    assert "--backgrounds" in advice(validation, MODEL, photos)[0]
    page = write_report(tmp_path / "m.json", MODEL, photos, validation, []).read_text("utf-8")
    for text in (Page(page).text, "\n".join(verdict_lines(validation))):
        assert "too little background" in text
        assert "0 false" not in text


def test_the_command_of_a_model_from_crops_names_an_object_and_not_a_background(crops):
    photos = read(crops / "yes", crops / "busy")
    picture = shlex.split(detect_command(Path("m.json"), validate(MODEL, None, photos, 1), photos))[2]
    assert Path(picture).parent.name == "yes"


def test_false_detections_are_told_even_in_little_background(crops):
    validation = validate(MODEL, None, read(crops / "yes", crops / "busy"), 1)
    assert f"with {validation.figures.false} false detections" in findings(validation)
    assert "little background" in findings(validation)


def test_names_on_a_photo_stay_inside_it_and_give_way_to_those_of_mistakes():
    boxes = {(100, 100): "found", (120, 102): "false", (530, 0): "found"}
    outlines = [pictures.Outline(np.array([*corner, 10, 10]), kind, "helmet") for corner, kind in boxes.items()]
    false, at_the_corner = name_tags(pictures.Exhibit("", [0, 0, 540, 400], outlines, "", ""))
    assert false.outline.kind == "false"
    assert at_the_corner.x < 540 - 3 * at_the_corner.size
    assert at_the_corner.y >= at_the_corner.size


def test_only_all_is_100_percent_and_only_none_is_0():
    assert [percent(share) for share in (0, 0.001, 0.5, 0.999, 1)] == ["0%", "1%", "50%", "99%", "100%"]
    assert percent(0.99999, 1) == "99.9%"


def test_what_surrounds_a_pasted_crop_gives_no_false_detection(crops):
    pasted = with_scenes(read(crops / "yes", crops / "busy"), 0)
    chosen = [photo for photo in validation_photos(pasted) if photo.picture.is_crop]
    beside = np.pad(badge(24), 12, constant_values=128)
    wider = [np.hstack([pasted.image(photo), beside]) for photo in chosen]
    chosen = [p._replace(offset=pasted.spool.write(w), shape=w.shape) for p, w in zip(chosen, wider, strict=True)]
    assert all(Detector(MODEL).find(image).boxes[:, 0].max() > 48 for image in wider)
    assert score_scenes(scenes_of(MODEL, pasted, chosen, 1), 0.5, classes=MODEL.classes).false == 0


@pytest.mark.parametrize("count", [1, 3])
def test_a_few_photos_of_a_full_tray_still_hold_objects_out(tmp_path, count):
    tray = np.tile(np.pad(badge(40), 10, constant_values=128), (2, 5))
    boxes = [(x, y, 40, 40) for y in (10, 70) for x in range(10, 300, 60)]
    names = [save(tmp_path / f"{number}.png", tray).name for number in range(count)]
    write(tmp_path / "info.dat", info_text(dict.fromkeys(names, boxes)))
    figures = validate(MODEL, None, read(tmp_path), 1).figures
    assert (figures.objects, figures.recall, figures.false) == ({1: 2, 3: 10}[count], 1, 0)


def test_the_report_is_self_contained_and_names_stay_text(photos, validation, tmp_path):
    stages = [np.tile(MODEL.views[0].layers[0].feature_array(), (count, 1)).tolist() for count in (900, 20, 3)]
    path = write_report(tmp_path / "r.json", MODEL, photos, validation, [HOSTILE], stages)
    page = Page(path.read_text("utf-8"))
    links = [value for _, attributes in page.tags for key, value in attributes.items() if key in ("src", "href")]
    assert all(link.startswith(("data:image/", "#")) for link in links)
    assert not any(tag == "script" or "onerror" in attributes for tag, attributes in page.tags)
    assert f"plain/{HOSTILE}?2" in page.text.partition("False detections")[2].partition("in the training pictures")[0]
    assert "After stage 1: 900 features" in page.text
    assert f"{HOSTILE}.jpg: not an image" in page.text
    assert is_report(path)


def test_a_class_name_stays_text(tmp_path):
    image, boxes = scene(0)
    names = [save(tmp_path / f"{number}.png", image).name for number in range(5)]
    photos = read_photos(read_dataset([write(tmp_path / "a.json", coco_text(dict.fromkeys(names, boxes)))]))
    model, photos = msgspec.structs.replace(MODEL, version=2, classes=(HOSTILE,)), replace(photos, classes=(HOSTILE,))
    page = Page(write_report(tmp_path / "r.json", model, photos, validate(model, None, photos, 1), []).read_text())
    assert HOSTILE in page.text
    assert "img" not in dict(page.tags)


def test_only_detections_at_the_default_threshold_are_shown(photos, validation):
    strict = validate(msgspec.structs.replace(MODEL, halfway=1e5), MODEL, photos, 1)
    assert len(pictures.false_detections(photos, validation.held_out)) == 2
    assert pictures.false_detections(photos, strict.held_out) == []
    assert [each.caption[:19] for each in pictures.misses(photos, strict.held_out)] == ["object, scores only"] * 4
    assert verdict_lines(strict)[0].startswith("The model is not usable. It finds 0% (before: 100%)")
    assert "keep that one" in advice(strict, MODEL, photos)[0]


def test_the_reports_command_works(photos, validation, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (model_file := Path("-my model.json")).write_bytes(MODEL.encode())
    program, *arguments = shlex.split(detect_command(model_file, validation, photos))
    result = CliRunner().invoke(main, arguments)
    assert (program, result.exit_code, len(list(Path("found").rglob("*.png")))) == ("sparsecade", 0, 1)


def judged(validation, photos, **classes):
    """A validation and photos in which each class has so many hits, misses, false detections and confusions."""
    box, names, scenes = np.array([[0.0, 0, 10, 10]]), list(classes), []
    for name, counts in classes.items():
        pairs = ([name], [name]), ([name], []), ([], [name]), ([name], names[:1])
        for (truth, found), count in zip(pairs, counts, strict=False):
            labels, n, k = (np.array(truth, object), np.array(found, object)), len(truth), len(found)
            scenes += [Scene(box[:n], np.zeros(n, bool), box[:k], np.ones(k), *labels)] * count
    return replace(validation, figures=score_scenes(scenes, 0.5, classes=names)), replace(photos, classes=tuple(names))


@pytest.mark.parametrize(
    ("counts", "word"),
    [((92, 8, 5), "good"), ((75, 25, 20), "usable"), ((90, 10, 99), "weak"), ((20, 80), "not usable")],
)
def test_the_verdict_follows_recall_and_precision(validation, photos, counts, word):
    assert headline(judged(validation, photos, part=counts)[0]) == f"The model is {word}."


def test_a_good_model_is_not_told_that_it_lacks_examples(validation, photos):
    validation, photos = judged(validation, photos, part=(92, 8, 5))
    (line,) = advice(validation, MODEL, photos)
    assert "--continue" in line


@pytest.mark.parametrize(
    ("counts", "effort", "said", "unsaid"),
    [
        ((40, 60, 5), 1, ["default recipe", "Label more photos", "missed objects"], ["false detections", "--effort"]),
        ((90, 10, 99), 0.1, ["--effort 0.1", "false detections"], ["missed objects", "for longer"]),
    ],
)
def test_advice_answers_the_larger_fault(validation, photos, counts, effort, said, unsaid):
    validation, photos = judged(validation, photos, part=counts)
    text = " ".join(advice(validation, MODEL, photos, effort))
    assert [words for words in said + unsaid if words in text] == said


def test_a_weak_class_and_its_confusion_are_named(validation, photos):
    validation, photos = judged(validation, photos, nut=(200, 2), bolt=(4, 2, 0, 6))
    assert headline(validation) == "The model is good, but weak on bolt."
    more, confused = advice(validation, MODEL, photos)
    assert more.startswith("Label more of bolt")
    assert "bolt is taken for nut 6 times" in confused
