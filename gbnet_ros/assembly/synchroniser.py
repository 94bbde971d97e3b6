"""Groups the scans of several sensors by their stamps, as message_filters' ApproximateTime does.

It reads no clock. A sensor is late when the others' scans have gone on without it, so a bag gives
the same groups offline and at any speed of replay.
"""

import statistics
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from gbnet_ros.assembly.scans import MISSING, Group, Scan, sensor_name, step_ns

_USUAL_PERIOD_NS = 10**8  # a LiDAR's 10 Hz, until a sensor's own is measured
_MAX_PERIOD_NS = 10**9
_PERIOD_STEPS = 5  # The median of these passes over two lost scans.
_PATIENCE_PERIODS = 1.8  # One scan may be late or lost; two in a row mean that the sensor is.
_MAX_WAITING = 64  # scans of one sensor, whatever their stamps
#: Drivers stamp a sweep's start or its end, and take their time: stamps may differ by this too.
_LATENCY_NS = 15 * 10**7
_WORTHWHILE_PERIODS = 0.1  # A frame waits for a scan that brings its stamps this much closer.


class _Timed(NamedTuple):
    scan: Scan
    own_ns: int  # its stamp, carried on by its arrival if stamps stand still


class _Stream:
    """One sensor's scans that wait for the others'."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.waiting: deque[_Timed] = deque(maxlen=_MAX_WAITING)
        self.is_missing = False
        self.offset_ns = 0  # from its clock to the frames'
        self._last: _Timed | None = None
        self._steps_ns: deque[int] = deque(maxlen=_PERIOD_STEPS)

    @property
    def period_ns(self) -> int:
        return min(statistics.median_low(self._steps_ns or [_USUAL_PERIOD_NS]), _MAX_PERIOD_NS)

    @property
    def patience_ns(self) -> float:
        return _PATIENCE_PERIODS * max(self.period_ns, _USUAL_PERIOD_NS)

    def has_gone_back(self, scan: Scan) -> bool:
        return self._last is not None and scan.last.stamp_ns < self._last.scan.last.stamp_ns

    def start_again(self) -> None:
        self.waiting.clear()
        self._last = None

    def push(self, scan: Scan) -> None:
        cloud, last = scan.last, self._last
        own_ns = cloud.stamp_ns or cloud.arrival_ns
        if last and (step := step_ns(last.scan.last, cloud)) > 0:
            self._steps_ns.append(step)
            if cloud.stamp_ns == last.scan.last.stamp_ns:
                own_ns = last.own_ns + step
        self._last, self.is_missing = _Timed(scan, own_ns), False
        self.waiting.append(self._last)

    def time_ns(self, place: int) -> int:
        """Return a waiting scan's time on the frames' clock, or the time that the next is due."""
        if place == len(self.waiting):
            return self.time_ns(-1) + self.period_ns
        return self.waiting[place].own_ns + self.offset_ns


class Synchroniser:
    """A sensor is a topic and a frame id. Their order is that of `topics`, then alphabetical."""

    def __init__(self, topics: Sequence[str]) -> None:
        self._topics = list(topics)
        self._unheard = {topic: _Stream(topic) for topic in topics}
        self._streams: dict[tuple[int, str], _Stream] = {}
        self._timekeeper: _Stream | None = None  # whose clock the frames follow
        self._stamp_ns = -1

    def add(self, scan: Scan) -> list[Group]:
        """Return the groups that this scan completes. A lone sensor's scan is one at once."""
        topic, frame_id = scan.parts[-1].topic, scan.last.frame_id
        key = (self._topics.index(topic), frame_id)
        if key not in self._streams:
            self._unheard.pop(topic, None)
            self._streams[key] = _Stream(sensor_name(topic, frame_id))
            self._streams, self._timekeeper = dict(sorted(self._streams.items())), None
        if self._streams[key].has_gone_back(scan):  # A bag has looped.
            self._stamp_ns = -1
            for stream in self._streams.values():
                stream.start_again()
        self._streams[key].push(scan)
        return list(self._groups(ended=False))

    def forget(self, topic: str, frame_id: str) -> None:
        self._streams.pop((self._topics.index(topic), frame_id), None)

    def flush(self) -> list[Group]:
        """Return what still waits at the end of a recording."""
        return list(self._groups(ended=True))

    def _groups(self, *, ended: bool) -> Iterator[Group]:
        streams = [*self._streams.values(), *self._unheard.values()]
        while present := [stream for stream in streams if stream.waiting]:
            for stream in streams:
                if not stream.waiting and not stream.is_missing:
                    if not ended and _waited_ns(present) <= stream.patience_ns:
                        return
                    stream.is_missing = True
            if self._timekeeper is None or not self._timekeeper.waiting:
                self._timekeeper = present[0]
            _set_clocks(present, self._timekeeper)
            awaited = _drop_outdated(present)
            if awaited and not ended and _waited_ns(present) <= awaited.patience_ns:
                return
            yield self._group(present, self._timekeeper, [s for s in streams if s.is_missing])

    def _group(self, present: list[_Stream], timekeeper: _Stream, missing: list[_Stream]) -> Group:
        warnings = [
            f"{MISSING}: no clouds from {stream.name}, so its view is not covered; check its driver"
            for stream in missing
        ]
        kept_ns, scans = timekeeper.waiting[0].scan.last.stamp_ns, []
        for stream in present:
            time_ns, scan = stream.time_ns(0), stream.waiting.popleft().scan
            is_skewed = abs(scan.last.stamp_ns - kept_ns) > _tolerance_ns(stream, timekeeper)
            if is_skewed:
                warnings.append(
                    f"skewed stamps: those of {stream.name} do not match those of "
                    f"{timekeeper.name}, so their clouds are paired as they arrive; give the "
                    "sensors one clock"
                )
            if is_skewed or stream.offset_ns:
                scan = replace(scan, shift_ns=time_ns - scan.last.stamp_ns)
            scans.append(scan)
        # When a sensor comes back, its stamp must not take the tracks back in time.
        stamps_ns = [scan.stamp_ns for scan in scans]
        self._stamp_ns = stamps_ns[0] if stamps_ns[0] > self._stamp_ns else max(stamps_ns)
        frame_ids = tuple(frame_id for _, frame_id in self._streams)
        return Group(tuple(scans), self._stamp_ns, frame_ids, tuple(warnings))


