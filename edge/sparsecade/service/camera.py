"""One camera's thread: read, watch, report, and open the source again whenever it is lost."""

import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sparsecade.detect.detector import Detector
from sparsecade.errors import InputError, SparsecadeError
from sparsecade.io.folders import is_image
from sparsecade.service import config
from sparsecade.service.events import Event, Kind, Presence
from sparsecade.service.hub import Hub
from sparsecade.service.logs import describe, fault_log
from sparsecade.service.people import PeopleFile
from sparsecade.service.preview.view import View
from sparsecade.service.systemd import Watchdog
from sparsecade.service.visits import Visits
from sparsecade.video.sources import EndOfSource, Frame, Source, is_live, open_source, public_name
from sparsecade.video.watcher import Watcher, warm_up
from sparsecade.video.zones import Zone

if TYPE_CHECKING:
    from sparsecade.recognition import TrackNamer

POLL_SECONDS = 0.25
FIRST_RETRY, LONGEST_RETRY = 0.5, 3.0
# A fresh picture is given this long to confirm who is in it, before its count is believed.
SETTLE_SECONDS, SETTLE_FRAMES = 1.0, 5


class Camera:
    """`state` goes from "starting" to "up" and "lost", and finally to "ended" or, for a file, "failed"."""

    def __init__(
        self, name: str, settings: config.Camera, device: str, hub: Hub, watchdog: Watchdog, on_end: Callable[[], None]
    ) -> None:
        """Loads the model and compiles the kernels, but leaves the source alone."""
        self.name, self.settings, self.device = name, settings, device
        self.live = is_live(settings.source)
        if not self.live:
            _check_recording(settings.source)
        self.state, self.error = "starting", ""
        self.view: View | None = None
        self._hub, self._watchdog, self._on_end = hub, watchdog, on_end
        self._detector = Detector.load(
            settings.models[0],
            min_size=settings.min_size,
            max_size=settings.max_size,
            threshold=settings.threshold,
            threads=settings.threads,
        )
        self.model = self._detector.model.digest()
        self._zones = [Zone(name, zone.polygon, zone.ignore) for name, zone in settings.zones.items()]
        self._watcher = Watcher(self._detector, zones=self._zones, motion=settings.motion, lifetime=settings.lifetime)
        self._visits = Visits([zone.name for zone in self._zones if not zone.ignore], self._report)
        self.presence = Presence(zones=self._visits.zone_counts())
        self._namer: TrackNamer | None = None
        self._frame: Frame | None = None
        self._frames = self._dropped = self._losses = 0
        self._timings: deque[tuple[float, float]] = deque(maxlen=50)  # start and length of the last scans
        self._settled = False
        self._stopping = threading.Event()
        self._lock = threading.RLock()  # over the visits and the namer, which the main thread changes too
        self._thread = threading.Thread(target=self._work, name=f"camera {name}", daemon=True)
        warm_up(self._detector)

    def start(self) -> None:
        self._thread.start()

    def stop(self, reason: str) -> None:
        """End all visits now, whatever the thread is waiting for. It reports nothing after this."""
        with self._lock:
            self._stopping.set()
            self._go_dark(reason)

    def join(self, timeout: float) -> None:
        self._thread.join(timeout)

    def use_people(self, people: PeopleFile | None) -> None:
        """Name these people from now on, forget all others, and tell the hub how things stand."""
        with self._lock:
            if people is None or people.recogniser is None:
                self._namer = None
            elif self._namer:
                self._namer.replace(people.recogniser)
            else:
                from sparsecade.recognition import TrackNamer

                self._namer = TrackNamer(people.recogniser)
            self._visits.keep_names(people.names if people else ())
            self._show(always=True)

    def health(self) -> dict[str, object]:
        timings, view, seen = self._timings.copy(), self.view, self.presence
        span = timings[-1][0] - timings[0][0] if timings else 0
        return {
            "state": self.state,
            "error": self.error or None,
            "model": self.model,
            "size": view and view.image.shape[1::-1],
            "fps": round((len(timings) - 1) / span, 1) if span else 0,
            "scan_ms": round(1000 * sum(length for _, length in timings) / max(1, len(timings)), 2),
            "count": seen.count if view else None,
            "zones": seen.zones if view else None,
            "frames": self._frames,
            "dropped_frames": self._dropped,
            "losses": self._losses,
        }

    def _work(self) -> None:
        pause = FIRST_RETRY
        while not self._stopping.is_set():
            self._watchdog.beat(self)
            opened = time.monotonic()
            try:
                with self._open() as source:
                    try:
                        self._watch(source)
                    except Exception as error:
                        self._lose(error)  # before the source is closed, which can take a while
            except Exception as error:  # no fault may end the thread
                self._lose(error)
            if not self.live:
                break
            pause = FIRST_RETRY if time.monotonic() - opened > 60 else min(LONGEST_RETRY, 1.5 * pause)
            self._stopping.wait(pause)
        self._watchdog.release(self)
        self._on_end()

    def _open(self) -> Source:
        options = {key: getattr(self.settings, key) for key in ("width", "height", "fps", "rotation", "exposure", "ev")}
        return open_source(self.settings.source, stall_seconds=self.settings.timeout, **options)

    def _watch(self, source: Source) -> None:
        period = 1 / self.settings.fps if self.settings.fps else 0.0
        due, first, scanned, dropped = -math.inf, 0.0, 0, self._dropped
        while not self._stopping.is_set():
            self._watchdog.beat(self)
            if not self.live and not self._hub.catch_up(POLL_SECONDS):
                continue
            if (frame := source.read(POLL_SECONDS)) is None or (period and frame.seconds < due):
                continue
            due = max(due + period, frame.seconds + period / 2)
            first, scanned = first if scanned else frame.seconds, scanned + 1
            self._dropped = dropped + source.dropped
            self._scan(frame, settled=scanned >= SETTLE_FRAMES and frame.seconds - first >= SETTLE_SECONDS)

    def _scan(self, frame: Frame, settled: bool) -> None:
        started = time.monotonic()
        detections = self._watcher.update(frame.image, frame.seconds)
        with self._lock:
            if self._stopping.is_set():
                return
            self._frame, self._settled = frame, settled
            if self.state != "up":
                self._come_up()
            self._visits.update(self._watcher.tracks, frame.seconds)
            if self._namer:
                self._forget_left()
                detections = self._namer.update(frame.image, detections)
                self._visits.identify(detections)
            self.view = View(frame.image, detections, self._watcher.regions, self._zones)
            self._show()
        self._frames += 1
        self._timings.append((started, time.monotonic() - started))

    def _forget_left(self) -> None:
        if self._namer:
            for track in self._watcher.left:
                self._namer.forget(track.id)

    def _come_up(self) -> None:
        if self.state == "lost":
            self._report("camera_back")
        if self.live:
            fault_log.info("camera %s: watching", self.name)
        self.state, self.error = "up", ""

    def _lose(self, error: Exception) -> None:
        with self._lock:
            if self._stopping.is_set() or self.state in ("ended", "failed"):
                return
            if isinstance(error, EndOfSource) and not self.live:
                self._go_dark("end")
                self.state = "ended"
                return
            cause = describe(error) if isinstance(error, SparsecadeError | OSError) else repr(error)
            self._go_dark("camera_lost")
            if self.live and cause != self.error:
                fault_log.warning("camera %s: lost, and trying again: %s", self.name, cause)
            if self.live and self.state != "lost":
                self._losses += 1
                self._report("camera_lost", reason=cause)
            self.error, self.state = cause, "lost" if self.live else "failed"
            self._watcher.finish()
            self._forget_left()

    def _go_dark(self, reason: str) -> None:
        self._settled, self.view = False, None
        self._timings.clear()
        self._show()  # unavailable before the count falls, so that a dead camera never reads as "nobody"
        self._visits.end_all(reason)
        self._frame = None

    def _show(self, always: bool = False) -> None:
        visits = self._visits
        seen = Presence(
            online=self._settled, count=len(visits), zones=visits.zone_counts(), last_person=visits.last_person
        )
        if seen != self.presence or always:
            self.presence = seen
            self._hub.show(self.name, seen)

    def _report(self, kind: Kind, **fields: Any) -> None:
        frame = self._frame
        if frame and not self.live:
            fields |= {"frame": frame.index, "seconds": round(frame.seconds, 3)}
        event = Event(event=kind, device=self.device, camera=self.name, model=self.model, **fields)
        self._hub.publish(event, frame.image if frame and kind == "enter" else None)


def _check_recording(source: str) -> None:
    if not os.path.exists(source):  # noqa: PTH110 (Path raises on a long, mistyped URL)
        raise InputError(f"{public_name(source)}: no such file. A camera is `pi`, /dev/videoN or a URL")
    if Path(source).is_dir() or is_image(Path(source)):
        raise InputError(f"{source}: not a video. For photos and folders, use `sparsecade detect`")
