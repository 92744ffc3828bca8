import itertools
from pathlib import Path

import matplotlib
import numpy as np
import pytest

from sparsecade import Detection
from sparsecade.drawing import draw, text
from sparsecade.video.lines import Line

WALL = np.full((200, 400), 90, np.uint8)
BOX = (50, 50, 60, 60)


@pytest.fixture
def fonts(monkeypatch):
    def use(*paths):
        monkeypatch.setattr(text, "_font_files", lambda: paths)
        text.ink.cache_clear()
        text._system_font.cache_clear()

    yield use
    use()


def test_draw_leaves_its_input_alone_and_keeps_captions_in_the_picture():
    grey = WALL.copy()
    plain, named = (draw(grey, [Detection((370, 0, 30, 30), 0.9, 2, name=name)]) for name in (None, "Zoë\0"))
    assert (grey == WALL).all()
    assert (plain != named).any()
    assert (named[100:] == 90).all()
    assert draw(WALL[:5, :5], [Detection((0, 0, 5, 5), 0.9, label="x" * 10_000)]).shape == (5, 5, 3)


def test_each_class_has_a_colour_of_its_own_on_every_track():
    classes = ["nine", "ten", "jack", "queen", "king", "ace"]
    colours = [
        {
            tuple(draw(WALL, [Detection(BOX, 0.9, track, label=label)], classes=classes)[80, 50])
            for track in (None, 1, 2)
        }
        for label in classes
    ]
    assert all(len(each) == 1 for each in colours)
    assert min(np.abs(np.subtract(*a, *b, dtype=int)).max() for a, b in itertools.combinations(colours, 2)) > 40


@pytest.mark.parametrize("words", [("猫", "犬", "?"), ("γάτα", "ψάρι", "????"), ("кот", "пёс", "???")])
def test_names_in_any_script_can_be_told_apart_without_any_font(fonts, words):
    fonts()
    assert len({draw(WALL, [Detection(BOX, 0.9, label=word)]).tobytes() for word in words}) == 3


def test_an_installed_font_that_has_the_letters_is_used(fonts):
    fonts()
    spelled_out = text.ink("γάτα", 1)
    folder = Path(matplotlib.get_data_path()) / "fonts/ttf"
    fonts(Path(__file__), folder / "cmr10.ttf", folder / "DejaVuSans.ttf")
    assert text._system_font(frozenset("γάτα")).name == "DejaVuSans.ttf"
    assert text.ink("γάτα", 1).any()
    assert text.ink("γάτα", 1).shape[1] < spelled_out.shape[1] / 4


def test_a_line_shows_its_counts_summed_over_the_labels():
    lines = [Line("door", [(0.5, 0), (0.5, 1)])]
    by_label, summed, other = (
        draw(WALL, [], lines=lines, counts=counts)
        for counts in (
            {("door", "left", "a"): 2, ("door", "left", "b"): 1},
            {("door", "left"): 3},
            {("gate", "left"): 3},
        )
    )
    assert (by_label == summed).all()
    assert (summed != other).any()
    assert summed[100, 200].tolist() == [255, 255, 255]
