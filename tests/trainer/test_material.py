from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labelled_sets import badge, clutter, coco_text, save, scene, write, write_scenes, write_video
from sparsecade.errors import InputError
from sparsecade_trainer.material import photos, prepare
from sparsecade_trainer.material.split import hold_out
from sparsecade_trainer.material.window import cut_crop, derive_window


@pytest.mark.parametrize(
    ("size", "window"), [((80, 80), (24, 24)), ((100, 40), (38, 15)), ((19, 19), (19, 19)), ((400, 50), (96, 12))]
)
def test_the_window_follows_the_boxes(size, window):
    assert derive_window(np.array([size] * 9 + [(3, 500)], float)) == window


@given(st.floats(100, 120), st.floats(100, 120), st.floats(16, 100))
def test_a_crop_is_centred_and_scaled_to_a_fraction_of_a_pixel(x, y, side):
    rows, columns = np.indices((320, 320)) + 0.5
    blob = 255 * np.exp(-((columns - x - side / 2) ** 2 + (rows - y - side / 2) ** 2) / (2 * (side / 6) ** 2))
    profile = cut_crop(blob.round().astype(np.uint8), (x, y, side, side), (24, 24)).sum(axis=0)
    offsets = np.arange(72) - 35.5
    assert np.average(offsets, weights=profile) == pytest.approx(0, abs=0.1)
    assert np.average(offsets**2, weights=profile) ** 0.5 == pytest.approx(8, abs=0.2)


def test_photos_give_crops_and_backgrounds_on_the_same_side(tmp_path):
    boxes = write_scenes(tmp_path, 20)
    material = prepare([tmp_path], workdir=tmp_path / "work")
    assert material.crops.shape == (40, 72, 72)
    assert np.abs(material.crops[:, 12:60, 12:60].astype(int) - badge(48)).mean() < 12
    assert material.held_out.sum() == 8
    for origin, held in zip(material.origins, material.held_out, strict=True):
        assert material.backgrounds.held_out[origin.background] == held
        assert tuple(material.backgrounds[origin.background].boxes[origin.row]) in boxes[origin.path.name]
    with ThreadPoolExecutor(4) as pool:
        read = list(pool.map(material.backgrounds.__getitem__, list(range(20)) * 10))
    assert all(np.array_equal(each.grey, scene(index % 20)[0]) for index, each in enumerate(read))
    assert list((tmp_path / "work").iterdir()) == []


def test_the_fingerprint_follows_the_content_alone(tmp_path):
    prints = []
    for jobs, name in enumerate("abc", 1):
        write_scenes(tmp_path / name, 6)
        save(tmp_path / f"{name}.png", clutter(77 if name == "c" else 76))
        prints.append(prepare([tmp_path / name], [tmp_path / f"{name}.png"], jobs=jobs).photos.fingerprint)
    assert prints[0] == prints[1] != prints[2]


def test_odd_boxes_are_listed_and_kept_out_of_the_negatives(tmp_path):
    save(tmp_path / "a.png", clutter(0))
    odd = [(5, 5, 4, 4), (0, 0, 150, 20), (190, 10, 40, 40), (9, 9, 0, 0)]
    write(tmp_path / "a.json", coco_text({"a.png": [(10, 10, 40, 40), *odd]}))
    material = prepare([tmp_path], window=(24, 24))
    assert material.backgrounds[0].ignore.tolist() == [False, True, True, True, True]
    for problem, cause in zip(material.photos.problems, ["under 2", "small", "shape", "outside"], strict=True):
        assert ("a.json:" in problem.text, cause in problem.text, problem.failed) == (True, True, False)
    with pytest.raises(InputError, match=r"no usable object.*5 problems.*skipped"):
        prepare([tmp_path], window=(100, 100))


@pytest.mark.parametrize(("side", "width"), [(400, 1415), (60, 1600)])
def test_large_photos_shrink_but_keep_their_objects_at_twice_the_window(tmp_path, side, width):
    save(tmp_path / "a.jpg", clutter(0, 2000, 1000))
    write(tmp_path / "a.json", coco_text({"a.jpg": [(100, 100, side, side)]}, (2000, 1000)))
    background = prepare([tmp_path], window=(24, 24)).backgrounds[0]
    assert background.grey.shape[1] == width
    assert background.boxes[0, 2] == pytest.approx(side * width / 2000, rel=1e-3)


def test_the_spool_is_bounded(tmp_path, monkeypatch):
    write_scenes(tmp_path, 10)
    monkeypatch.setattr(photos, "SPOOL_BYTES", 100_000)
    assert 90_000 < prepare([tmp_path]).backgrounds.pixels.sum() < 103_000


@pytest.mark.parametrize("seed", range(3))
def test_copies_stay_on_one_side(tmp_path, seed):
    for number in range(30):
        image = clutter(number, 64, 64)
        copies = [image, cv2.resize(image, (50, 50)), image[:, ::-1], image + 20, np.roll(image, 1, axis=1)]
        for prefix, copy in zip("abcde", copies, strict=True):
            save(tmp_path / f"{prefix}-{number}.jpg", copy)
    material = prepare([tmp_path], seed=seed)
    assert material.held_out.sum() == 30
    assert len({o.path.stem[2:] for o, held in zip(material.origins, material.held_out, strict=True) if held}) == 6


def test_a_fixed_cameras_last_frames_are_held_out_and_a_broken_video_is_named(tmp_path, capfd):
    write_scenes(tmp_path / "set", 5)
    write_video(tmp_path / "door.avi", [clutter(99) + frame for frame in range(30)])
    write(tmp_path / "broken.mp4", "no video")
    write(tmp_path / "latin-\udce9.mp4", "no video")
    material = prepare([tmp_path / "set"], [tmp_path])
    assert material.backgrounds.held_out[5:].tolist() == [False] * 24 + [True] * 6
    assert material.backgrounds[34].name.endswith("door.avi, frame 29")
    broken, misnamed = map(str, material.photos.problems)
    assert "broken.mp4: not a video" in broken
    assert "not a video" in misnamed
    assert capfd.readouterr().err == ""


@given(st.lists(st.integers(1, 4), min_size=10, max_size=60), st.integers(0, 99))
def test_groups_are_never_split_and_both_sides_get_some(sizes, seed):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    held = hold_out(groups, np.zeros_like(groups), np.ones_like(groups), seed)
    assert set(groups[held]).isdisjoint(groups[~held])
    assert 0 < held.mean() < 0.4


def test_distinct_faces_are_not_taken_for_duplicates(data):
    material = prepare([data / "faces/fairface-test"])
    assert material.window == (24, 24)
    assert material.held_out.sum() == 140
    assert material.held_out[:700].sum() == pytest.approx(70, abs=25)
