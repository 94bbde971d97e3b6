"""Bags, cloud files and folders of them, as one kind of stream."""

import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

from rosbags.highlevel import AnyReader

from gbnet_ros.cloud import Cloud
from gbnet_ros.errors import GbnetError, InputError
from gbnet_ros.io import files, pointcloud2
from gbnet_ros.io.types import CLOUD, STORE, TF

_BAG_SUFFIXES = (".mcap", ".db3", ".bag")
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
        if (path / "metadata.yaml").is_file() or (path.is_file() and path.suffix in _BAG_SUFFIXES):
            recordings.append(Bag(path, topic))
            continue
        listed = (
            [p for p in path.iterdir() if not p.name.startswith(".")] if path.is_dir() else [path]
        )
        found = [p for p in listed if p.suffix.lower() in files.SUFFIXES and not p.is_dir()]
        if not found:
            raise InputError(
                f"{path} is not a bag and holds no cloud: name a bag's folder, a "
                f"{', '.join(_BAG_SUFFIXES + files.SUFFIXES)} file, or a folder of cloud files"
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
        return replace(
            cloud, stamp_ns=self.time_ns, decode_ms=(time.perf_counter() - started) * 1e3
        )

    def message(self) -> Any:
        return pointcloud2.encode(self.cloud())


class CloudFiles:
    topic = "/points"

    def __init__(self, paths: list[Path], rate_hz: float | None) -> None:
        # Numbers in names count as numbers, so that scan_2 comes before scan_10.
        self._paths = sorted(
            paths, key=lambda p: re.sub(r"\d+", lambda n: n[0].zfill(24), str(p.absolute()))
        )
        self._period_ns = round(1e9 / (rate_hz or 10))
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
    time_ns: int
    raw: bytes
    deserialise: Any

    def cloud(self) -> Cloud:
        started = time.perf_counter()
        try:
            return pointcloud2.decode(self.message(), started)
        except InputError as error:
            raise InputError(f"{self.source}: {error}") from error

    def message(self) -> Any:
        try:
            return self.deserialise(self.raw, CLOUD)
        except Exception as error:  # rosbags passes on whatever its generated code raises.
            raise InputError("a PointCloud2 message is damaged: record the bag again") from error


class Bag:
    is_sequence = True

    def __init__(self, path: Path, topic: str | None) -> None:
        self._path = path
        with self._open() as reader:
            kinds = {connection.topic: connection.msgtype for connection in reader.connections}
            self.topic = self._choose(kinds, topic)
            self.count = sum(c.msgcount for c in reader.connections if c.topic == self.topic)
        if not self.count:
            raise InputError(
                f"{path} has no message on {self.topic}: record it again, or pass --topic"
            )

    def events(self, offset_s: float = 0.0) -> Iterator[Frame | TransformEvent]:
        with self._open() as reader:
            start = reader.start_time + round(offset_s * 1e9)
            unpack = (
                reader.typestore.deserialize_cdr
                if reader.is2
                else reader.typestore.deserialize_ros1
            )
            transforms = [c for c in reader.connections if c.msgtype == TF]
            if static := [c for c in transforms if c.topic.endswith("tf_static")]:
                for _, _, raw in reader.messages(static):
                    yield TransformEvent(start, unpack(raw, TF), static=True)
            wanted = [c for c in transforms if c not in static]
            wanted += [c for c in reader.connections if c.topic == self.topic]
            number = 0
            for connection, time_ns, raw in reader.messages(wanted, start=start):
                if connection.msgtype == TF:
                    yield TransformEvent(time_ns, unpack(raw, TF), static=False)
                else:
                    yield _BagFrame(f"{self._path.absolute().name}#{number}", time_ns, raw, unpack)
                    number += 1

    @contextmanager
    def _open(self) -> Iterator[AnyReader]:
        try:
            with AnyReader([self._path], default_typestore=STORE) as reader:
                yield reader
        except GbnetError:
            raise
        except Exception as error:  # rosbags passes on its storage libraries' errors.
            reason = " ".join(str(error).split())[:160].rstrip(".")
            raise InputError(
                f"cannot read the bag {self._path} ({reason}): copy, reindex or convert it"
            ) from error

    def _choose(self, kinds: dict[str, str], topic: str | None) -> str:
        clouds = sorted(name for name, kind in kinds.items() if kind == CLOUD)
        matches = [name for name in clouds if topic is None or name.strip("/") == topic.strip("/")]
        if len(matches) == 1:
            return matches[0]
        if clouds:
            problem = f"no PointCloud2 on {topic}" if topic else "several cloud topics"
            raise InputError(
                f"{problem}; {self._path} has {', '.join(clouds)}: pass one as --topic"
            )
        if any(kind.endswith("/CustomMsg") for kind in kinds.values()):
            raise InputError(f"{self._path} {LIVOX_ADVICE}")
        raise InputError(
            f"{self._path} has no PointCloud2 topic, only {', '.join(sorted(kinds)) or 'none'}: "
            "record one"
        )
