"""What frames are assembled from: messages, whole scans, and groups of scans."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gbnet_ros.cloud import Cloud
from gbnet_ros.utils.arrays import Ints

#: How a warning begins if a frame lacks the view of one of its sensors.
MISSING = "a sensor is missing"
# Steps of the golden ratio keep to no one beam or column, whatever the cloud's width.
_SAMPLE_PLACES = np.sort(np.arange(1024) * (5**0.5 - 1) / 2 % 1)


class Message(NamedTuple):
    topic: str
    cloud: Cloud
    source: Any = None  # the caller's own, to tell which messages made a frame


@dataclass(frozen=True)
class Scan:
    """All that one sensor sees: one message, or the parts of a turn, oldest first."""

    parts: tuple[Message, ...]
    warnings: tuple[str, ...] = ()
    shift_ns: int = 0  # from the sensor's clock to the frame's

    @property
    def last(self) -> Cloud:
        return self.parts[-1].cloud

    @property
    def stamp_ns(self) -> int:
        return self.last.stamp_ns + self.shift_ns

    @property
    def name(self) -> str:
        return sensor_name(self.parts[-1].topic, self.last.frame_id)


@dataclass(frozen=True)
class Group:
    """The scans of one frame, in the sensors' order."""

    scans: tuple[Scan, ...]
    stamp_ns: int
    frame_ids: tuple[str, ...]  # of every sensor heard so far, in order, missing ones too
    warnings: tuple[str, ...] = ()

    @property
    def messages(self) -> list[Message]:
        return [part for scan in self.scans for part in scan.parts]


def sensor_name(topic: str, frame_id: str) -> str:
    return f"'{frame_id}' on {topic}"


def step_ns(earlier: Cloud, later: Cloud) -> int:
    """Return the time between a sensor's clouds: by their arrival, if its stamps stand still."""
    return (later.stamp_ns - earlier.stamp_ns) or (later.arrival_ns - earlier.arrival_ns)


def sample_rows(count: int) -> Ints:
    """Return rows that are spread evenly over a cloud of `count` points."""
    if count <= len(_SAMPLE_PLACES):
        return np.arange(count)
    return (_SAMPLE_PLACES * count).astype(np.intp)
