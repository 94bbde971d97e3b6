"""What is known of one frame, and what a detector said of it, whatever their sources."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from gbnet_ros.geometry.boxes import corners
from gbnet_ros.geometry.level import Level, posed
from gbnet_ros.result import Detection
from gbnet_ros.utils.arrays import Floats, Ints, Mask
from gbnet_ros.utils.settings import Section

UNLABELLED = "unlabeled"
#: Levels KITTI's rectified camera frame, whose y points down, to x right, y forward and z up.
KITTI_CAMERA = Level(np.array([0.0, -1, 0]), 0.0)
_MAX_DONT_CARE_SHARE = 0.5  # Of a box's image area, as in KITTI's tracking benchmark.
_MIN_DEPTH_M = 0.1  # Anything nearer is taken to be behind the camera.


class CameraView(Section):
    """The places that a camera sees, which are the only ones labelled in KITTI."""

    projection: tuple[float, ...] = Field(min_length=12, max_length=12)  # 3 x 4, cloud to pixels
    image_px: tuple[int, int]
    min_height_px: float
    dont_care_px: tuple[tuple[float, float, float, float], ...]  # left, top, right, bottom

    def labels_points(self, points: Floats) -> Mask:
        """Tell which points [N, 3] lie where any object would have been labelled."""
        (pixels, seen), regions = self.project(points), np.reshape(self.dont_care_px, (-1, 1, 4))
        return seen & ~((pixels >= regions[..., :2]) & (pixels <= regions[..., 2:])).all(-1).any(0)

    def labels_places(self, boxes: Floats) -> Mask:
        """Tell which boxes are in view, tall enough, and at most half in a DontCare region."""
        pixels, regions = (
            self.project(corners(boxes))[0],
            np.reshape(self.dont_care_px, (-1, 1, 4)),
        )
        low, high = (np.clip(p, 0, self.image_px) for p in (pixels.min(1), pixels.max(1)))
        shared = np.minimum(high, regions[..., 2:]) - np.maximum(low, regions[..., :2])
        covered = (shared.clip(0).prod(-1) > _MAX_DONT_CARE_SHARE * (high - low).prod(-1)).any(0)
        tall = (high - low)[:, 1] >= self.min_height_px
        return np.asarray(self.project(boxes[:, :3])[1] & tall & ~covered)

    def project(self, points: Floats) -> tuple[Floats, Mask]:
        """Return the pixels [..., 2] of points [..., 3], and which of them are in the image."""
        matrix = np.reshape(self.projection, (3, 4))
        image = points @ matrix[:, :3].T + matrix[:, 3]
        pixels = image[..., :2] / np.maximum(image[..., 2:], _MIN_DEPTH_M)
        inside = ((pixels >= 0) & (pixels <= self.image_px)).all(-1)
        return pixels, (image[..., 2] > _MIN_DEPTH_M) & inside

    def moved(self, matrix: Floats) -> "CameraView":
        """Return the same view for points that the 4 x 4 `matrix` has moved."""
        return self.model_copy(update={"projection": _after(self.projection, matrix)})


class KittiObject(Section):
    """One line of a KITTI label file."""

    label: str  # as spelled there, such as Van
    truncation: float
    occlusion: float
    height_px: float
    box: tuple[float, ...] = Field(min_length=7, max_length=7)  # in KITTI_CAMERA's levelled frame


class KittiLabels(Section):
    """What the KITTI object benchmark's own rules need to know of a frame."""

    to_camera: tuple[float, ...] = Field(min_length=12, max_length=12)  # 3 x 4, from the cloud
    objects: tuple[KittiObject, ...]


def _after(values: tuple[float, ...], matrix: Floats) -> tuple[float, ...]:
    """Adapt a 3 x 4 matrix to points that `matrix` has moved."""
    return tuple((np.reshape(values, (3, 4)) @ np.linalg.inv(matrix)).ravel().tolist())


class Coverage(Section):
    """What one frame's labels cover. In a bag it is JSON, so fields may only be added."""

    format_version: int = Field(1, le=1)
    preset: str = ""
    #: The classes that were labelled wherever they occur, even if this frame has none.
    classes: tuple[str, ...] = ()
    view: CameraView | None = None
    #: The positions, among the frame's boxes, of those that AP, and that MOTA, do not ask for.
    optional: tuple[int, ...] = ()
    untracked: tuple[int, ...] = ()
    kitti: KittiLabels | None = None
    #: For each box, m/s over the ground in the boxes' axes, or null where that is not known.
    velocities: tuple[tuple[float, float, float] | None, ...] | None = None

    def moved(self, matrix: Floats) -> "Coverage":
        """Return the same coverage for a frame whose boxes the 4 x 4 `matrix` has moved."""
        kitti = self.kitti and self.kitti.model_copy(
            update={"to_camera": _after(self.kitti.to_camera, matrix)}
        )
        view = self.view and self.view.moved(matrix)
        velocities = self.velocities and tuple(
            v and tuple((matrix[:3, :3] @ v).tolist()) for v in self.velocities
        )
        return self.model_copy(update={"view": view, "kitti": kitti, "velocities": velocities})


@dataclass(frozen=True)
class Objects:
    """Boxes at any orientation."""

    names: tuple[str, ...]
    scores: Floats
    ids: tuple[str, ...]  # empty where there is no track
    poses: Floats  # [K, 10]: centre, size, quaternion

    @classmethod
    def of(cls, found: Iterable[Detection]) -> "Objects":
        listed = list(found)
        return cls(
            tuple(o.name for o in listed),
            np.array([o.score for o in listed]),
            tuple(str(o.id) for o in listed),
            np.reshape([(*o.center, *o.size, *o.orientation) for o in listed], (-1, 10)),
        )

    @classmethod
    def upright(
        cls,
        names: Iterable[str],
        boxes: Floats,
        ids: Iterable[str] = (),
        level: Level | None = None,
    ) -> "Objects":
        """Take boxes [K, 7] in the cloud's frame, or in the levelled frame of `level`."""
        poses = posed(boxes, level or Level(np.array([0.0, 0, 1]), 0.0))
        return cls(tuple(names), np.ones(len(boxes)), tuple(ids) or ("",) * len(boxes), poses)


@dataclass(frozen=True)
class PointLabels:
    names: tuple[str, ...]
    labels: Ints  # [N], into `names`
    instances: Ints | None = None  # [N]; 0 is none


@dataclass(frozen=True)
class Truth:
    objects: Objects
    points: PointLabels | None = None
    coverage: Coverage = Coverage()  # noqa: RUF009 (it is frozen)


@dataclass(frozen=True)
class Answer:
    source: str
    objects: Objects
    timing_ms: dict[str, float]
    points: PointLabels | None = None
    xyz: Floats | None = None  # for pictures
    warnings: tuple[str, ...] = ()
    is_missing: bool = False  # The detector said nothing of this frame, or was blind.
    velocities: Floats | None = None  # [K, 3], over the ground; NaN where unknown

    @classmethod
    def missing(cls, source: str, xyz: Floats | None = None) -> "Answer":
        return cls(source, Objects.of(()), {}, xyz=xyz, is_missing=True)
