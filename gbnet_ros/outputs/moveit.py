"""A tabletop's objects and its support, as changes to MoveIt's planning scene."""

import math
from typing import Any, NamedTuple

import numpy as np

from gbnet_ros.geometry.level import posed
from gbnet_ros.geometry.thinning import thin
from gbnet_ros.io.pointcloud2 import header_of
from gbnet_ros.io.types import msg, serialise
from gbnet_ros.outputs.output_frame import OutputFrame
from gbnet_ros.result import Detection, Result

_ADD, _REMOVE, _BOX = 0, 1, 1
_SUPPORT = "support"
_MOVED_M = 0.003  # A smaller change is a depth camera's noise.
#: MoveIt queues ten messages and may start late, so standing objects are sent again, a few a time.
_REFRESH_S, _REFRESHES_PER_CLOUD = 1.0, 4
_MISSED_CLOUDS = 2  # as for tracks, which a slow camera must not end either

_SUPPORT_THICKNESS_M = 0.03  # Only its top is seen; this is a usual table's.
_SUPPORT_SAMPLE, _MIN_SUPPORT_POINTS = 600, 10
_LEVEL_COSINE = 0.8  # Walls and chairs cross the table's plane too, but do not face up.
_SUPPORT_ANGLES = np.radians(np.arange(-45, 45, 1.5))
_NO_OFFSET = msg.Pose(msg.Point(0.0, 0.0, 0.0), msg.Quaternion(0.0, 0.0, 0.0, 1.0))


class _Entry(NamedTuple):
    sent: Detection
    frame_id: str
    sent_s: float
    seen_s: float
    missed: int = 0


class PlanningScene:
    """Remembers what MoveIt has been told. Ids begin with `prefix`."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._entries: dict[str, _Entry] = {}
        self._header: Any = None

    def update(self, result: Result, now_s: float) -> list[bytes]:
        """Return the CollisionObjects that bring the scene up to date.

        An object is removed only when its track would end, and never while the sensor is blind.
        """
        if result.error:
            return []
        frame, changes = OutputFrame.of(result), []
        self._header, frame_id = header_of(frame.cloud), frame.cloud.frame_id
        objects = frame.objects([*support(result), *result.objects])
        seen = {f"{self._prefix}_{found.id or _SUPPORT}": found for found in objects}
        due = [
            name
            for name, entry in sorted(self._entries.items(), key=lambda item: item[1].sent_s)
            if name in seen and now_s - entry.sent_s >= _REFRESH_S
        ][:_REFRESHES_PER_CLOUD]
        for name, found in seen.items():
            old = self._entries.get(name)
            if old and name not in due and old.frame_id == frame_id and _is_same(old.sent, found):
                self._entries[name] = old._replace(seen_s=now_s, missed=0)
            else:
                self._entries[name] = _Entry(found, frame_id, now_s, now_s)
                changes.append(self._message(name, found))
        for name in sorted(self._entries.keys() - seen.keys()):
            old = self._entries[name]
            if (
                old.missed >= _MISSED_CLOUDS
                and now_s - old.seen_s > result.config.tracking.max_gap_s
            ):
                del self._entries[name]
                changes.append(self._message(name))
            else:
                self._entries[name] = old._replace(missed=old.missed + 1)
        return changes

    def clear(self) -> list[bytes]:
        """Return the messages that remove all of ours, and nobody else's."""
        names, self._entries = self._entries, {}
        return [self._message(name) for name in names]

    def _message(self, name: str, found: Detection | None = None) -> bytes:
        pose, shapes = _NO_OFFSET, []
        if found:
            pose = msg.Pose(msg.Point(*found.center), msg.Quaternion(*found.orientation))
            shapes = [msg.SolidPrimitive(_BOX, np.array(found.size, float), msg.Polygon([]))]
        return serialise(
            msg.CollisionObject(
                *(self._header, pose, name, msg.ObjectType(found.name if found else "", "")),
                *(shapes, [_NO_OFFSET] * len(shapes), [], [], [], [], [], []),
                _ADD if found else _REMOVE,
            )
        )


def support(result: Result) -> list[Detection]:
    """Return the smallest slab under the seen part of the table, if there is one, with id 0."""
    frame = result.frame
    if frame.surfaces is None:
        return []
    rows = np.flatnonzero(frame.ground.mask & (frame.surfaces.normals[:, 2] > _LEVEL_COSINE))
    if len(rows) < _MIN_SUPPORT_POINTS:
        return []
    points = frame.points.take(rows, axis=0)
    cos, sin = np.cos(_SUPPORT_ANGLES), np.sin(_SUPPORT_ANGLES)
    axes = np.array([[cos, sin], [-sin, cos]], np.float32).transpose(2, 0, 1)  # [A, 2, 2]
    sample = axes.reshape(-1, 2) @ points[thin(points, _SUPPORT_SAMPLE), :2].T
    best = np.ptp(sample, axis=1).reshape(-1, 2).prod(1).argmin()
    along = axes[best] @ points[:, :2].T
    low, high = along.min(1), along.max(1)
    middle, thickness = (low + high) / 2 @ axes[best], _SUPPORT_THICKNESS_M
    box = [*middle, -thickness / 2, *(high - low), thickness, _SUPPORT_ANGLES[best]]
    x, y, z, length, width, height, *turn = posed(np.array([box]), result.level)[0].tolist()
    return [Detection(0, _SUPPORT, 1.0, (x, y, z), (length, width, height), tuple(turn), None)]


def _is_same(old: Detection, new: Detection) -> bool:
    """Tell whether no corner of the box has moved by more than noise."""
    # A turn's angle is twice the distance between its quaternions, and its lever half the box.
    turn = min(math.dist(old.orientation, [s * q for q in new.orientation]) for s in (1, -1))
    moved = math.dist(old.center, new.center) + math.dist(old.size, new.size) / 2
    return old.name == new.name and moved + turn * math.hypot(*new.size) < _MOVED_M
