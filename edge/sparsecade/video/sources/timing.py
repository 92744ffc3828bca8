"""When a frame is shown, and which frames a limit on the rate lets through."""

import math

USUAL_FPS = 25.0
_EARLY_SHARE = 0.05  # of the period, by which a frame may be early: clocks jitter


class RateLimit:
    """Chooses at most `max_fps` frames a second, evenly spread. Without a limit it takes all."""

    def __init__(self, max_fps: float | None) -> None:
        self.period = 1 / max_fps if max_fps else 0.0
        self._next = -math.inf

    @property
    def due(self) -> float:
        """No frame before this time is wanted."""
        return self._next - _EARLY_SHARE * self.period

    def take(self, seconds: float) -> bool:
        """Whether to use the frame of this time. Ask once for each frame, in order."""
        if seconds < self.due:
            return False
        on_time = seconds - self._next < 0.9 * self.period
        self._next = self._next + self.period if on_time else seconds + self.period
        return True

    def restart(self, seconds: float) -> None:
        """Count the periods from the frame that was just taken."""
        self._next = seconds + self.period


class FrameClock:
    """A time from 0 that always rises. Raw streams have no time stamps, and those of joined recordings start again."""

    def __init__(self, fps: float | None) -> None:
        self._step = 1 / (fps or USUAL_FPS)
        self._seconds = -self._step
        self._origin: float | None = None

    def at(self, stamp: float | None) -> float | None:
        """The time that a coming frame will get, if the stamps go on as they are."""
        return None if stamp is None or self._origin is None else stamp - self._origin

    def advance(self, stamp: float | None) -> float:
        """The time of the next frame."""
        seconds = self.at(stamp)
        if seconds is None or seconds <= self._seconds:
            seconds = self._seconds + self._step
            self._origin = None if stamp is None else stamp - seconds
        self._seconds = seconds
        return seconds
