"""The service's log, which a fault that repeats cannot flood."""

import logging
import threading
import time
from dataclasses import dataclass

from sparsecade.service.secrets import redact

log = logging.getLogger("sparsecade.service")


@dataclass(slots=True)
class _Tally:
    since: float
    shown: int = 0
    hidden: int = 0


class Throttle(logging.Filter):
    """Lets `most` lines of one wording about one subject (the first argument) through in each period."""

    def __init__(self, most: int = 3, period: float = 600) -> None:
        super().__init__()
        self._most, self._period = most, period
        self._tallies: dict[tuple[str, str], _Tally] = {}
        self._lock = threading.Lock()

    def filter(self, record: logging.LogRecord) -> bool:
        now = time.monotonic()
        subject = str(record.args[0]) if isinstance(record.args, tuple) and record.args else ""
        with self._lock:
            tally = self._tallies.setdefault((str(record.msg), subject), _Tally(now))
            if now - tally.since >= self._period:
                if tally.hidden:
                    record.msg = f"{record.msg} ({tally.hidden} like this were not logged)"
                tally.since, tally.shown, tally.hidden = now, 0, 0
            if tally.shown >= self._most:
                tally.hidden += 1
                return False
            tally.shown += 1
            return True


# For what cameras and outputs may say again and again. `log` is for answers to what the user did.
fault_log = log.getChild("faults")
fault_log.addFilter(Throttle())


def describe(error: BaseException) -> str:
    """An error's cause in a few words, after the file that it is about, and without any secret."""
    place = f"{error.filename}: " if isinstance(error, OSError) and error.filename else ""
    return redact(place + (getattr(error, "strerror", None) or str(error) or type(error).__name__))
