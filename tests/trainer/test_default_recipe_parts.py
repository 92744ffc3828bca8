"""What the default recipe takes from the labels, and the crops and targets that its networks learn from."""

import dataclasses
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from sparsecade.detect.boxes import iou
from sparsecade.detect.verifier.crops import TABLE_ROWS, cut
from sparsecade.detect.verifier.pyramid import FIRST_ROW, START, Pyramid, level_table
from sparsecade.jit import kernel
from sparsecade.model.schema import Sizes
from sparsecade_trainer.datasets import Picture, read_dataset
from sparsecade_trainer.material import album as albums
from sparsecade_trainer.material.album import Album, fitting
from sparsecade_trainer.material.photos import IGNORE, Photo, read_photos
from sparsecade_trainer.recipes.verifier import plan
from sparsecade_trainer.recipes.verifier.finishing import Finisher
from sparsecade_trainer.recipes.verifier.geometry import derive_sizes, derive_windows, joined_sizes
from sparsecade_trainer.recipes.verifier.rounds import ENLARGED_SHARE, mined_part
from sparsecade_trainer.recipes.verifier.symmetry import with_symmetries
from sparsecade_trainer.sampling.cuts import Augmentation, plain_cuts, render, turned
from sparsecade_trainer.sampling.cutting import CLASS, IGNORED, OVERLAP, find_targets, normalised
from toy_objects import toy_scene, write_toys
from verifier_models import SQUARE, squares, squares_model


def photos_of(folder, scenes, classes=("disc", "cross"), **options):
    return read_photos(read_dataset([write_toys(folder, scenes, classes)]), jobs=1, **options)


@pytest.mark.parametrize(
    ("kinds", "mirrored"), [(("disc", "cross"), True), (("left", "right"), False), (("disc", "left"), False)]
)
def test_arrows_are_not_mirrored_and_symmetric_things_are(tmp_path, kinds, mirrored):
    photos = photos_of(tmp_path, (toy_scene(seed, kinds) for seed in range(16)), kinds)
    found = with_symmetries(Augmentation(), Album(photos, photos.entries, 3), np.random.default_rng(0))
    assert (found.mirrored > 0) == mirrored
    assert mirrored or not (found.flipped or found.quarter_turned or found.spun)


def photo(sizes, classes=0, *, zoom=1.0, is_crop=False):
    """A stored 400x400 picture with boxes of these widths and heights."""
    boxes = np.pad(np.array(sizes, float), ((0, 0), (2, 0)))
    return Photo(Picture(Path("a.png"), is_crop=is_crop), 0, (400, 400), zoom, boxes, np.resize(classes, len(boxes)))


def shapes(photos, tilt=0, sideways=False):
    return [width / height for width, height in derive_windows(photos, tilt, sideways)]


def test_one_window_serves_like_shapes_and_a_rare_class_of_another_shape_gets_its_own():
    usual = photo([(40, 40), (50, 35), (35, 50)] * 30)
    assert shapes([usual, photo([(300, 10)])]) == [1]  # one odd box
    assert shapes([usual, photo([(20, 100)] * 6, 1)]) == pytest.approx([1, 0.2], rel=0.2)


def test_windows_follow_a_tilt_and_objects_that_lie_on_their_sides():
    wide = [photo([(90, 30)] * 20)]
    assert shapes(wide, tilt=90) == pytest.approx([1 / 3], rel=0.1)
    assert sorted(shapes(wide, sideways=True)) == pytest.approx([1 / 3, 3], rel=0.1)


def test_the_range_to_scan_is_in_the_files_pixels_and_keeps_a_small_rare_class():
    sizes = derive_sizes([photo([(50, 50)] * 200, zoom=0.5), photo([(10, 10)] * 2, 1, zoom=0.5)])
    assert sizes.pixels[0] < 20 < 2 * sizes.pixels[0] and sizes.pixels[1] / 2 < 100 < sizes.pixels[1]
    assert sizes.shares == pytest.approx(np.divide(sizes.pixels, 800), rel=0.01)
    assert derive_sizes([photo([(50, 50)], is_crop=True)]) is None
    small, large = Sizes(pixels=(9, 20), shares=(0.1, 0.2)), Sizes(pixels=(30, 90), shares=(0.05, 0.9))
    assert joined_sizes(small, large) == Sizes(pixels=(9, 90), shares=(0.05, 0.9))


def test_small_slanted_covered_and_cut_off_boxes_are_examples(tmp_path):
    odd = [(5, 5, 6, 6), (10, 60, 150, 14), (40, 20, 40, 40), (50, 25, 40, 40), (180, 100, 40, 40)]
    photos = photos_of(tmp_path, [(toy_scene(seed)[0], odd) for seed in range(5)])
    album = Album(photos, photos.entries, 3)
    assert (len(album.objects), photos.problems) == (25, [])
    assert album.boxes[4].tolist() == [186, 114, 12, 28, 0]  # what the picture shows of it


def test_memory_does_not_grow_with_the_photos(tmp_path, monkeypatch):
    monkeypatch.setattr(albums, "ALBUM_BYTES", 1_000_000)
    peaks = []
    for count in (12, 120):
        dataset = read_dataset([write_toys(tmp_path / str(count), map(toy_scene, range(count)))])
        tracemalloc.start()
        photos = read_photos(dataset, jobs=1)
        album = Album(photos, fitting(photos.entries, 3, np.random.default_rng(0)), 3)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert 900_000 < album.pixels.nbytes <= 1_000_000
    assert peaks[1] < 1.5 * peaks[0]


