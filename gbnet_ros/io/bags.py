"""Any bag as topics and messages: by its index if it has one, and otherwise from the front."""

import re
import struct
from collections import Counter
from collections.abc import Collection, Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from rosbags import rosbag1, rosbag2

from gbnet_ros.errors import InputError
from gbnet_ros.io import salvage
from gbnet_ros.io.salvage import Record
from gbnet_ros.io.types import deserialise

SUFFIXES = (".mcap", ".db3", ".bag")
_FILE = re.compile(r"[^.].*\.(mcap|db3|bag)(\.zstd|\.active)?", re.IGNORECASE)


def natural(path: Path) -> str:
    """A sort key in which numbers count as numbers, so that scan_2 comes before scan_10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(24), str(path.absolute()))


def is_bag(path: Path) -> bool:
    return (path / "metadata.yaml").is_file() or bool(_files(path))


def content(record: Record) -> Any:
    return deserialise(record.raw, record.kind, ros1=record.is_ros1)


def header_stamp_ns(record: Record) -> int:
    """Read a stamped message's time alone. Four bytes precede it in ROS 1 and in ROS 2."""
    order = ">" if not record.is_ros1 and record.raw[:2] == b"\0\0" else "<"
    seconds, nanoseconds = struct.unpack_from(f"{order}iI", record.raw.ljust(12, b"\0"), 4)
    return int(seconds * 10**9 + nanoseconds)


class BagReader:
    """Messages are decoded by our own definitions, never by those that a bag carries."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.kinds: dict[str, str] = {}
        self.counts: Counter[str] = Counter()
        self.warnings: tuple[str, ...] = ()
        try:
            with self._index() as reader:
                for connection in reader.connections:
                    self.kinds[connection.topic] = connection.msgtype
                    self.counts[connection.topic] += connection.msgcount
                self.start_ns, self._is_indexed = int(reader.start_time), True
        except Exception as error:  # rosbags passes on its storage libraries' errors.
            self._is_indexed = False
            self._list_by_scanning(error)

    def topics(self, kind: str) -> list[str]:
        return sorted(name for name, own in self.kinds.items() if own == kind)

    def messages(self, topics: Collection[str], start_ns: int = 0) -> Generator[Record, None, None]:
        if not topics:
            return
        if not self._is_indexed:
            yield from (r for r in self._scan([]) if r.topic in topics and r.time_ns >= start_ns)
            return
        try:
            with self._index() as reader:
                is_ros1 = isinstance(reader, rosbag1.Reader)
                wanted = [c for c in reader.connections if c.topic in topics]
                for c, time_ns, raw in reader.messages(wanted, start=start_ns) if wanted else ():
                    yield salvage.inflated(Record(c.topic, c.msgtype, time_ns, raw, is_ros1))
        except Exception as error:
            raise self._refusal(error) from error

    def first(self, topic: str) -> Record | None:
        with closing(self.messages([topic])) as records:
            return next(records, None)

    def _index(self) -> Any:
        return (rosbag1 if self.path.suffix == ".bag" and self.path.is_file() else rosbag2).Reader(
            self.path
        )

    def _list_by_scanning(self, first_error: Exception) -> None:
        cut: list[Path] = []
        self.kinds, self.counts, self.start_ns = {}, Counter(), 2**63
        for record in self._scan(cut):
            self.kinds[record.topic] = record.kind
            self.counts[record.topic] += 1
            self.start_ns = min(self.start_ns, record.time_ns)
        if not self.counts:
            raise self._refusal(
                "it is cut short before its first whole message" if cut else first_error
            )
        if cut:
            self.warnings = (
                f"{cut[0]} is cut short: only the whole messages before the cut are read",
            )
        elif (self.path / "metadata.yaml").is_file():
            self.warnings = (
                f"{self.path} does not match its metadata.yaml: the files that it holds are read",
            )

    def _scan(self, cut: list[Path]) -> Iterator[Record]:
        files = _files(self.path)
        for path in files:
            try:
                yield from map(salvage.inflated, salvage.scan(path))
            except salvage.CutShortError:
                cut.append(path)
            except (ValueError, OSError) as error:
                if len(files) == 1:
                    raise self._refusal(error) from error
                cut.append(path)

    def _refusal(self, cause: object) -> InputError:
        reason = " ".join(str(cause).split())[:160].rstrip(".")
        return InputError(f"cannot read the bag {self.path} ({reason}): copy or record it again")


def _files(path: Path) -> list[Path]:
    listed = path.iterdir() if path.is_dir() else [path]
    return sorted((p for p in listed if _FILE.fullmatch(p.name) and p.is_file()), key=natural)
