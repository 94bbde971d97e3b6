"""What is kept of each cloud, for the next few to be compared with."""

from dataclasses import dataclass, field

import numpy as np

from gbnet_ros.detection.candidates import Instances
from gbnet_ros.preprocess.frame import PreprocessedFrame
from gbnet_ros.tracking.free_space import RangeImage
from gbnet_ros.tracking.pillars import Pillars
from gbnet_ros.utils.arrays import Floats, Ints, kernel

_PROBES = 24  # of an object's returns are looked for in other clouds' free space
_MIN_STEP_S, _SPAN_S = 0.08, 0.45  # in that span, a slow walker leaves its own place
_GOLDEN = 0.6180339887  # steps of this share keep to no beam or column


@dataclass
class View:
    """One cloud and its K objects, in its levelled frame, at a street's scale."""

    time_s: float
    scale: float
    up: Floats  # in the cloud's frame
    image: RangeImage
    pillars: Pillars
    probes: Floats  # [Q, 3]
    probe_owners: Ints  # [Q]
    moments: Floats  # [K, 6]: the count, the centroid, and the covariance's xx, xy and yy
    #: Odometry sets these: the pose in the frame of the tracks, and TF's frame with the pose in it.
    pose: Floats = field(default_factory=lambda: np.zeros(3))
    odometry: tuple[str, Floats] | None = None
    #: Tracking sets these, [K]: each object's id, and how sure it is to stand still, from 0 to 1.
    ids: Ints = field(default_factory=lambda: np.zeros(0, int))
    stillness: Floats = field(default_factory=lambda: np.zeros(0))

    @classmethod
    def of(cls, frame: PreprocessedFrame, instances: Instances, time_s: float) -> "View":
        clusters, scale = instances.clusters, frame.environment.scale
        image = RangeImage.of(frame.points, frame.level.eye, scale)
        count = len(instances.candidates)
        summary = _summarise(clusters.points, clusters.starts, instances.owners, count, scale)
        return cls(time_s, scale, frame.level.up, image, Pillars.of(frame, instances), *summary)


class History:
    """The views of the last moments, so far apart that a walker has moved between them."""

    def __init__(self) -> None:
        self._views: list[View] = []

    def add(self, view: View) -> None:
        if not self._views or view.time_s - self._views[-1].time_s >= _MIN_STEP_S:
            self._views.append(view)

    def before(self, time_s: float) -> list[View]:
        """Return the views to compare one of `time_s` with, oldest first."""
        while len(self._views) > 1 and time_s - self._views[0].time_s > _SPAN_S:
            del self._views[0]
        return [v for v in self._views if time_s - v.time_s >= _MIN_STEP_S] or self._views[:1]

    def restart_at(self, view: View) -> list[View]:
        """Keep `view` alone, since the others' poses were only assumed."""
        self._views = [view]
        return [view]


@kernel
def _summarise(
    points: Floats, starts: Ints, owners: Ints, count: int, scale: float
) -> tuple[Floats, Ints, Floats]:
    moments = np.zeros((count, 6))
    for c in range(len(owners)):
        sx = sy = xx = xy = yy = 0.0
        for i in range(np.uint32(starts[c]), np.uint32(starts[c + 1])):
            x, y = scale * points[i, 0], scale * points[i, 1]
            sx, sy, xx, xy, yy = sx + x, sy + y, xx + x * x, xy + x * y, yy + y * y
        for k, total in enumerate((float(starts[c + 1] - starts[c]), sx, sy, xx, xy, yy)):
            moments[owners[c], k] += total
    for m in moments:
        x, y = m[1] / m[0], m[2] / m[0]
        m[1], m[2] = x, y
        m[3], m[4], m[5] = m[3] / m[0] - x * x, m[4] / m[0] - x * y, m[5] / m[0] - y * y
    probes, probe_owners = np.empty((count * _PROBES, 3)), np.empty(count * _PROBES, np.int64)
    taken = 0
    for c in range(len(owners)):
        size = starts[c + 1] - starts[c]
        for k in range(min(size, int(_PROBES * size / moments[owners[c], 0]))):
            i = starts[c] + (k if size <= _PROBES else int(k * _GOLDEN % 1 * size))
            for axis in range(3):
                probes[taken, axis] = scale * points[i, axis]
            probe_owners[taken] = owners[c]
            taken += 1
    return probes[:taken], probe_owners[:taken], moments
