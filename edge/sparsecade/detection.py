"""What a detector, a watcher and a recogniser hand back."""

from dataclasses import dataclass

Box = tuple[int, int, int, int]
Point = tuple[float, float]


@dataclass(frozen=True, slots=True)
class Detection:
    """One object. `box` is x, y, width and height, inside the image; `score` lies in 0 to 1."""

    box: Box
    score: float
    track: int | None = None
    eyes: tuple[Point, Point] | None = None
    name: str | None = None
