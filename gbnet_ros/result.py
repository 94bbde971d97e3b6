"""What the pipeline found in one cloud, in that cloud's own frame."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gbnet_ros.cloud import Cloud
from gbnet_ros.config import Config
from gbnet_ros.geometry.clusters import Clusters
from gbnet_ros.geometry.level import Level
from gbnet_ros.utils.arrays import Floats, Ints, Mask

if TYPE_CHECKING:
    from gbnet_ros.preprocess.frame import PreprocessedFrame

#: The first point labels, before the model's classes. `unlabeled` is a point that was left out.
UNLABELED, GROUND = 0, 1
UNKNOWN = "unknown"
NOISE = "noise"  # weather, returns from under the road, and rays that hit nothing
BACKGROUND = "background"  # what is not on the table
Vector = tuple[float, float, float]


class Detection(NamedTuple):
    id: int
    name: str
    score: float
    center: Vector
    size: Vector  # length, width, height
    orientation: tuple[float, float, float, float]  # x, y, z, w
    #: m/s relative to the sensor, or to `frames.fixed`, once the object has been seen twice.
    velocity: Vector | None
    moving: bool | None = None  # over the ground; None until that is known
    #: m/s over the ground, in the cloud's axes. Zero if it stands, and None while `moving` is.
    ground_velocity: Vector | None = None
    position_variance: float = 0.0  # m2, of the centre along any horizontal axis
    velocity_variance: float | None = None  # (m/s)2, likewise; None while `velocity` is


@dataclass(frozen=True)
class Legend:
    """The names behind a pipeline's point labels."""

    labels: tuple[str, ...]
    parts: tuple[str, ...]
    salient: frozenset[str]  # the classes whose names pictures and markers write out
    scale: float = 1.0  # how many times smaller than in a street they draw text and arrows


@dataclass(frozen=True)
class Result:
    cloud: Cloud
    config: Config  # the settings that it was made with
    frame: "PreprocessedFrame"  # its levelled points and their heights, for the grid
    level: Level
    objects: list[Detection]  # nearest first
    legend: Legend
    labels: Ints  # [N], into legend.labels
    instances: Ints  # [N], an object's id, or 0
    parts: Ints  # [N], into legend.parts
    obstacles: Mask  # [N]: not missing, ground, noise, the robot's body or cropped
    drops: Mask  # [N]: ground beyond a step down of more than `ground.drop_m`
    skipped: dict[str, int]  # points and objects that were left out or not named, by reason
    warnings: tuple[str, ...]
    timing_ms: dict[str, float]
    clusters: Clusters  # the objects' points, levelled
    cluster_ids: Ints  # the object that each cluster belongs to
    error: str = ""  # why the sensor is blind: if set, no objects does not mean a clear way
    #: Road users that were lost from view a moment ago, at their predicted places.
    hidden: tuple[Detection, ...] = ()
    to_fixed: Floats | None = None  # 4 x 4, into `frames.fixed`, if that is set and TF reaches it
    upright: tuple[str, Floats] | None = None  # the TF frame that gave up, and the 4 x 4 into it

    def boxes(self, *, levelled: bool = False) -> Floats:
        """Return [K, 7] rows of centre, size and yaw, in the cloud's frame or the levelled one."""
        rows = np.array([(*o.center, *o.size, *o.orientation) for o in self.objects]).reshape(
            -1, 10
        )
        rotation = self.level.rotation if levelled else np.eye(3)
        centres = self.level.levelled(rows[:, :3]) if levelled else rows[:, :3]
        x, y, z, w = rows[:, 6:].T
        ahead = rotation @ [1 - 2 * (y * y + z * z), 2 * (x * y + z * w), 2 * (x * z - y * w)]
        return np.column_stack([centres, rows[:, 3:6], np.arctan2(ahead[1], ahead[0])])

    def is_labelled(self, name: str) -> Mask:
        """Tell which points have the label `name`."""
        return (np.array(self.legend.labels) == name)[self.labels]

    def to_json(self, source: str) -> dict[str, Any]:
        """Return one line of `detections.jsonl`."""
        return {
            "source": source,
            "stamp_ns": self.cloud.stamp_ns,
            "frame_id": self.cloud.frame_id,
            "points": len(self.cloud.xyz),
            "objects": [_object_json(found) for found in self.objects],
            "up": [round(float(v), 5) for v in self.level.up],
            "sensor_height_m": round(self.level.height_m, 3),
            "skipped": self.skipped,
            "warnings": list(self.warnings),
            "timing_ms": {stage: round(ms, 3) for stage, ms in self.timing_ms.items()},
        } | ({"error": self.error} if self.error else {})


def _object_json(found: Detection) -> dict[str, Any]:
    entry = {"id": found.id, "class": found.name, "score": found.score, "center": found.center}
    entry |= {"size": found.size, "orientation": found.orientation}
    if found.velocity is not None:
        entry |= {"velocity": found.velocity, "moving": found.moving}
    if found.ground_velocity is not None:
        entry |= {"ground_velocity": found.ground_velocity}
    return entry
