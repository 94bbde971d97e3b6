"""Bags, cloud files and folders of them, as one kind of stream."""

import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

from gbnet_ros.cloud import Cloud
from gbnet_ros.errors import InputError
from gbnet_ros.io import bags, files, pointcloud2, sensor_messages
from gbnet_ros.io.bag_topics import choose_topics
from gbnet_ros.io.depth_images import CAMERA_INFO, IMAGE, info_topics
from gbnet_ros.io.salvage import Record
from gbnet_ros.io.sensor_messages import Cameras, split_topics
from gbnet_ros.io.types import TF

_DEFAULT_RATE_HZ = 10  # Files have no stamps, and most LiDARs turn at this rate.


@dataclass(frozen=True)
class TransformEvent:
    time_ns: int
    message: Any
    static: bool


class Frame(Protocol):
    """One cloud, not yet decoded."""

    @property
    def source(self) -> str: ...
    @property
    def time_ns(self) -> int: ...
    def cloud(self) -> Cloud: ...
    def message(self) -> Any: ...


class Recording(Protocol):
    topic: str  # the first, if there are several
    count: int  # of the messages on that topic
    is_sequence: bool  # or else its frames are unrelated
    warnings: tuple[str, ...]

    def events(self, offset_s: float = 0.0) -> Iterator[Frame | TransformEvent]:
        """Yield in order of time, from an offset. Static transforms come first, whatever theirs."""


def open_recordings(
    paths: Sequence[Path], topic: str | Sequence[str] | None = None, rate_hz: float | None = None
) -> list[Recording]:
    """Check every input before any is read. All cloud files together make one recording."""
    recordings: list[Recording] = []
    clouds: list[Path] = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist: name a bag, a cloud file or a folder of them")
        if bags.is_bag(path):
            recordings.append(Bag(bags.BagReader(path), topic))
            continue
        found = (
            files.clouds_in(path)
            if path.is_dir()
            else [path] * (path.suffix.lower() in files.SUFFIXES)
        )
        if not found:
            raise InputError(
                f"{path} is not a bag and holds no cloud: name a bag's folder, a "
                f"{', '.join(bags.SUFFIXES + files.SUFFIXES)} file, or a folder of cloud files"
            )
        clouds += found
    return [*recordings, CloudFiles(clouds, rate_hz)] if clouds else recordings


@dataclass(frozen=True)
class _FileFrame:
    path: Path
    source: str
    time_ns: int

    def cloud(self) -> Cloud:
        started = time.perf_counter()
        cloud = files.read_cloud(self.path)
        decode_ms = (time.perf_counter() - started) * 1e3
        return replace(cloud, stamp_ns=self.time_ns, arrival_ns=self.time_ns, decode_ms=decode_ms)

    def message(self) -> Any:
        return pointcloud2.encode(self.cloud())


class CloudFiles:
    topic = "/points"
    warnings: tuple[str, ...] = ()

    def __init__(self, paths: list[Path], rate_hz: float | None) -> None:
        self._paths = sorted(paths, key=bags.natural)
        self._period_ns = round(1e9 / (rate_hz or _DEFAULT_RATE_HZ))
        self.count, self.is_sequence = len(paths), rate_hz is not None

    def events(self, offset_s: float = 0.0) -> Iterator[Frame]:
        root = os.path.commonpath([path.absolute().parent for path in self._paths])
        for number, path in enumerate(self._paths):
            if number * self._period_ns >= offset_s * 1e9:
                yield _FileFrame(
                    path, str(path.absolute().relative_to(root)), number * self._period_ns
                )


@dataclass(frozen=True)
class BagFrame:
    source: str
    record: Record
    cameras: Cameras
    numbers: tuple[int, ...]  # of its messages on the bag's first topic, counted from 0

    @property
    def time_ns(self) -> int:
        return self.record.time_ns

    def cloud(self) -> Cloud:
        return sensor_messages.to_cloud(self.record, self.cameras)

    def message(self) -> Any:
        return sensor_messages.to_pointcloud2(self.record, self.cameras)


class Bag:
    is_sequence = True

    def __init__(self, reader: bags.BagReader, topics: str | Sequence[str] | None) -> None:
        self.reader = reader
        self.topics, warnings = choose_topics(reader, split_topics(topics))
        self.topic, self.warnings = self.topics[0], reader.warnings + warnings
        self.count = reader.counts[self.topic]
        self._info_topics = {
            name
            for topic in self.topics
            if reader.kinds[topic] == IMAGE
            for name in info_topics(topic, reader.topics(CAMERA_INFO))
        }

    def events(self, offset_s: float = 0.0) -> Iterator[Frame | TransformEvent]:
        reader, counts = self.reader, dict.fromkeys(self.topics, 0)
        start = reader.start_ns + round(offset_s * 1e9)
        static = {name for name in reader.topics(TF) if name.endswith("tf_static")}
        for record in reader.messages(static):
            yield TransformEvent(start, bags.content(record), static=True)
        # A calibration may be recorded just after its first image, or only once.
        cameras = Cameras(filter(None, map(reader.first, self._info_topics)))
        wanted = {*self.topics, *self._info_topics, *reader.topics(TF)} - static
        for record in reader.messages(wanted, start):
            if record.kind == TF:
                yield TransformEvent(record.time_ns, bags.content(record), static=False)
            elif record.kind == CAMERA_INFO:
                cameras = cameras.updated(record)
            else:
                number, is_first = counts[record.topic], record.topic == self.topic
                source = f"{reader.path.absolute().name}{'' if is_first else record.topic}#{number}"
                yield BagFrame(source, record, cameras, (number,) * is_first)
                counts[record.topic] += 1


def topics_of(recording: Recording) -> Sequence[str]:
    return recording.topics if isinstance(recording, Bag) else [recording.topic]


def topic_of(frame: Frame, recording: Recording) -> str:
    return frame.record.topic if isinstance(frame, BagFrame) else recording.topic
