"""A bag's topics of boxes and of point labels, read in step with a series of frames."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gbnet_ros.datasets.truth import Answer, Coverage, Objects, PointLabels, Truth
from gbnet_ros.errors import InputError
from gbnet_ros.evaluation import messages
from gbnet_ros.evaluation.alignment import Times, moved, pair_frames
from gbnet_ros.geometry.transforms import Transforms, stamp_ns
from gbnet_ros.io import bags, pointcloud2
from gbnet_ros.io.bags import BagReader
from gbnet_ros.io.salvage import Record
from gbnet_ros.io.sensor_messages import sensor_topics
from gbnet_ros.io.types import CLOUD, DETECTIONS, LABEL_INFO, STRING, TF

# A median beyond this means that the sensor's stamps count from another epoch than the recorder's.
_MAX_LATENCY_MS = 10_000
_TF_AHEAD_NS = 10**9  # Read so far past a stamp that every transform can be interpolated.
_TRUTH_WORDS = {"truth", "groundtruth", "gt", "annotations", "labels"}


def is_truth(topic: str) -> bool:
    return bool(_TRUTH_WORDS & set(topic.lower().replace("/", "_").split("_")))


def one_topic(bag: BagReader, candidates: list[str], given: str | None, option: str) -> str | None:
    """Return the topic of boxes that was asked for, or else the only candidate, if there is one."""
    boxes = [name for name in bag.topics(DETECTIONS) if bag.counts[name]]
    chosen = [
        name
        for name in boxes
        if (name.strip("/") == given.strip("/") if given else name in candidates)
    ]
    if len(chosen) > 1 or (given and not chosen):
        raise InputError(
            f"{bag.path} has Detection3DArray on {', '.join(boxes) or 'no topic'}: pass one as "
            f"{option}"
        )
    return chosen[0] if chosen else None


def times_of(bag: BagReader, topic: str) -> Times:
    rows = [(bags.header_stamp_ns(record), record.time_ns) for record in bag.messages([topic])]
    return Times(topic, *np.array(rows, np.int64).reshape(-1, 2).T)


class _Cursor:
    """Reads one topic forwards, to the message with a given number."""

    def __init__(self, bag: BagReader, topic: str) -> None:
        self._records: Iterator[tuple[int, Record]] = enumerate(bag.messages([topic]))

    def at(self, number: int) -> Any:
        found = next((r for n, r in self._records if n == number), None) if number >= 0 else None
        return found and bags.content(found)


class Follower:
    """Gives, for each frame in turn, the message of a topic that belongs to it."""

    def __init__(self, bag: BagReader, topic: str, frames: Times) -> None:
        self.topic, self._cursor, self.times = topic, _Cursor(bag, topic), times_of(bag, topic)
        self.bag = bag
        self.numbers, self.note = pair_frames(frames, self.times)

    def at(self, frame: int) -> Any:
        return self._cursor.at(self.numbers[frame])


class LabelFollower:
    """Follows `PREFIX/labeled_points`, whose names are on `PREFIX/label_info`."""

    def __init__(self, bag: BagReader, prefix: str, frames: Times) -> None:
        self.follower: Follower | None = None
        topic, legend = prefix + messages.LABELS, prefix + messages.LEGEND
        if has_labels(bag, prefix):
            if bag.kinds.get(legend) != LABEL_INFO or not bag.counts[legend]:
                raise InputError(f"{bag.path} has {topic} but not its names: record {legend} too")
            self.follower = Follower(bag, topic, frames)
            self._names = messages.read_legend(_Cursor(bag, legend).at(0))

    def at(self, frame: int) -> tuple[PointLabels | None, Any]:
        """Return the labels, and their message."""
        if self.follower and (message := self.follower.at(frame)):
            return messages.read_labels(message, self._names, self.follower.topic), message
        return None, None


def has_labels(bag: BagReader, prefix: str) -> bool:
    topic = prefix + messages.LABELS
    return bag.kinds.get(topic) == CLOUD and bag.counts[topic] > 0


class RecordedTruth:
    """The truth of a bag: boxes on `topic`, or else point labels alone. It is read forwards."""

    def __init__(self, bag: BagReader, topic: str | None) -> None:
        self._bag, self._topic = bag, topic or messages.TRUTH
        self.times = times_of(bag, topic or self._topic + messages.LABELS)
        self._boxes = _Cursor(bag, topic) if topic else None
        self._labels = LabelFollower(bag, self._topic, self.times)
        self._coverage = (
            _Cursor(bag, self._topic + messages.COVERAGE)
            if preset_of(bag, topic) is not None
            else None
        )
        self._transforms = Transforms()
        self._moving: Iterator[Record] | None = None
        self._known_ns = -1
        self.note = self._labels.follower.note if self._labels.follower else None

    def at(self, number: int, frame_id: str) -> Truth:
        """Return the truth's message `number`, with its boxes in `frame_id`."""
        points = self._labels.at(number)[0]
        if not self._boxes:
            return Truth(Objects.of(()), points)
        message = self._boxes.at(number)
        objects, coverage = messages.read_objects(message, self._topic), Coverage()
        if self._coverage and (text := self._coverage.at(number)):
            coverage = messages.read_coverage(text, self._topic + messages.COVERAGE)
            if coverage.velocities is not None and len(coverage.velocities) != len(objects.names):
                raise InputError(
                    f"{self._topic}{messages.COVERAGE} has {len(coverage.velocities)} velocities "
                    f"for {len(objects.names)} boxes: give one for each, or null"
                )
        own, target = message.header.frame_id.lstrip("/"), frame_id.lstrip("/")
        if own and target and own != target:
            matrix = self._lookup(target, own, stamp_ns(message.header))
            objects, coverage = moved(objects, matrix), coverage.moved(matrix)
        return Truth(objects, points, coverage)

    def _lookup(self, target: str, source: str, at_ns: int) -> np.ndarray:
        if self._moving is None:
            static = {name for name in self._bag.topics(TF) if name.endswith("tf_static")}
            for record in self._bag.messages(static):
                self._transforms.add(bags.content(record), static=True)
            self._moving = self._bag.messages(set(self._bag.topics(TF)) - static)
        while self._known_ns < at_ns + _TF_AHEAD_NS and (later := next(self._moving, None)):
            self._transforms.add(message := bags.content(later), static=False)
            self._known_ns = min((stamp_ns(t.header) for t in message.transforms), default=-1)
        if (matrix := self._transforms.lookup(target, source, at_ns)) is None:
            raise InputError(
                f"{self._topic} is in the frame '{source}' and the answers in '{target}', and "
                f"{self._bag.path} has no transform between them: record /tf and /tf_static too"
            )
        return matrix


