"""All that differs between a street, a room and a tabletop, as one interface."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from gbnet_ros.config import Config
from gbnet_ros.geometry.clusters import Clusters
from gbnet_ros.geometry.level import Level
from gbnet_ros.geometry.surfaces import Surfaces
from gbnet_ros.inference.scene_input import SceneSampler
from gbnet_ros.preprocess.frame import Ground, LevelledCloud, PreprocessedFrame
from gbnet_ros.utils.arrays import Floats, Mask

_DEPTH_NOISE_PER_M2 = 0.002  # a depth camera's error grows with the square of range


@dataclass(frozen=True)
class UpPrior:
    """What is believed of up and the ground before the cloud's points are looked at."""

    up: Floats  # in the cloud's frame
    is_known: bool = False  # from TF; or else only expected, from the frame's axes
    last: Level | None = None  # of the same sensor, a moment ago
    height_m: float | None = None  # over base_footprint, which is on the ground
    min_height_m: float = -np.inf  # over base_link, which is on or above it


@dataclass(frozen=True)
class LevelEstimate:
    level: Level
    surfaces: Surfaces | None = None  # voxels that stand for the points in all later stages
    floor_is_hidden: bool = False


class Environment(ABC):
    """The setting `scene` chooses one. It holds no state."""

    #: How many times smaller than in a street the objects and their motions are.
    scale: float
    #: The width, at the sensor, of the voxels that give a whole-scene network its normals.
    voxel_m: float
    #: The point label of what carries the objects, and that of points which nothing else labels.
    ground_label = "ground"
    background_label: str | None = None
    #: Whether markers and pictures write out the name `unknown`.
    shows_unknown = False
    #: Whether the sensor sees all round, and so may see its own robot and a map's frame.
    surrounds_sensor = False
    #: Whether `cluster` leaves out the lowest returns of tall things.
    clusters_lack_feet = False
    #: The warning for a cloud that shows nothing to carry the objects.
    no_ground_advice: str

    @abstractmethod
    def estimate_level(self, points: Floats, sample: Floats, prior: UpPrior) -> LevelEstimate:
        """Find up and the sensor's height from points [N, 3] about it, and their `take_sample`."""

    @abstractmethod
    def find_ground(self, cloud: LevelledCloud, config: Config) -> Ground: ...

    @abstractmethod
    def cluster(self, frame: PreprocessedFrame, chosen: Mask) -> Clusters:
        """Cut the `chosen` points into the clusters that a classifier is shown."""

    @abstractmethod
    def scene_sampler(self, frame: PreprocessedFrame) -> SceneSampler: ...

    def adjust_visible_boxes(self, boxes: Floats, config: Config) -> Floats:
        """Correct the tight boxes [K, 7] of clusters with what the environment says of them."""
        return boxes

    def needs_ground(self, up_is_known: bool) -> bool:
        """Tell whether a cloud with no ground in view deserves a warning."""
        return True


class DepthEnvironment(Environment):
    """A depth camera's view, as voxels with normals over one supporting plane."""

    def find_ground(self, cloud: LevelledCloud, config: Config) -> Ground:
        heights = cloud.points[:, 2].copy()
        squares = np.einsum("nk,nk->n", cloud.points[:, :2], cloud.points[:, :2])
        near = np.abs(heights) <= config.ground.thickness_m + _DEPTH_NOISE_PER_M2 * squares
        return Ground(heights, near & cloud.level.found)

    def scene_sampler(self, frame: PreprocessedFrame) -> SceneSampler:
        """Offer all but the stray voxels, the floor included."""
        surfaces = self.surfaces(frame)
        solid = surfaces.solid
        owners = np.where(solid, np.cumsum(solid) - 1, -1)
        return SceneSampler(surfaces.points[solid], surfaces.normals[solid], owners, self.voxel_m)

    @staticmethod
    def surfaces(frame: PreprocessedFrame) -> Surfaces:
        assert frame.surfaces is not None
        return frame.surfaces
