"""A data set's folder as a recording with truth."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from scipy.spatial.transform import Rotation

from gbnet_ros.cloud import Cloud
from gbnet_ros.datasets.truth import Truth
from gbnet_ros.errors import InputError
from gbnet_ros.io import pointcloud2
from gbnet_ros.io.recordings import TransformEvent
from gbnet_ros.io.types import msg, time_of
from gbnet_ros.utils.arrays import Floats

#: The TF frames of a set with poses, as REP 105 names them.
ODOMETRY_FRAME, BASE_FRAME = "odom", "base_link"
_PERIOD_NS = 10**8  # KITTI's 10 Hz
# Between unrelated frames the stamps jump so far that a node forgets its tracks and its ground.
_BREAK_NS = 20 * 10**9


class Entry(NamedTuple):
    source: str
    cloud: Callable[[], Cloud]
    truth: Callable[[], Truth]
    follows: bool = False  # the entry before, `step_ns` later
    has_cloud: bool = True  # False where a download holds only the frame's labels
    step_ns: int = _PERIOD_NS
    pose: Callable[[], Floats] | None = None  # 4 x 4, from `BASE_FRAME` to `ODOMETRY_FRAME`


@dataclass(frozen=True)
class LabelledFrame:
    entry: Entry
    time_ns: int
    stamp_ns: int

    @property
    def source(self) -> str:
        return self.entry.source

    def cloud(self) -> Cloud:
        return replace(self._load(self.entry.cloud), stamp_ns=self.stamp_ns)

    def truth(self) -> Truth:
        return self._load(self.entry.truth)

    def message(self) -> Any:
        return pointcloud2.encode(self.cloud())

    def transforms(self) -> Any:
        """Return the frame's pose as a TFMessage, or None if the set has no poses."""
        if self.entry.pose is None:
            return None
        matrix = self._load(self.entry.pose)
        turn = msg.Quaternion(*Rotation.from_matrix(matrix[:3, :3]).as_quat())
        pose = msg.Transform(msg.Vector3(*matrix[:3, 3]), turn)
        header = msg.Header(time_of(self.stamp_ns), ODOMETRY_FRAME)
        return msg.TFMessage([msg.TransformStamped(header, BASE_FRAME, pose)])

    def _load(self, read: Callable[[], Any]) -> Any:
        try:
            return read()
        except (OSError, ValueError, LookupError, TypeError, EOFError, StopIteration) as error:
            raise InputError(
                f"cannot read the frame {self.source} ({error}): download the data set again"
            ) from error


class LabelledSet:
    topic = "/points"
    is_sequence = True
    warnings: tuple[str, ...] = ()

    def __init__(self, name: str, preset: str, entries: list[Entry]) -> None:
        self._entries = [entry for entry in entries if entry.has_cloud]
        self.name, self.preset, self.count = name, preset, len(self._entries)
        self.without_cloud = len(entries) - self.count
        if self.without_cloud:
            self.warnings = (
                f"{self.without_cloud} labelled frames of {name} have no cloud, and are left out",
            )

    def events(self, offset_s: float = 0.0) -> Iterator[LabelledFrame | TransformEvent]:
        for frame in self.frames(offset_s):
            if transforms := frame.transforms():
                yield TransformEvent(frame.time_ns, transforms, static=False)
            yield frame

    def frames(self, offset_s: float = 0.0) -> Iterator[LabelledFrame]:
        stamp_ns = 0
        for number, entry in enumerate(self._entries):
            stamp_ns += entry.step_ns if entry.follows else _BREAK_NS
            if number * _PERIOD_NS >= offset_s * 1e9:
                yield LabelledFrame(entry, _BREAK_NS + number * _PERIOD_NS, stamp_ns)


def without_cloud(names: Iterable[str]) -> list[Entry]:
    """Return entries for labelled frames whose clouds are absent. They are counted, never read."""

    def absent() -> NoReturn:
        raise FileNotFoundError("it has no cloud")

    return [Entry(name, absent, absent, has_cloud=False) for name in names]


def choose_split(root: Path, parts: dict[str, list[Entry]], split: str | None) -> list[Entry]:
    """Return one named part, or all."""
    if split is not None and split not in parts:
        raise InputError(f"{root} has no split '{split}': choose from {', '.join(parts) or 'none'}")
    return [entry for name, own in parts.items() if split in (None, name) for entry in own]
