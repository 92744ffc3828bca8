"""A constant-velocity Kalman filter for one box. It steps by seconds, so it holds at any frame rate.

Deviations are in units of the box's size, the geometric mean of its sides. Both axes share one covariance.
"""

import math
from collections.abc import Sequence

BOX_NOISE = 0.1  # of a detected box's centre
FIRST_SPEED = 2.0  # sizes a second, before the velocity is known...
FIRST_STEP = 0.6  # ...and at least this many sizes between the first two sightings
ACCELERATION, TURNING = 0.45, 0.4  # the velocity's change in a second: at rest, and as a share of the speed
SIZE_NOISE, GROWTH = 0.13, 0.3  # of the size's logarithm: between two boxes, and in a second
GROWTH_MEMORY, MAX_GROWTH = 0.5, 1.0  # seconds over which growth is averaged; the most that is foreseen
PERSPECTIVE = 1.5  # an object that comes nearer speeds up in the picture, with this power of its size
JOLT = 1.5  # sizes by which a knock to the camera moves the picture
COAST = 2.0  # seconds for which a hidden object is expected to go on
MAX_GAP = 3.0  # seconds, after which the uncertainty grows no further


class BoxFilter:
    """`x` and `y` are the centre at `time`, and `across` and `down` its velocity in pixels a second."""

    __slots__ = ("_both", "_place", "_speed", "across", "down", "growth", "sightings", "size", "time", "x", "y")

    def __init__(self, box: Sequence[float], now: float) -> None:
        self.x, self.y, self.size = centre_and_size(box)
        self.across = self.down = self.growth = 0.0
        self.time, self.sightings = now, 1
        self._place, self._both, self._speed = BOX_NOISE**2, 0.0, FIRST_SPEED**2  # the covariance

    @property
    def speed(self) -> float:
        """In sizes a second."""
        return math.hypot(self.across, self.down) / self.size

    def centre(self, now: float) -> tuple[float, float]:
        """Where the centre should be."""
        ahead = min(now - self.time, COAST) * math.exp(PERSPECTIVE * self._grown(now))
        return self.x + self.across * ahead, self.y + self.down * ahead

    def expected_size(self, now: float) -> float:
        return self.size * math.exp(self._grown(now))

    def variances(self, now: float, jolted: bool) -> tuple[float, float]:
        """How far a sighting may be from `centre` along each axis, and how far its size's logarithm from ours."""
        gap = min(now - self.time, MAX_GAP)
        return self._covariance(gap)[0] + BOX_NOISE**2 + jolted * JOLT**2, SIZE_NOISE**2 + (GROWTH * gap) ** 2

    def correct(self, box: Sequence[float], now: float, jolted: bool = False) -> None:
        """Take in a sighting. The shift that a jolt causes says nothing of the velocity."""
        gap = min(now - self.time, MAX_GAP)
        (x, y), (seen_x, seen_y, size) = self.centre(now), centre_and_size(box)
        place, both, speed = self._covariance(gap)
        place += jolted * JOLT**2
        total = place + BOX_NOISE**2
        gain, speed_gain = place / total, both / total
        self.x, self.y = x + gain * (seen_x - x), y + gain * (seen_y - y)
        self.across += speed_gain * (seen_x - x)
        self.down += speed_gain * (seen_y - y)
        self._place, self._both, self._speed = (1 - gain) * place, (1 - gain) * both, speed - speed_gain * both
        change = math.log(size / self.size) * min(0.4 + 2 * gap, 1.0)
        self.size *= math.exp(change)
        self.growth += (change - self.growth * gap) / (gap + GROWTH_MEMORY)
        self.time, self.sightings = now, self.sightings + 1

    def rescale(self, across: float, down: float) -> None:
        """Move to a frame of another size."""
        self.x, self.y, self.size = self.x * across, self.y * down, self.size * math.sqrt(across * down)
        self.across, self.down = self.across * across, self.down * down

    def _grown(self, now: float) -> float:
        """The change of the size's logarithm since `time`. Growth is trusted for a second."""
        return min(max(self.growth * min(now - self.time, 1.0), -MAX_GROWTH), MAX_GROWTH)

    def _covariance(self, gap: float) -> tuple[float, float, float]:
        speed = self._speed if self.sightings > 1 else max(self._speed, (FIRST_STEP / max(gap, 1e-3)) ** 2)
        noise = (ACCELERATION**2 + (TURNING * self.speed) ** 2) * gap
        return (
            self._place + gap * (2 * self._both + gap * (speed + noise / 3)),
            self._both + gap * (speed + noise / 2),
            speed + noise,
        )


def centre_and_size(box: Sequence[float]) -> tuple[float, float, float]:
    x, y, width, height = box
    return x + width / 2, y + height / 2, math.sqrt(max(width * height, 1))
