"""Augmentation in whole photos: drawing the pose, light and surroundings under which boxes are cut."""

from dataclasses import dataclass

import numpy as np

from sparsecade_trainer.material.album import Album
from sparsecade_trainer.sampling.cutting import CUT, render_cuts

_FAR = 99.0  # in a box's sizes
_EVERYTHING = np.array([-_FAR, -_FAR, _FAR, _FAR])
_GREY = np.array([0.114, 0.587, 0.299])  # of blue, green and red
_GRAIN_STARTS = 2**16
_GRAIN = np.random.default_rng(0).standard_normal(_GRAIN_STARTS + 3 * 144**2, np.float32)


@dataclass(frozen=True)
class Augmentation:
    """The shares of the crops that get each change. Angles are in degrees."""

    mirrored: float = 0.0
    flipped: float = 0.0  # top to bottom
    quarter_turned: float = 0.0
    spun: float = 0.0  # by any angle
    turn: float = 12.0  # at most, for the others
    tilts: tuple[float, ...] = (0.0,)  # clockwise; each crop gets one
    relit: float = 0.6
    recoloured: float = 0.6
    grey: float = 0.12  # so that a colour model works on an infrared camera
    blurred: float = 0.2
    noisy: float = 0.2
    covered: float = 0.15
    cut_off: float = 0.1
    transplanted: float = 0.15  # the box is kept, and its surroundings come from another photo

    def described(self) -> str:
        """The poses in words."""
        mirrored = "also mirrored" if self.mirrored else "never mirrored"
        if self.spun:
            return f"{mirrored}, and turned by any angle"
        further = " and upside down" * bool(self.flipped) + " and on their sides" * bool(self.quarter_turned)
        return f"{mirrored}, and turned by up to {self.turn:g} degrees{further}"


def plain_cuts(photos: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Cuts that change nothing, for boxes given by their centres and sizes."""
    cuts = np.zeros(len(photos), CUT)
    cuts["photo"], cuts["centre"], cuts["size"], cuts["blur"] = photos, boxes[:, :2], boxes[:, 2:4], 1
    cuts["axes"], cuts["colours"], cuts["visible"], cuts["kept"] = np.eye(2), np.eye(3), _EVERYTHING, _EVERYTHING
    return cuts


def turned(cuts: np.ndarray, angles: np.ndarray, mirrored: np.ndarray) -> np.ndarray:
    """Plain cuts with their objects turned clockwise by so many radians, and then mirrored."""
    cuts, cos, sin = cuts.copy(), np.cos(angles), np.sin(angles)
    cuts["axes"] = np.stack([np.stack([cos, sin], 1), np.stack([-sin, cos], 1)], 1)
    cuts["axes"][:, :, 0] *= np.where(mirrored, -1, 1)[:, None]
    cuts["size"] = np.linalg.norm(cuts["axes"] * cuts["size"][:, :, None], axis=1)
    return cuts


def posed(cuts: np.ndarray, augmentation: Augmentation, rng: np.random.Generator) -> np.ndarray:
    """Plain cuts, mirrored and turned at random."""
    count, vary = len(cuts), augmentation
    shares = (vary.mirrored, vary.flipped, vary.quarter_turned, vary.spun)
    mirrored, flipped, quarter, spun = (rng.random(count) < share for share in shares)
    degrees = rng.choice(vary.tilts, count) + rng.uniform(-vary.turn, vary.turn, count) * (rng.random(count) < 0.7)
    degrees += 180 * flipped + quarter * rng.choice([-90, 90], count) + spun * rng.uniform(0, 360, count)
    return turned(cuts, np.radians(degrees), mirrored)


def jittered(cuts: np.ndarray, shifts: np.ndarray, growths: np.ndarray) -> np.ndarray:
    """The cuts moved by (n, 2) shares of their sizes, and resized by (n, 2) logarithms. Their surroundings stay."""
    cuts, factors = cuts.copy(), np.exp(growths)
    cuts["centre"] += np.einsum("nij,nj->ni", cuts["axes"], shifts * cuts["size"])
    cuts["size"] *= factors
    for name in ("visible", "cover", "kept"):
        cuts[name] = (cuts[name] - np.tile(shifts, 2)) / np.tile(factors, 2)
    return cuts


def disguised(cuts: np.ndarray, album: Album, augmentation: Augmentation, rng: np.random.Generator) -> np.ndarray:
    """The cuts under another light and focus, partly covered, cut off by an edge, or in other surroundings."""
    cuts, count, vary = cuts.copy(), len(cuts), augmentation

    def sometimes(share: float, values: np.ndarray) -> np.ndarray:
        return (values.T * (rng.random(count) < share)).T

    cuts["light"] = sometimes(vary.relit, rng.normal(0, 0.25, (count, 2)))
    cuts["curve"] = sometimes(vary.relit, rng.uniform(-0.8, 0.8, count))
    gain = np.exp(sometimes(vary.relit, rng.uniform(-1.0, 0.3, count)))
    saturation = np.exp(sometimes(vary.recoloured, rng.uniform(-0.6, 0.4, count)))[:, None, None]
    tint = sometimes(vary.recoloured, rng.normal(0, 0.05, (count, 3, 1)) * np.eye(3))
    colours = saturation * np.eye(3) + (1 - saturation) * _GREY + tint
    colours[grey := rng.random(count) < vary.grey] = _GREY
    cuts["colours"] = colours * gain[:, None, None]
    cuts["blur"] = 1 + sometimes(vary.blurred, rng.uniform(0.5, 1.5, count))
    cuts["noise"] = sometimes(vary.noisy, rng.uniform(0, 8, count)) * gain * (~grey | (album.channels == 1))
    cuts["grain_start"] = rng.integers(0, _GRAIN_STARTS, count)

    cuts["other"] = rng.integers(0, len(album.photos), count)
    cuts["other_centre"] = rng.uniform(0.1, 0.9, (count, 2)) * album.levels[cuts["other"], 0, 1:]
    area, across = rng.uniform(0.05, 0.25, (count, 1)), rng.uniform(0.25, 0.9, (count, 1))
    halves, middles = (
        sometimes(vary.covered, np.hstack([across, area / across]) / 2),
        rng.uniform(-0.5, 0.5, (count, 2)),
    )
    cuts["cover"] = np.hstack([middles - halves, middles + halves])
    outwards = np.sign(_EVERYTHING)
    edge = sometimes(vary.cut_off, np.eye(4)[rng.integers(0, 4, count)]) > 0
    cuts["visible"] = np.where(edge, outwards * rng.uniform(0.05, 0.6, (count, 1)), _EVERYTHING)
    transplanted = rng.random((count, 1)) < vary.transplanted
    cuts["kept"] = np.where(transplanted, outwards * rng.uniform(0.5, 0.68, (count, 4)), _EVERYTHING)
    return cuts


def render(album: Album, cuts: np.ndarray, size: tuple[int, int], context: float) -> np.ndarray:
    """The crops, (n, height, width, channels), as floats from 0 to 255."""
    crops = np.empty((len(cuts), size[1], size[0], album.channels), np.float32)
    render_cuts(album.pixels, album.levels, cuts, context, _GRAIN, crops)
    return crops


def in_grey(crops: np.ndarray) -> np.ndarray:
    """Rendered crops without their last axis."""
    return crops[..., 0] if crops.shape[-1] == 1 else crops @ _GREY.astype(np.float32)
