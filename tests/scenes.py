"""Frames with faces at known places, for the tests of video."""

import functools

import cv2
import numpy as np
from matplotlib import cbook

from labelled_sets import clutter

WIDTH, HEIGHT = 400, 300


@functools.cache
def head(side):
    """The portrait's head, with the face in its middle."""
    portrait = cv2.imread(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
    return cv2.resize(portrait[65:365, 115:415], (side, side), interpolation=cv2.INTER_AREA)


@functools.cache
def _wall():
    return cv2.cvtColor(clutter(0, WIDTH, HEIGHT), cv2.COLOR_GRAY2BGR)


def frame(*centres, side=90):
    """A BGR wall with a head at each centre."""
    image = _wall().copy()
    for x, y in centres:
        image[y - side // 2 :, x - side // 2 :][:side, :side] = head(side)
    return image


def noisy(image, seed, deviation=3):
    return np.clip(image + np.random.default_rng(seed).normal(0, deviation, image.shape), 0, 255).astype(np.uint8)


def write_clip(path, frames, codec="MJPG"):
    """At 10 frames a second."""
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), 10, frames[0].shape[1::-1])
    for image in frames:
        writer.write(image)
    writer.release()
    return path


def visit():
    """A face crosses for 1.5 s, and the wall is then empty for 3.5 s."""
    return [frame((100 + 8 * step, 150)) for step in range(15)] + 35 * [frame()]
