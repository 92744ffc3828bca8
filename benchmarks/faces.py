"""One table of a face model's figures, in well under a minute: speed, recall, tilt, enlarged photos and a crowd.

python benchmarks/faces.py DATA_FOLDER [--model NAME|FILE ...] [--only PART ...]

Speed and recall are as in race.py and accuracy.py. The other parts use the default threshold.
"""

import functools
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from accuracy import FDDB, SETS, model_figures, scene
from common import (
    SMALLEST_FACE,
    VGA,
    add_models,
    corridor_frames,
    label,
    median_milliseconds,
    mosaic,
    parser_for,
    print_table,
)
from peers import HALF_YUNET, YUNET
from race import face_race, fastest
from sparsecade import Detector, read_image
from sparsecade.io.images import find_images
from sparsecade.model.loading import load_model
from sparsecade_trainer.datasets import Picture, read_dataset
from sparsecade_trainer.evaluation.measure import score_scenes
from sparsecade_trainer.evaluation.scoring import Scene

Rows = Iterator[tuple[str, str]]
TILTS = (0, 10, 15, 20, 25, 30, 35, 40, 45, 50, 60)
TILTED_PHOTOS, KEPT_RECALL = 190, 0.9
ENLARGED_PHOTOS, ENLARGED_SIDE = 30, 4000
CROWD_ACROSS, CROWD_DOWN = 16, 12


@functools.cache
def fddb_photos(data: Path, count: int) -> list[tuple[Picture, np.ndarray]]:
    """Photos spread evenly through FDDB, with their pixels."""
    pictures = read_dataset([data / SETS[FDDB][0]]).pictures
    return [(each, read_image(each.path, colour=True)) for each in pictures[:: len(pictures) // count][:count]]


def warped(picture: Picture, image: np.ndarray, detector: Detector, degrees: float = 0, zoom: float = 1) -> Scene:
    """The scene for the photo turned and enlarged, on a canvas that holds all of it. Boxes move by their centres."""
    size = np.array(image.shape[1::-1])
    matrix = cv2.getRotationMatrix2D((0, 0), degrees, zoom)
    canvas = np.abs(matrix[:, :2]) @ size
    matrix[:, 2] = (canvas - matrix[:, :2] @ size) / 2
    result = scene(picture, detector.detect, cv2.warpAffine(image, matrix, canvas.round().astype(int).tolist()))
    corners, sides = result.truth[:, :2], result.truth[:, 2:]
    centres = (corners + sides / 2) @ matrix[:, :2].T + matrix[:, 2]
    return result._replace(truth=np.hstack([centres - sides * zoom / 2, sides * zoom]))


def speed(data: Path, model: str) -> Rows:
    times = fastest(face_race(data, [model]))
    yield "ms a corridor frame", f"{times[label(model)]:.2f}"
    for name in (HALF_YUNET, YUNET):
        yield f"against {name}", f"{times[name] / times[label(model)]:.2f}x"
    yield "file, kB", f"{len(load_model(model).encode()) / 1000:.0f}"


def recall(data: Path, model: str) -> Rows:
    figures = model_figures(data, model)
    for name, (_, false) in SETS.items():
        yield f"{name} at {false} false", f"{figures[name]['at_false']:.3f}"
    for name in SETS:
        yield f"{name} at the default threshold", "{recall:.3f} with {false} false".format(**figures[name])
    groups = figures["groups"]
    worst = min(groups, key=groups.__getitem__)
    yield "FairFace: worst group; gap", f"{groups[worst]:.3f} ({worst}); {max(groups.values()) - groups[worst]:.3f}"


def tilt(data: Path, model: str) -> Rows:
    """Photos are turned left and right in turn. The answer lies between two of the angles, by interpolation."""
    detector, photos, shares = Detector.load(model), fddb_photos(data, TILTED_PHOTOS), []
    for degrees in TILTS:
        scenes = [warped(*photo, detector, degrees * (-1) ** n) for n, photo in enumerate(photos)]
        shares.append(score_scenes(scenes, detector.threshold, fit_boxes=True).recall)
        if shares[-1] < KEPT_RECALL * shares[0]:
            break
    reach = np.interp(KEPT_RECALL * shares[0], shares[:-3:-1], TILTS[: len(shares)][:-3:-1])
    yield f"degrees of tilt that keep {KEPT_RECALL:.0%} of the recall", f"{reach:.0f}"


def enlarged(data: Path, model: str) -> Rows:
    detector, photos = Detector.load(model), fddb_photos(data, ENLARGED_PHOTOS)
    for name, side in ("at their own size", None), (f"enlarged to {ENLARGED_SIDE} px", ENLARGED_SIDE):
        scenes = [warped(each, image, detector, zoom=side / max(image.shape) if side else 1) for each, image in photos]
        figures = score_scenes(scenes, detector.threshold, fit_boxes=True)
        yield f"{len(photos)} FDDB photos {name}", f"{figures.recall:.3f} with {figures.false} false"


def crowd(data: Path, model: str) -> Rows:
    """FairFace's crops fill a frame edge to edge. A face counts as found if a box is centred on its crop."""
    detect, side = Detector.load(model, min_size=SMALLEST_FACE).detect, VGA[0] // CROWD_ACROSS
    paths = find_images(data / "faces/fairface-test")[: CROWD_ACROSS * CROWD_DOWN]
    faces = [cv2.resize(read_image(path, colour=True), (side, side), interpolation=cv2.INTER_AREA) for path in paths]

    def occupied(image: np.ndarray) -> set[tuple[int, int]]:
        return {((x + w // 2) // side, (y + h // 2) // side) for x, y, w, h in (each.box for each in detect(image))}

    frame, ordinary = mosaic(faces, CROWD_ACROSS), corridor_frames(data)
    alone = sum((1, 1) in occupied(cv2.copyMakeBorder(face, *[side] * 4, cv2.BORDER_REPLICATE)) for face in faces)
    times = median_milliseconds({"crowd": (detect, [frame]), "corridor": (detect, ordinary)}, len(ordinary))
    yield f"a crowd of {len(faces)}: time against the corridor", f"{times['crowd'] / times['corridor']:.1f}x"
    yield "faces found in the crowd; one at a time", f"{len(occupied(frame))}; {alone}"


PARTS = {part.__name__: part for part in (speed, recall, tilt, enlarged, crowd)}


def main() -> None:
    parser = parser_for(__doc__)
    add_models(parser)
    parser.add_argument("--only", nargs="+", choices=list(PARTS), default=list(PARTS), help="the parts to measure")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    columns = [dict(row for part in options.only for row in PARTS[part](options.data, m)) for m in options.models]
    print_table(
        ["figure", *map(label, options.models)], ([name, *(each[name] for each in columns)] for name in columns[0])
    )


if __name__ == "__main__":
    main()
