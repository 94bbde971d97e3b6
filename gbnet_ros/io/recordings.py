"""Bags, cloud files and folders of them, as one kind of stream."""

import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

from gbnet_ros.cloud import Cloud
from gbnet_ros.errors import InputError
from gbnet_ros.io import bags, files, pointcloud2
from gbnet_ros.io.salvage import Record
from gbnet_ros.io.types import CLOUD, TF

_DEFAULT_RATE_HZ = 10  # Files have no stamps, and most LiDARs turn at this rate.
LIVOX_ADVICE = "has Livox CustomMsg: set `xfer_format: 0` in the Livox driver to get PointCloud2"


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
    topic: str
    count: int
    is_sequence: bool  # or else its frames are unrelated
    warnings: tuple[str, ...]

    def events(self, offset_s: float = 0.0) -> Iterator[Frame | TransformEvent]:
        """Yield in order of time, from an offset. Static transforms come first, whatever theirs."""


def open_recordings(
    paths: Sequence[Path], topic: str | None = None, rate_hz: float | None = None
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
class _BagFrame:
    source: str
    record: Record

    @property
    def time_ns(self) -> int:
        return self.record.time_ns

    def cloud(self) -> Cloud:
        started = time.perf_counter()
        return replace(pointcloud2.decode(self.message(), started), arrival_ns=self.time_ns)

    def message(self) -> Any:
        return bags.content(self.record)


class Bag:
    is_sequence = True

    def __init__(self, reader: bags.BagReader, topic: str | None) -> None:
        self.reader, self.warnings = reader, reader.warnings
        self.topic = self._choose(topic)
        self.count = reader.counts[self.topic]
        if not self.count:
            raise InputError(
                f"{reader.path} has no message on {self.topic}: record it again, or pass --topic"
            )

    def events(self, offset_s: float = 0.0) -> Iterator[Frame | TransformEvent]:
        reader, number = self.reader, 0
        start = reader.start_ns + round(offset_s * 1e9)
        static = {name for name in reader.topics(TF) if name.endswith("tf_static")}
        for record in reader.messages(static):
            yield TransformEvent(start, bags.content(record), static=True)
        for record in reader.messages({self.topic, *reader.topics(TF)} - static, start):
            if record.kind == TF:
                yield TransformEvent(record.time_ns, bags.content(record), static=False)
            else:
                yield _BagFrame(f"{reader.path.absolute().name}#{number}", record)
                number += 1

    def _choose(self, topic: str | None) -> str:
        path, kinds, clouds = self.reader.path, self.reader.kinds, self.reader.topics(CLOUD)
        matches = [name for name in clouds if topic is None or name.strip("/") == topic.strip("/")]
        matches = sensor_topics(matches) or matches
        if len(matches) == 1:
            return matches[0]
        if clouds:
            problem = f"no PointCloud2 on {topic}" if topic else "several cloud topics"
            raise InputError(f"{problem}; {path} has {', '.join(clouds)}: pass one as --topic")
        if any(kind.endswith("/CustomMsg") for kind in kinds.values()):
            raise InputError(f"{path} {LIVOX_ADVICE}")
        raise InputError(
            f"{path} has no PointCloud2 topic, only {', '.join(sorted(kinds)) or 'none'}: "
            + "; ".join(["record one", *self.warnings])
        )


def sensor_topics(clouds: list[str]) -> list[str]:
    """Leave out the clouds that hold labels: the node's own, and the truth's."""
    return [name for name in clouds if not name.endswith("/labeled_points")]
