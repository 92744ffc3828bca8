"""Detections as lines for programs or for people, and progress beside them."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from sparsecade.detect.detections import Detection
from sparsecade.video.sources import Frame
from sparsecade.video.tracks import Track
from sparsecade.wording import counted, printable


class Printer:
    """One JSON line for each image or frame. `fields` are printed beside each box and score."""

    def __init__(self, fields: Sequence[str]) -> None:
        self.failed = False
        self._fields = tuple(fields)
        self._bar: Any = None

    def photo(self, source: str, detections: Sequence[Detection]) -> None:
        self._say(json.dumps({"source": source, "frame": 0, "detections": _records(detections, self._fields)}))

    def frame(self, source: str, frame: Frame, detections: Sequence[Detection], left: Iterable[Track]) -> None:
        found = _records(detections, ("track", *self._fields))
        seconds = round(frame.seconds, 3)
        self._say(json.dumps({"source": source, "frame": frame.index, "seconds": seconds, "detections": found}))

    def video_end(self, source: str, frames: int, dropped: int) -> None:
        if dropped:
            self._say(f"{printable(source)}: dropped {counted(dropped, 'frame')} to keep up", error=True)

    def error(self, message: str) -> None:
        self.failed = True
        self._say(f"Error: {printable(message)}", error=True)

    def start_progress(self, total: int | None, unit: str) -> None:
        """A bar on a terminal, unless there is one item only."""
        self.end_progress()
        if total != 1 and sys.stderr.isatty():
            from tqdm import tqdm

            self._bar = tqdm(total=total, unit=f" {unit}", leave=False, dynamic_ncols=True)

    def advance(self) -> None:
        if self._bar is not None:
            self._bar.update()

    def end_progress(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def _say(self, line: str, error: bool = False) -> None:
        stream = sys.stderr if error else sys.stdout
        if not line.isascii():
            line = line.encode(stream.encoding, "replace").decode(stream.encoding)
        if self._bar is not None and stream.isatty():
            self._bar.write(line, stream)
        else:
            stream.write(line + "\n")
            stream.flush()


class TextPrinter(Printer):
    """For people: the boxes in a photo, and the coming and going of tracks in a video."""

    def __init__(self, fields: Sequence[str]) -> None:
        super().__init__(fields)
        self._names: dict[int, str | None] = {}  # of the tracks in view
        self._tracks = 0
        self._start: float | None = None

    def photo(self, source: str, detections: Sequence[Detection]) -> None:
        lines = [f"{source}: {len(detections) or 'nothing'} found"]
        for found in detections:
            name = f"{found.name or 'a stranger'}, " * ("name" in self._fields)
            lines.append(f"  {name}{self._describe(found)}")
        self._say("\n".join(map(printable, lines)))

    def frame(self, source: str, frame: Frame, detections: Sequence[Detection], left: Iterable[Track]) -> None:
        news = [f"track {track.id} has left" for track in left if self._names.pop(track.id, "") != ""]
        for found in detections:
            if found.track is not None and found.track not in self._names:
                self._names[found.track], self._tracks = None, self._tracks + 1
                news.append(f"track {found.track} enters, {self._describe(found)}")
            if found.track is not None and found.name not in (None, self._names[found.track]):
                self._names[found.track] = found.name
                news.append(f"track {found.track} is {found.name}")
        self._start = frame.seconds if self._start is None else self._start
        for line in news:
            self._say(printable(f"{source} at {frame.seconds - self._start:.1f} s: {line}"))

    def video_end(self, source: str, frames: int, dropped: int) -> None:
        if frames:
            self._say(f"{printable(source)}: {counted(self._tracks, 'track')} in {counted(frames, 'frame')}")
        self._names, self._tracks, self._start = {}, 0, None
        super().video_end(source, frames, dropped)

    def _describe(self, found: Detection) -> str:
        x, y, width, height = found.box
        text = f"{width}x{height} at ({x}, {y}), score {found.score:.2f}"
        if "eyes" not in self._fields:
            return text
        eyes = " and ".join(f"({x:.0f}, {y:.0f})" for x, y in found.eyes or ())
        return f"{text}, eyes {f'at {eyes}' if eyes else 'not found'}"


def _records(detections: Sequence[Detection], fields: Sequence[str]) -> list[dict[str, object]]:
    return [{key: getattr(found, key) for key in ("box", "score", *fields)} for found in detections]
