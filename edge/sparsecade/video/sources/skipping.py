"""Frame skipping: under a limit on the rate, the packets that no wanted frame depends on are never decoded.

A frame is predicted from those before it, back to a key frame. So once the next wanted frame lies at or past the next
key frame, as the last two foretell it, packets are held back. That key frame makes them needless; if it is late,
they are decoded after all.
"""

import heapq

import av
from av.video.frame import PictureType

from sparsecade.video.sources.timing import FrameClock, RateLimit

MAX_HELD_BYTES = 32_000_000
_KEY_FRAME_WAIT = 0.25  # of the period, by which a frame may be put off so that a key frame serves instead


class PacketSkipper:
    """Stands between the demuxer and the decoder. `tick` is the unit of the packets' time stamps, in seconds."""

    def __init__(self, limit: RateLimit, clock: FrameClock, tick: float) -> None:
        self._limit, self._clock, self._tick = limit, clock, tick
        self._held: list[av.Packet] = []
        self._held_bytes = 0
        self._unshown: list[int] = []  # a heap of time stamps, to count the frames that are skipped
        self._before_jump = 0  # unshown frames from before the stamps started again
        self._key_pts: list[int] = []  # of the last two key frames
        self._since_key = self._group_length = 0  # in packets
        self._keys_stand_alone = False  # with intra refresh they do not

    def add(self, packet: av.Packet) -> bool:
        """Hold the packet. True if it is a key frame that made earlier ones needless: the decoder must restart."""
        dropped = False
        if packet.pts is not None:
            if packet.is_keyframe:
                dropped = bool(self.release())
                self._start_group(packet.pts)
            self._since_key += 1
            if not packet.is_discard:
                heapq.heappush(self._unshown, packet.pts)
        self._held.append(packet)
        self._held_bytes += packet.size
        return dropped

    def release(self) -> list[av.Packet]:
        """The held packets, in order."""
        held, self._held, self._held_bytes = self._held, [], 0
        return held

    def key_frame_will_serve(self) -> bool:
        """Whether to go on holding the packets."""
        pts = self._held[-1].pts
        if pts is None or len(self._key_pts) < 2 or not self._keys_stand_alone or self._held_bytes > MAX_HELD_BYTES:
            return False
        if (seconds := self._seconds(pts)) is None:
            return False
        interval, period, due = self._key_interval(), self._limit.period, self._limit.due
        next_key = seconds - (pts - self._key_pts[-1]) * self._tick + interval
        last_before_it = max(seconds, next_key - interval / self._group_length)
        may_wait = interval > period / 2 and max(seconds, next_key) <= due + _KEY_FRAME_WAIT * period
        return last_before_it < due or may_wait

    def is_wanted(self, packet: av.Packet) -> bool:
        """Whether the packet's own frame may be the next that the limit takes."""
        seconds = self._seconds(packet.pts)
        return seconds is None or seconds >= self._limit.due

    def note(self, picture: av.VideoFrame, seconds: float, taken: bool) -> int:
        """Learn from a decoded picture. Returns the frames that have passed since the last, with this one."""
        if picture.pts in self._key_pts:
            self._keys_stand_alone = picture.pict_type == PictureType.I
            if taken and len(self._key_pts) == 2 and self._key_interval() > 0.9 * self._limit.period:
                self._limit.restart(seconds)  # so that later frames fall due on key frames too
        passed, self._before_jump = self._before_jump, 0
        while picture.pts is not None and self._unshown and self._unshown[0] <= picture.pts:
            heapq.heappop(self._unshown)
            passed += 1
        return max(passed, 1)

    def unshown(self) -> int:
        """The frames since the last decoded picture."""
        return self._before_jump + len(self._unshown)

    def _start_group(self, pts: int) -> None:
        if self._key_pts and pts <= self._key_pts[-1]:
            self._before_jump, self._key_pts, self._unshown = self.unshown(), [], []
        self._key_pts = [*self._key_pts[-1:], pts]
        self._group_length, self._since_key = self._since_key, 0

    def _key_interval(self) -> float:
        return (self._key_pts[1] - self._key_pts[0]) * self._tick

    def _seconds(self, pts: int | None) -> float | None:
        """None where the stamp cannot be trusted to tell that a frame is early."""
        if pts is None or not self._key_pts or pts < self._key_pts[-1]:
            return None
        seconds = self._clock.at(pts * self._tick)
        return seconds if seconds is not None and seconds > self._limit.due - 2 * self._limit.period else None
