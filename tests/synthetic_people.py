"""Drawn faces of people who do not exist. `face(person, shot)` is the same picture in every run."""

import functools

import cv2
import numpy as np

from sparsecade.eyes import EyeFinder
from sparsecade.recognition import People

SIDE = 160
BOX = (42, 42, 76, 76)


def face(person, shot=0):
    """A grey picture, SIDE pixels square, with one face about 75 px wide."""
    return cv2.GaussianBlur(_photograph(_portrait(person), person, shot), (0, 0), 1.0)


def eyes(person, shot=0):
    """Where the eyes of `face(person, shot)` are, as (2, 2), counted from pixel corners."""
    half = _half_eye_distance(person)
    return np.array([[80 - half, 68, 1], [80 + half, 68, 1]]) @ _pose(person, shot).T + 0.5


def write_folder(folder, people, shots=range(4)):
    """One subfolder for each name in `people`, which maps names to numbers."""
    for name, person in people.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        for shot in shots:
            (folder / name / f"{shot}.png").write_bytes(cv2.imencode(".png", face(person, shot))[1].tobytes())
    return folder


def _half_eye_distance(person):
    return 15 + person % 3


@functools.cache
def _portrait(person):
    state = np.random.RandomState(person)  # its stream, unlike a Generator's, is the same in every numpy
    y, x = np.mgrid[:SIDE, :SIDE].astype(float)

    def blob(cx, cy, rx, ry, sharpness=1):
        return np.exp(-((((x - cx) / rx) ** 2 + ((y - cy) / ry) ** 2) ** sharpness))

    half, brow, mouth = _half_eye_distance(person), state.uniform(7, 11), state.uniform(10, 15)
    skin = 175 + 25 * blob(80, 78, 4, 12) - 45 * blob(80, 89, 8, 2.5) - 95 * blob(80, 102, mouth, 2.5, 1.5)
    for side in (-1, 1):
        centre = 80 + side * half
        skin -= 45 * blob(centre, 67, 11, 7) + 55 * blob(centre, 68, 7, 2.5, 2) + 55 * blob(centre, 68, 3, 3, 2)
        skin -= 70 * blob(centre, 68 - brow, 10, 2, 1.5) - 18 * blob(centre + 3 * side, 82, 9, 7)
    marks = cv2.GaussianBlur(state.normal(size=(SIDE, SIDE)), (0, 0), 2.5)
    skin += 10 * (marks + marks[:, ::-1]) / marks.std() / 1.4
    head = blob(80, 75, state.uniform(35, 41), 52, 5)
    hair = blob(80, 22, 60, state.uniform(14, 26), 3)
    return (skin * (1 - hair) + 40 * hair) * head + 90 * (1 - head)


def _pose(person, shot):
    turn, zoom, right, down = np.random.RandomState([person, shot]).uniform(-1, 1, 4)
    return cv2.getRotationMatrix2D((80, 80), 8 * turn, 1 + 0.06 * zoom) + np.array(
        [[0, 0, 3 * right], [0, 0, 3 * down]]
    )


def _photograph(portrait, person, shot):
    state = np.random.RandomState([person, shot, 1])
    moved = cv2.warpAffine(portrait, _pose(person, shot), (SIDE, SIDE), borderMode=cv2.BORDER_REPLICATE)
    light = state.uniform(0.8, 1.1) + np.linspace(-1, 1, SIDE) * state.uniform(-0.2, 0.2)
    return np.clip(moved * light + state.normal(0, 3, moved.shape), 0, 255).astype(np.uint8)


def enrolled(people, shots=range(4), describer=None):
    """The content of a people file for `people`, which maps names to numbers."""
    empty, finder = People.empty(describer), EyeFinder.load()
    describe = empty.describer.describe
    return empty.adding(
        {name: np.array([describe(finder.align(face(n, shot), BOX)) for shot in shots]) for name, n in people.items()}
    )
