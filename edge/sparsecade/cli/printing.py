"""Detections as lines for programs or for people, and progress beside them."""

import json
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from sparsecade.detect.detections import Detection, may_be_face
from sparsecade.pipeline import Observation
from sparsecade.wording import counted, printable

Counts = Mapping[tuple[str, str, str | None], int]  # crossings by line, direction and label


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
        record: dict[str, object] = {"source": source, "frame": index, "seconds": seconds, "detections": found}
        if seen.crossings:
            record["crossings"] = [
                {"line": line, "direction": direction, "track": track.id, "label": track.label}
                for line, direction, track in seen.crossings
            ]
        self._say(json.dumps(record))

    def video_end(self, source: str, frames: int, dropped: int, counts: Counts) -> None:
        if dropped:
            self.note(f"{source}: dropped {counted(dropped, 'frame')} to keep up")

    def error(self, message: str) -> None:
        self.failed = True
        self._say(f"Error: {printable(message)}", error=True)

    def note(self, message: str) -> None:
        self._say(printable(message), error=True)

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
        self._labels: dict[int, str | None] = {}  # of the tracks in view
        self._ended: Counter[str | None] = Counter()
        self._start: float | None = None

    def photo(self, source: str, detections: Sequence[Detection]) -> None:
        lines = [f"{source}: {len(detections) or 'nothing'} found"]
        for found in detections:
            named = found.name is not None or ("name" in self._fields and may_be_face(found))
            name = f"{found.name or 'a stranger'}, " * named
            lines.append(f"  {name}{self._describe(found)}")
        self._say("\n".join(map(printable, lines)))

    def frame(self, source: str, seen: Observation) -> None:
        entered = {track.id for track in seen.entered}
        news = [
            f"track {each.track} enters, {self._describe(each)}" for each in seen.detections if each.track in entered
        ]
        news += [f"track {track.id} is {track.name}" for track in seen.identified]
        news += [f"track {track.id} crosses line {line}, going {way}" for line, way, track in seen.crossings]
        news += [f"track {track.id} has left" for track in seen.left]
        self._labels = {track.id: track.label for track in seen.tracks}
        self._ended.update(track.label for track in seen.left)
        self._start = seen.frame.seconds if self._start is None else self._start
        for line in news:
            self._say(printable(f"{source} at {seen.frame.seconds - self._start:.1f} s: {line}"))

    def video_end(self, source: str, frames: int, dropped: int, counts: Counts) -> None:
        tracks = self._ended + Counter(self._labels.values())
        if frames:
            kinds = f" ({', '.join(f'{count} {label}' for label, count in tracks.most_common())})" * (len(tracks) > 1)
            self._say(printable(f"{source}: {counted(tracks.total(), 'track')}{kinds} in {counted(frames, 'frame')}"))
        for (line, direction, label), count in sorted(counts.items(), key=str):
            self._say(printable(f"{source}: line {line}, going {direction}: {count} {label}"))
        self._labels, self._ended, self._start = {}, Counter(), None
        super().video_end(source, frames, dropped, counts)

    def _describe(self, found: Detection) -> str:
        x, y, width, height = found.box
        text = (
            f"{found.label} " * (found.label is not None) + f"{width}x{height} at ({x}, {y}), score {found.score:.2f}"
        )
        if "eyes" not in self._fields or not may_be_face(found):
            return text
        eyes = " and ".join(f"({x:.0f}, {y:.0f})" for x, y in found.eyes or ())
        return f"{text}, eyes {f'at {eyes}' if eyes else 'not found'}"


def _records(detections: Sequence[Detection], fields: Sequence[str]) -> list[dict[str, object]]:
    return [{key: getattr(found, key) for key in ("box", "score", "label", *fields)} for found in detections]