def test_an_album_of_mostly_backgrounds_holds_an_object(monkeypatch):
    monkeypatch.setattr(albums, "ALBUM_BYTES", 1)
    entries = [photo([(9, 9)], IGNORE)] * 50 + [photo([(9, 9)])]
    assert all(len(fitting(entries, 1, np.random.default_rng(seed))[0].objects) for seed in range(5))


def targets_for(truth, box, angle=0.0, mirrored=False):
    """`truth` has rows of centre, size and class; `box` is a centre and a size."""
    cuts = turned(plain_cuts(np.zeros(1, int), np.array([box], float)), np.array([angle]), np.array([mirrored]))
    return find_targets(np.array(truth, float), np.array([0, len(truth)]), cuts)[0]


boxes = st.tuples(st.floats(90, 110), st.floats(90, 110), st.floats(30, 80), st.floats(30, 80))


@given(boxes, boxes)
def test_the_targets_are_the_overlap_and_the_move_that_leads_to_the_object(truth, box):
    targets = targets_for([(900, 900, 50, 50, 0), (*truth, 2)], box)
    corners = [np.array([[x - w / 2, y - h / 2, w, h]]) for x, y, w, h in (truth, box)]
    assert (targets[OVERLAP], targets[CLASS]) == pytest.approx((iou(*corners)[0, 0], 2), abs=1e-4)
    moved = [*(box[:2] + targets[1:3] * box[2:]), *(np.exp(targets[3:5]) * box[2:])]
    assert moved == pytest.approx(truth, abs=1e-2)


def test_the_targets_follow_a_mirror_and_a_turn_and_know_of_boxes_to_ignore():
    truth, box = [(110, 100, 40, 20, 0)], (100, 100, 40, 20)
    assert targets_for(truth, box, mirrored=True)[1:5] == pytest.approx([-0.25, 0, 0, 0], abs=1e-5)
    assert targets_for(truth, box, angle=np.pi / 2)[1:5] == pytest.approx([0, 0.25, 0, 0], abs=1e-5)
    ignored = targets_for([(110, 100, 40, 20, IGNORE)], box)
    assert (ignored[OVERLAP], ignored[IGNORED]) == (0, 0.75)


@kernel
def runtime_crop(pyramid, box, context, side, crop):
    cut(pyramid, box, context, side, pyramid.channels, np.zeros((TABLE_ROWS, 3 * side + 16), np.int32), crop)


@pytest.mark.parametrize("grey", [False, True])
def test_a_plain_cut_is_the_runtimes_crop(tmp_path, grey):
    photos = photos_of(tmp_path, map(toy_scene, range(2)), grey=grey)
    album, rng, side = Album(photos, photos.entries, photos.channels), np.random.default_rng(0), 24
    wanted = rng.uniform((0, 0, 8, 8), (192, 128, 150, 150), (30, 4)).astype(np.float32)
    rendered = normalised(render(album, plain_cuts(np.ones(len(wanted), int), wanted), (side, side), 1.5))

    levels, channels = level_table(128, 192, album.channels), album.channels
    memory = np.zeros(levels[-1, START] + 16, np.uint8), np.zeros((levels[-1, FIRST_ROW], 2), np.int32)
    pyramid = Pyramid(album.image(1).ravel(), channels, channels, levels, *memory)
    for box, expected in zip(wanted, rendered, strict=True):
        runtime_crop(pyramid, box, 1.5, side, crop := np.zeros(expected.size + 16, np.uint8))
        errors = np.abs(crop[: expected.size] - expected.ravel().astype(int))
        assert errors.max() <= 8  # the runtime's samples lie on a grid
        assert errors.mean() < 0.6


@pytest.mark.parametrize(("crowd", "budget"), [(1, 3), (12, 60)])
def test_a_crowd_that_no_validation_photo_shows_still_sets_the_budget(tmp_path, monkeypatch, crowd, budget):
    corners, model = [(20 + 40 * (n % 4), 14 + 40 * (n // 4)) for n in range(12)], squares_model()
    scenes = [
        (np.dstack([squares(corners[:count], 128, 192)] * 3), [(*each, SQUARE, SQUARE, 0) for each in corners[:count]])
        for count in [1] * 5 + [crowd]
    ]
    photos = photos_of(tmp_path, scenes, model.classes)
    photos = dataclasses.replace(photos, held_out=np.arange(len(scenes)) < 3)
    ways = [[[replace(model.verifier.looks[0], budget=each, per_object=0)]] for each in (3, 60, 200)]
    monkeypatch.setattr(plan, "CHOICE_OF_LOOKS", ways)
    assert Finisher(photos, 1).with_looks(model, thrifty=False).verifier.looks[0].budget == budget


@given(st.floats(0, ENLARGED_SHARE, exclude_max=True), *[st.floats(0, 1, exclude_max=True)] * 3)
def test_a_place_in_an_enlarged_part_leads_back_to_the_photo(chance, size, across, down):
    places = np.indices((90, 120), np.float32)[::-1].transpose(1, 2, 0) + 0.5
    part, zoom, corner = mined_part(places.copy(), np.array([chance, size, across, down]))
    assert zoom >= 2
    assert part[40, 50] == pytest.approx(np.array([50.5, 40.5]) / zoom + corner, abs=0.01)
