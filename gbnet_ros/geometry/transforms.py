"""A TF tree in NumPy, fed with TFMessage from topics and from bags alike. It is thread-safe."""

import bisect
import threading
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from gbnet_ros.utils.arrays import Floats

_HISTORY_NS = 10 * 10**9  # as in tf2
_REWIND_NS = 5 * 10**8  # a smaller step back is only a late message
_REACH_NS = 25 * 10**7  # how far a pose is extrapolated: one message at 4 Hz
_Pose = tuple[float, ...]  # x, y, z, then the quaternion


def stamp_ns(header: Any) -> int:
    return int(header.stamp.sec) * 10**9 + int(header.stamp.nanosec)


class Transforms:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._parents: dict[str, str] = {}
        self._static: dict[str, _Pose] = {}
        self._moving: dict[str, list[tuple[int, _Pose]]] = {}

    def add(self, message: Any, *, static: bool) -> None:
        """Take in a tf2_msgs/TFMessage. Transforms that are not finite rotations are ignored."""
        with self._changed:
            for stamped in message.transforms:
                t, q = stamped.transform.translation, stamped.transform.rotation
                pose = (t.x, t.y, t.z, q.x, q.y, q.z, q.w)
                if not (abs(sum(pose)) < np.inf and 0.5 < sum(v * v for v in pose[3:]) < 2):
                    continue
                child = stamped.child_frame_id.lstrip("/")
                self._parents[child] = stamped.header.frame_id.lstrip("/")
                if static:
                    self._static[child] = pose
                else:
                    self._static.pop(child, None)
                    self._record(self._moving.setdefault(child, []), stamp_ns(stamped.header), pose)
            self._changed.notify_all()

    def chain(self, frame: str) -> list[str]:
        """Return `frame`, its parent, and so on to the root of its tree."""
        frames = [frame.lstrip("/")]
        with self._changed:
            while (parent := self._parents.get(frames[-1])) is not None and parent not in frames:
                frames.append(parent)
        return frames

    def are_joined(self, target: str, source: str) -> bool:
        return self._path(target, source) is not None

    def can_move(self, target: str, source: str) -> bool:
        """Tell whether the frames are joined, and by a transform that is not static."""
        with self._changed:
            path = self._path(target, source)
            return path is not None and any(f not in self._static for f in path[0] + path[1])

    def lookup(self, target: str, source: str, at_ns: int, wait_s: float = 0.0) -> Floats | None:
        """Return the 4 x 4 matrix that takes points from `source` to `target`, if it is known.

        Wait up to `wait_s` for transforms as new as `at_ns`; after that, extrapolate a little.
        """
        with self._changed:
            self._changed.wait_for(lambda: self._is_current(target, source, at_ns), wait_s)
            if (path := self._path(target, source)) is None:
                return None
            sides = [np.eye(4), np.eye(4)]
            for side, frames in enumerate(path):
                for frame in frames:
                    if (step := self._step(frame, at_ns)) is None:
                        return None
                    sides[side] = step @ sides[side]
        return np.asarray(np.linalg.solve(sides[1], sides[0]))

    def _path(self, target: str, source: str) -> tuple[list[str], list[str]] | None:
        """Return the frames from each end up to, and without, their common ancestor."""
        up, down = self.chain(source), self.chain(target)
        if up[-1] != down[-1]:
            return None
        return [f for f in up if f not in down], [f for f in down if f not in up]

    def _is_current(self, target: str, source: str, at_ns: int) -> bool:
        path = self._path(target, source)
        return path is not None and all(
            f in self._static or self._moving[f][-1][0] >= at_ns for f in path[0] + path[1]
        )

    @staticmethod
    def _record(history: list[tuple[int, _Pose]], at_ns: int, pose: _Pose) -> None:
        if history and at_ns < history[-1][0] - _REWIND_NS:  # A bag has looped.
            history.clear()
        place = bisect.bisect_left(history, (at_ns,))
        repeated = place < len(history) and history[place][0] == at_ns
        history[place : place + repeated] = [(at_ns, pose)]
        del history[: bisect.bisect_left(history, (history[-1][0] - _HISTORY_NS,))]

    def _step(self, frame: str, at_ns: int) -> Floats | None:
        if frame in self._static:
            return _matrix(np.array(self._static[frame]))
        history = self._moving[frame]
        if not history[0][0] - _REACH_NS <= at_ns <= history[-1][0] + _REACH_NS:
            return None
        after = min(max(bisect.bisect_left(history, (at_ns,)), 1), len(history) - 1)
        (start_ns, start), (end_ns, end) = history[max(after - 1, 0)], history[after]
        first, second = np.array(start), np.array(end)
        second[3:] *= 1 if first[3:] @ second[3:] >= 0 else -1
        share = np.clip((at_ns - start_ns) / max(end_ns - start_ns, 1), -5, 6)
        return _matrix(first + share * (second - first))


def _matrix(pose: Floats) -> Floats:
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_quat(pose[3:]).as_matrix(), pose[:3]
    return matrix
