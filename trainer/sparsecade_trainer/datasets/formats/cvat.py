"""CVAT's own XML: shapes under each image, or tracks of shapes through a video's frames."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np

from sparsecade.errors import InputError
from sparsecade_trainer.datasets.formats.entries import (
    ImageEntry,
    bounding_box,
    checked_box,
    fault,
    image_size,
    turned_box,
)
from sparsecade_trainer.datasets.formats.text import MAX_MEGABYTES, is_set, number
from sparsecade_trainer.datasets.formats.xml_files import Element, numbers_of, read_xml, text_of
from sparsecade_trainer.datasets.locator import Locator
from sparsecade_trainer.datasets.names import split_named
from sparsecade_trainer.datasets.records import Label, Rectangle

MAX_FRAMES = 1_000_000
_AREAS = ("box", "polygon", "ellipse", "mask")
_MARKS = ("polyline", "points", "skeleton", "cuboid")  # show that an object is there, but not its box


def read_cvat(path: Path, locator: Locator) -> Iterator[ImageEntry]:
    """An entry for each image, and for each frame from the first that a track has to the last."""
    root = read_xml(path, "annotations", MAX_MEGABYTES)
    for image in root.iterfind("image"):
        subset = image.get("subset", "")
        name = f"{subset}/{image.get('name', '')}".lstrip("/")
        entry = ImageEntry(name, f"{path}:{image.sourceline}", split=split_named(subset))
        with entry.noting_faults(entry.where):
            entry.size = image_size(*numbers_of(image, "width", "height", default="0"))
        for shape in image.iterchildren(*_AREAS):
            _add_shape(entry, shape, shape.get("label"), path)
        entry.complete = bool(entry.labels) or next(image.iterchildren(*_MARKS), None) is None
        yield entry

    tasks = defaultdict(list)
    for track in root.iterfind("track"):
        tasks[track.get("subset", ""), track.get("task_id")].append(track)
    video = locator.video_for(path, text_of(root, "meta//source")) if len(tasks) == 1 else None
    sides = [text_of(root, f"meta//original_size/{side}") for side in ("width", "height")]
    size = image_size(*map(float, sides)) if len(tasks) == 1 and all(map(str.isdecimal, sides)) else None
    for (subset, _), tracks in tasks.items():
        for entry in _frames(tracks, path):
            if entry.frame is not None:
                still = f"frame_{entry.frame:06}"
                entry.name = video if video and not locator.has(still) else f"{subset}/{still}".lstrip("/")
                entry.split, entry.size = split_named(subset), size
            yield entry


def _frames(tracks: list[Element], path: Path) -> Iterator[ImageEntry]:
    """A frame that a track passes over without a box, as where only key frames were kept, is incomplete."""
    entries: dict[int, ImageEntry] = {}
    gaps = []
    for track in tracks:
        seen = []
        for shape in track.iterchildren(*_AREAS, *_MARKS):
            where, text = f"{path}:{shape.sourceline}", shape.get("frame", "")
            if not (text.isdecimal() and len(text) < 9 and (frame := int(text)) < MAX_FRAMES):
                yield fault(where, f"the frame must be a number under {MAX_FRAMES:,}, not {text[:20]!r}")
                continue
            entry = entries.setdefault(frame, ImageEntry("", where, frame=frame, optional=True))
            seen.append((frame, is_visible := not is_set(shape.get("outside"))))
            if is_visible and shape.tag in _AREAS:
                entry.optional = False
                _add_shape(entry, shape, track.get("label"), path)
            elif is_visible:
                entry.complete = False
        gaps += [(frame + 1, later) for (frame, is_visible), (later, _) in pairwise(sorted(seen)) if is_visible]

    steps = np.zeros(max(entries, default=0) + 2, int)
    for start, stop in gaps:
        steps[start] += 1
        steps[max(start, stop)] -= 1
    hidden = steps.cumsum() > 0
    for frame in range(min(entries, default=0), max(entries, default=-1) + 1):
        if frame in entries or not hidden[frame]:
            entry = entries.get(frame) or ImageEntry("", str(path), frame=frame, optional=True)
            entry.complete = (entry.complete or bool(entry.labels)) and not hidden[frame]
            yield entry


def _add_shape(entry: ImageEntry, shape: Element, name: str | None, path: Path) -> None:
    with entry.noting_faults(where := f"{path}:{shape.sourceline}"):
        (rotation,) = numbers_of(shape, "rotation", default="0")
        box = turned_box(_box(shape), rotation, is_ellipse=shape.tag == "ellipse")
        entry.labels.append(Label(box, name=name or None, where=where))


def _box(shape: Element) -> Rectangle:
    if shape.tag == "box":
        return bounding_box(numbers_of(shape, "xtl", "ytl", "xbr", "ybr"))
    if shape.tag == "mask":
        return checked_box(*numbers_of(shape, "left", "top", "width", "height"))
    if shape.tag == "ellipse":
        x, y, across, down = numbers_of(shape, "cx", "cy", "rx", "ry")
        return bounding_box([x - across, y - down, x + across, y + down])
    if not (points := shape.get("points")):
        raise InputError("the <polygon> has no points")
    return bounding_box([number(text) for text in points.replace(";", ",").split(",")])
