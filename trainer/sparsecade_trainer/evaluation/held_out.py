"""What a model makes of the validation photos, and how long it takes for a frame."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np

from sparsecade.detect.detector import Detector
from sparsecade.model.schema import Model
from sparsecade_trainer.evaluation.scoring import Scene
from sparsecade_trainer.material.photos import IGNORE, Photo, Photos

FRAME = (640, 480)
_TIMED_FRAMES = 12


def validation_photos(photos: Photos) -> list[Photo]:
    """The held-out pictures whose labels are whole."""
    return [photo for photo in photos.side(held_out=True) if photo.picture.complete]


def scenes_of(model: Model, photos: Photos, chosen: Sequence[Photo], jobs: int) -> list[Scene]:
    """Each photo's boxes, and all that the runtime's own detector finds in it."""
    detector = Detector(model, threshold=0)

    def scene(photo: Photo) -> Scene:
        found = detector.find(photos.image(photo))
        names = np.array([None if number == IGNORE else model.classes[number] for number in photo.classes], object)
        return Scene(photo.boxes, photo.classes == IGNORE, found.boxes.astype(float), found.scores, names, found.labels)

    with ThreadPoolExecutor(jobs) as pool:
        return list(pool.map(scene, chosen))


def frame_milliseconds(model: Model, photos: Photos) -> float:
    """The median time of one thread for a 640x480 frame, filled from the largest of the pictures."""
    detector, times = Detector(model), []
    by_size = sorted(photos.entries, key=lambda photo: -photo.shape[0] * photo.shape[1])
    larger = by_size[: len(by_size) // 2 + 1]
    for photo in larger[:: -(-len(larger) // _TIMED_FRAMES)]:
        frame = cv2.resize(photos.image(photo), FRAME, interpolation=cv2.INTER_AREA)
        detector.find(frame)
        started = time.perf_counter()
        detector.find(frame)
        times.append(time.perf_counter() - started)
    return 1000 * float(np.median(times))
