"""Face and background patches of the paper's size, for the selection benchmarks."""

from pathlib import Path

import cv2
import numpy as np

from sparsecade.io.images import find_images, read_image
from sparsecade_trainer.datasets import Dataset, read_backgrounds, read_dataset
from sparsecade_trainer.material import prepare

WINDOW = (19, 19)
FACE_SETS = ("faces/fairface-train", "faces/caltech-train")
PATCHES_OF_A_PHOTO = 20


def sample_faces(data: Path, count: int, rng: np.random.Generator) -> Dataset:
    """Random pictures of the training sets, with `count` faces between them or the few more of the last picture."""
    dataset = read_dataset([data / name for name in FACE_SETS])
    pictures = [dataset.pictures[i] for i in rng.permutation(len(dataset.pictures))]
    faces = np.cumsum([sum(not label.ignore for label in picture.labels) for picture in pictures])
    return Dataset(pictures[: np.searchsorted(faces, count) + 1], names=dataset.names)


def face_patches(data: Path, count: int, rng: np.random.Generator) -> np.ndarray:
    """Faces (count, 19, 19). Those of one picture are neighbours, so slices do not mix pictures."""
    crops = prepare(sample_faces(data, count + count // 10, rng), window=WINDOW, jobs=1).crops[:count]
    margin, side = WINDOW[0] // 2, 2 * WINDOW[0]
    return np.array([_shrunk(crop[margin : margin + side, margin : margin + side]) for crop in crops])


def background_patches(data: Path, count: int, rng: np.random.Generator) -> np.ndarray:
    """Squares (count, 19, 19) of random size and place, those of one photo together."""
    pictures = read_backgrounds([data / "backgrounds"]).pictures
    patches = []
    for index in rng.permutation(len(pictures))[: -(-count // PATCHES_OF_A_PHOTO)]:
        grey = read_image(pictures[index].path, colour=False)
        for side in np.rint(WINDOW[0] * (min(grey.shape) / WINDOW[0]) ** rng.random(PATCHES_OF_A_PHOTO)).astype(int):
            y, x = rng.integers(np.array(grey.shape) - side + 1)
            patches.append(_shrunk(grey[y : y + side, x : x + side]))
    return np.array(patches[:count])


def cbcl_patches(data: Path, kind: str, rng: np.random.Generator) -> np.ndarray:
    """CBCL's `faces` or `non-faces`. Neighbouring files are often alike, so they are shuffled in runs."""
    patches = np.array([read_image(path, colour=False) for path in find_images(data / "faces/cbcl" / kind)])
    runs = np.array_split(patches, len(patches) // PATCHES_OF_A_PHOTO)
    return np.concatenate([runs[index] for index in rng.permutation(len(runs))])


def _shrunk(square: np.ndarray) -> np.ndarray:
    return cv2.resize(square, WINDOW, interpolation=cv2.INTER_AREA)
