"""What the runtime's own detector makes of stored photos, as scenes to score."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np

from sparsecade.detect.boxes import iou
from sparsecade.detect.detector import Detector
from sparsecade.model.schema import Model
from sparsecade_trainer.evaluation.scoring import OVERLAP, Scene
from sparsecade_trainer.material.photos import IGNORE, Photo, Photos

MAX_BACKGROUND_PIXELS = 150_000_000  # in the validation pictures that have no box
_CROP_ROOM = 0.25  # on each side of a crop's box, in its own sizes


def validation_photos(photos: Photos) -> list[Photo]:
    """The held-out pictures whose labels are whole. Of very many without a box, a sample."""
    whole = [photo for photo in photos.side(held_out=True) if photo.picture.complete]
    plain = sample_of([photo for photo in whole if not len(photo.boxes)], MAX_BACKGROUND_PIXELS)
    return [photo for photo in whole if len(photo.boxes)] + plain


def sample_of(photos: Sequence[Photo], pixels: float) -> list[Photo]:
    """Photos from all over the list, in its order, whose files hold about this many pixels."""
    order = np.random.default_rng(0).permutation(len(photos))
    count = np.searchsorted(np.cumsum([photos[index].file_pixels for index in order]), pixels) + 1
    return [photos[index] for index in np.sort(order[:count])]


def scenes_of(model: Model, photos: Photos, chosen: Sequence[Photo], jobs: int) -> list[Scene]:
    """Each photo's boxes, and all that the model finds in it at any score."""
    detector = Detector(model, threshold=0)
    with ThreadPoolExecutor(jobs) as pool:
        return list(pool.map(lambda photo: scene_of(detector, photo, photos.image(photo), photos.classes), chosen))


def scene_of(detector: Detector, photo: Photo, image: np.ndarray, classes: Sequence[str]) -> Scene:
    """The scene of a photo's pixels at any size, with all boxes in the stored size.

    A crop's surroundings are made up, so only the best detection of its object counts.
    """
    zoom, offset = image.shape[1] / photo.shape[1], np.zeros(4)
    if photo.picture.is_crop and photo.boxes[0, :2].max() <= 0:
        image, zoom, offset = _with_room(image, photo.boxes[0], detector.model, zoom)
    found = detector.find(image)
    names = np.array([None if number == IGNORE else classes[number] for number in photo.classes], object)
    boxes = (found.boxes - offset) / zoom
    scene = Scene(photo.boxes, photo.classes == IGNORE, boxes, found.scores, names, found.labels)
    if not photo.picture.is_crop:
        return scene
    return scene.with_detections(np.flatnonzero(iou(photo.boxes, boxes)[0] >= OVERLAP)[:1])


def _with_room(crop: np.ndarray, box: np.ndarray, model: Model, zoom: float) -> tuple[np.ndarray, float, np.ndarray]:
    """A crop that windows can cover from all sides: its edges repeated, and twice their size if any size is sought."""
    enlarged = 1 if model.sizes else max(2 * np.sqrt(np.prod(model.window) / box[2:].prod()) / zoom, 1)
    crop, zoom = cv2.resize(crop, None, fx=enlarged, fy=enlarged), zoom * enlarged
    across, down = np.ceil((_CROP_ROOM * box[2:] - box[:2]) * zoom).astype(int).tolist()
    return (
        cv2.copyMakeBorder(crop, down, down, across, across, cv2.BORDER_REPLICATE),
        zoom,
        np.array([across, down, 0, 0]),
    )