class RecordedAnswers:
    """What a node said. The clouds, for pictures and latency, are in its bag or in `source`."""

    def __init__(
        self, bag: BagReader, topic: str, source: BagReader | None, cloud_topic: str | None
    ) -> None:
        self._bag, self._topic, self.times = bag, topic, times_of(bag, topic)
        self._labels = LabelFollower(bag, topic.rpartition("/")[0], self.times)
        self.clouds: Follower | None = None
        self._latencies_ms = (self.times.recorded_ns - self.times.stamps_ns) / 1e6
        if not 0 < np.median(self._latencies_ms) < _MAX_LATENCY_MS:
            self._latencies_ms[:] = np.nan
        for holder in filter(None, (bag, source)):
            names = [t for t in sensor_topics(holder.topics(CLOUD)) if cloud_topic in (None, t)]
            if len(names) == 1 and holder.counts[names[0]] and not self.clouds:
                self.clouds = clouds = Follower(holder, names[0], self.times)
                if holder is bag:  # One recorder's clock timed both.
                    waits_ns = self.times.recorded_ns - clouds.times.recorded_ns[clouds.numbers]
                    self._latencies_ms = np.where(clouds.numbers >= 0, waits_ns / 1e6, np.nan)

    def __iter__(self) -> Iterator[tuple[Answer, str]]:
        """Yield each answer, and its frame's name."""
        for number, record in enumerate(self._bag.messages([self._topic])):
            message, (points, labelled) = bags.content(record), self._labels.at(number)
            cloud, frame_id = (
                labelled or (self.clouds and self.clouds.at(number)),
                message.header.frame_id,
            )
            xyz = (
                pointcloud2.decode(cloud).xyz
                if cloud and cloud.header.frame_id == frame_id
                else None
            )
            ms = float(self._latencies_ms[number])
            timing = {"latency": ms} if ms > 0 else {}
            objects = messages.read_objects(message, self._topic)
            yield Answer(f"{self._topic}#{number}", objects, timing, points, xyz), frame_id


def preset_of(bag: BagReader, topic: str | None) -> str | None:
    """Return the preset that the truth's coverage names, or None if it has no coverage."""
    beside = (topic or messages.TRUTH) + messages.COVERAGE
    if bag.kinds.get(beside) != STRING or not bag.counts[beside]:
        return None
    return messages.read_coverage(_Cursor(bag, beside).at(0), beside).preset
