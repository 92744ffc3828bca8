"""Detections as lines for programs or for people, and progress beside them."""

import json
import sys
from collections.abc import Sequence
from typing import Any

from sparsecade.detect.detections import Detection
from sparsecade.pipeline import Observation
from sparsecade.wording import counted, printable


class JsonPrinter:
    """One JSON line for each image or frame. `fields` are printed beside each box and score."""

    def __init__(self, fields: Sequence[str]) -> None:
        self.failed = False
        self._fields = tuple(fields)
        self._bar: Any = None

    def photo(self, source: str, detections: Sequence[Detection]) -> None:
        self._say(json.dumps({"source": source, "frame": 0, "detections": _records(detections, self._fields)}))

    def frame(self, source: str, seen: Observation) -> None:
        found = _records(seen.detections, ("track", *self._fields))
        index, seconds = seen.frame.index, round(seen.frame.seconds, 3)
        self._say(json.dumps({"source": source, "frame": index, "seconds": seconds, "detections": found}))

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


class TextPrinter(JsonPrinter):
    """For people: the boxes in a photo, and the coming and going of tracks in a video."""

    def __init__(self, fields: Sequence[str]) -> None:
        super().__init__(fields)
        self._tracks = 0
        self._start: float | None = None

    def photo(self, source: str, detections: Sequence[Detection]) -> None:
        lines = [f"{source}: {len(detections) or 'nothing'} found"]
        for found in detections:
            name = f"{found.name or 'a stranger'}, " * ("name" in self._fields)
            lines.append(f"  {name}{self._describe(found)}")
        self._say("\n".join(map(printable, lines)))

    def frame(self, source: str, seen: Observation) -> None:
        entered = {track.id for track in seen.entered}
        news = [f"track {track.id} has left" for track in seen.left]
        news += [
            f"track {each.track} enters, {self._describe(each)}" for each in seen.detections if each.track in entered
        ]
        news += [f"track {track.id} is {track.name}" for track in seen.identified]
        self._tracks += len(entered)
        self._start = seen.frame.seconds if self._start is None else self._start
        for line in news:
            self._say(printable(f"{source} at {seen.frame.seconds - self._start:.1f} s: {line}"))

    def video_end(self, source: str, frames: int, dropped: int) -> None:
        if frames:
            self._say(f"{printable(source)}: {counted(self._tracks, 'track')} in {counted(frames, 'frame')}")
        self._tracks, self._start = 0, None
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
