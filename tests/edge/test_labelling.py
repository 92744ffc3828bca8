import json
import shutil
import stat
from types import SimpleNamespace
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest

from labelled_sets import write
from sparsecade.detect.detections import Detections
from sparsecade.labelling import FrameCollector, folder
from sparsecade_trainer.datasets import read_dataset

LABEL = 'nut & "bolt"'


def picture(seed):
    coarse = np.random.default_rng(seed).integers(20, 200, (6, 8, 3), np.uint8)
    return cv2.resize(coarse, (320, 240), interpolation=cv2.INTER_LINEAR)


class OneBoxDetector(SimpleNamespace):
    classes, threshold, score, box = (LABEL,), 0.5, 0.9, (32, 48, 20, 20)

    def find(self, image, threshold):
        found = Detections(np.array([self.box]), np.array([self.score]), np.array([LABEL], object))
        return found[found.scores >= threshold]


def collect(path, scores, first=0, **options):
    """Offer a different picture for each score. Return the folder that they went to."""
    with FrameCollector(path, [detector := OneBoxDetector()], **options) as collector:
        for seed, detector.score in enumerate(scores, first):
            collector.offer(picture(seed), f"../cam {seed}")
            collector.save()
    return collector.folder


def kept(path):
    """The seeds of the frames, which the labels and the images must agree on."""
    names = [image["file_name"] for image in json.loads((path / "annotations.json").read_text())["images"]]
    assert sorted(names) == sorted(image.name for image in (path / "images").glob("[!.]*"))
    return [int(name.split("-")[1]) for name in names]


def contents(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file() and "batch-2" not in file.parts}


def test_train_and_label_studio_get_the_boxes_above_the_threshold(tmp_path):
    collect(tmp_path, [0.9, 0.4])
    dataset = read_dataset([tmp_path])
    assert [[(x.box, x.name) for x in p.labels] for p in dataset.pictures] == [[((32, 48, 20, 20), LABEL)], []]
    task = json.loads((tmp_path / "label-studio.json").read_text())[0]
    assert (tmp_path / task["data"]["image"].partition("?d=")[2]).is_file()
    value = task["predictions"][0]["result"][0]["value"]
    assert [value[key] for key in ("x", "y", "width", "rectanglelabels")] == [10, 20, 6.25, [LABEL]]
    assert ElementTree.parse(tmp_path / "label-studio.xml").find(".//Label").get("value") == LABEL


def test_near_duplicates_are_left_out_but_a_small_new_object_counts(tmp_path):
    image, noise = picture(0), np.random.default_rng(0).normal(0, 6, (240, 320, 3))
    with FrameCollector(tmp_path, [OneBoxDetector()]) as collector:
        assert collector.offer(image, "a")
    with FrameCollector(tmp_path, [OneBoxDetector()]) as collector:
        for twin in image, image * 1.2 + noise, cv2.resize(image, (640, 480)), np.roll(image, 1, axis=1):
            assert not collector.offer(twin.clip(0, 255).astype(np.uint8), "b")
        image[48:68, 32:52] = 255
        assert collector.offer(image, "c")


def test_a_video_is_looked_at_once_a_second(tmp_path):
    with FrameCollector(tmp_path, [OneBoxDetector()]) as collector:
        taken = [collector.offer(picture(n), "a", seconds) for n, seconds in enumerate([5, 5.5, 6, 6.9, 0])]
    assert taken == [True, False, True, False, True]


def test_a_quota_keeps_the_least_sure_frames_across_restarts(tmp_path):
    assert kept(collect(tmp_path, [0.99, 0.55, 0.7, 0.01, 0.4], max_frames=3)) == [1, 2, 4]
    assert kept(collect(tmp_path, [0.5, 0.8], first=5, max_frames=3)) == [1, 4, 5]
    largest = max(image.stat().st_size for image in (tmp_path / "images").iterdir())
    assert kept(collect(tmp_path, [0.51], first=7, max_megabytes=2.3 * largest / 1e6)) == [5, 7]


@pytest.mark.parametrize(
    "name", ["annotations.json", "label-studio.json", "export/result.json", "images/cam-0.json", "project-1.json"]
)
@pytest.mark.parametrize("running", [False, True])
def test_a_folder_with_corrections_is_never_changed(tmp_path, name, running):
    collect(tmp_path, [0.9])
    collector = FrameCollector(tmp_path, [OneBoxDetector(score=0.5)], max_frames=1) if running else None
    earlier = (tmp_path / name).read_text() if name == "annotations.json" else '[{"annotations": [32]}]'
    write(tmp_path / name, earlier.replace("[32", "[33"))
    before = contents(tmp_path)
    with collector if running else FrameCollector(tmp_path, [OneBoxDetector(score=0.5)], max_frames=1) as collector:
        collector.offer(picture(1), "cam 1")
    assert (contents(tmp_path), collector.folder, kept(collector.folder)) == (before, tmp_path / "batch-2", [1])


def test_two_writers_keep_apart(tmp_path):
    with FrameCollector(tmp_path, [OneBoxDetector()]) as first:
        assert collect(tmp_path, [0.9], first=1) == tmp_path / "batch-2"
        first.offer(picture(0), "cam 0")
    assert (kept(tmp_path), kept(tmp_path / "batch-2")) == ([0], [1])


def test_frames_can_be_deleted_and_the_folder_taken_away(tmp_path):
    path = collect(tmp_path / "frames", [0.5, 0.5])
    next((path / "images").glob("cam-0*")).unlink()
    with FrameCollector(path, [OneBoxDetector()], max_frames=2, private=True) as collector:
        collector.offer(picture(2), "cam 2")
        shutil.move(path, tmp_path / "taken")
        collector.offer(picture(3), "cam 3")
    assert (kept(tmp_path / "taken"), kept(path)) == ([1, 2], [3])
    assert [stat.S_IMODE(each.stat().st_mode) for each in (path, path / "annotations.json")] == [0o700, 0o600]


@pytest.mark.parametrize("writes", range(3))
def test_a_stop_at_any_write_leaves_a_set_that_reads_and_grows(tmp_path, monkeypatch, writes):
    collect(tmp_path, [0.8])
    steps, real = iter(range(writes)), folder.write_atomically

    def write_until_stopped(*arguments, **options):
        if next(steps, None) is None:
            raise KeyboardInterrupt
        real(*arguments, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(folder, "write_atomically", write_until_stopped)
        collect(tmp_path, [0.5], first=1, max_frames=1)
    dataset = read_dataset([tmp_path])
    assert (len(dataset.pictures), any(problem.failed for problem in dataset.problems)) == (1, False)
    assert collect(tmp_path, [0.5], first=2) == tmp_path
    assert len(read_dataset([tmp_path]).pictures) == 2


def test_a_full_disk_is_an_error_and_loses_no_frame(tmp_path, monkeypatch):
    collect(tmp_path, [0.8])
    monkeypatch.setattr(folder, "SPARE_BYTES", 10**18)
    with pytest.raises(OSError, match="would be left free"):
        collect(tmp_path, [0.5], first=1, max_frames=1)
    assert kept(tmp_path) == [0]