def _waited_ns(present: list[_Stream]) -> float:
    if any(len(stream.waiting) == _MAX_WAITING for stream in present):
        return float("inf")
    return max(stream.time_ns(-1) - stream.time_ns(0) for stream in present)


def _tolerance_ns(one: _Stream, other: _Stream) -> int:
    return _LATENCY_NS + max(one.period_ns, other.period_ns) // 2


def _set_clocks(present: list[_Stream], timekeeper: _Stream) -> None:
    """Give an offset to each sensor whose waiting scans are all far from the timekeeper's."""

    def is_near(stream: _Stream, offset_ns: int) -> bool:
        ours, theirs = stream.waiting, timekeeper.waiting
        ahead_ns = ours[0].own_ns + offset_ns - theirs[-1].own_ns
        behind_ns = theirs[0].own_ns - ours[-1].own_ns - offset_ns
        return max(ahead_ns, behind_ns) <= _tolerance_ns(stream, timekeeper)

    if len(present) > 1 and all(is_near(stream, 0) for stream in present):
        timekeeper.offset_ns = 0
    for stream in present:
        if is_near(stream, 0):
            stream.offset_ns = timekeeper.offset_ns
        elif not is_near(stream, stream.offset_ns - timekeeper.offset_ns):
            stream.offset_ns = timekeeper.time_ns(-1) - stream.waiting[-1].own_ns


def _drop_outdated(present: list[_Stream]) -> _Stream | None:
    """Drop the oldest scans while their successors make a closer group.

    Return a sensor whose next scan would, but has not come yet.
    """
    while True:
        order = sorted(present, key=lambda stream: stream.time_ns(0))
        span_ns = order[-1].time_ns(0) - order[0].time_ns(0)
        for count in range(1, len(order)):
            times_ns = [stream.time_ns(int(n < count)) for n, stream in enumerate(order)]
            gain_ns = span_ns - (max(times_ns) - min(times_ns))
            if gain_ns > _WORTHWHILE_PERIODS * order[0].period_ns:
                break
        else:
            return None
        for stream in order[:count]:
            if len(stream.waiting) == 1:
                return stream
        for stream in order[:count]:
            stream.waiting.popleft()
