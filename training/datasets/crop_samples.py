"""Samples for the proposer and the confirmer: crops as the pipeline cuts them, and their labels."""

import numpy as np
from numpy.random import Generator

from gbnet_ros.config import Config
from gbnet_ros.detection.proposals import VEHICLES, Proposer
from gbnet_ros.geometry.boxes import longest_first, move_boxes, turn
from gbnet_ros.geometry.overlap import iou_bev
from gbnet_ros.inference.bundle import Contract
from gbnet_ros.inference.crops import (
    SMALL_REGION_M,
    Crops,
    crop,
    footprints_of,
    regions_of,
    small_regions,
)
from gbnet_ros.inference.voxel_grid import LEADER_M, VoxelGrid
from gbnet_ros.preprocess.preprocessor import preprocess
from gbnet_ros.result import UNKNOWN
from gbnet_ros.utils.arrays import Floats, Ints, Mask

from ..samples import Samples, take
from .labelled_scans import BOXED, CLASSES, SCENERY, LabelledScan, one_of

CROP_CLASSES = (*BOXED, UNKNOWN)
_CONFIG = Config()
_IS_VEHICLE = np.isin(CROP_CLASSES, VEHICLES)
_MIN_VOXELS = 5  # With fewer, an object is neither demanded nor held against the network.
_MIN_KNOWN_SHARE = 0.7  # of a core's voxels, for it to count as background
# Of a proposal's core, and of a seed's, for it to be surely of a road user that has no box.
_MIN_BOXLESS_SHARE = (0.9, 0.7)
# A region is of a person within the first distance, and may be within the second.
_SEED_TO_PERSON_M, _REGION_TO_PERSON_M = (LEADER_M - 0.1, LEADER_M + 0.2), (0.4, 0.6)
_RIDER_MORE_M = 0.25  # A bicycle's ends are farther from its centre.
_SEED_TO_VEHICLE_M = 0.2  # outside its box
_VEHICLE_IOUS = (0.3, 0.12)  # likewise, from above
_USUAL_CAR_M = (4.0, 1.7, 1.5)
_LEAST_VOTES = (0.08, 0.2)  # below the pipeline's limits, for more hard negatives
_MAX_PROPOSALS = 160
# The errors of a proposal made from the truth. One in four has them thrice as large.
_PERSON_SIGMA_M = 0.08
_VEHICLE_SIGMAS = (0.06, 0.08, 0.08, 0.06, 0.07)  # x and y in sides, log sides, and yaw
_RANDOM_VEHICLES = 5  # a scan: the classifier of clusters proposes some that the votes never do
_GROUND_SIGMA_M = 0.03  # The ground filter's error.


class LabelledGrid:
    """A scan's voxels with their owners, and its road users."""

    def __init__(self, scan: LabelledScan, rng: Generator) -> None:
        frame, self._rng = preprocess(scan.xyz, _CONFIG), rng
        heights = frame.ground.heights + np.float32(rng.normal(0, _GROUND_SIGMA_M))
        self.grid = grid = VoxelGrid.of(frame.points, heights, frame.obstacles)
        self._height_m = frame.level.height_m
        owners = np.zeros(len(grid.points) + 1, int)
        owners[grid.owners] = frame.gather(scan.owners)
        self._owners = owners[:-1]
        #: [owners, CROP_CLASSES]
        self._allowed = np.column_stack(
            [scan.allowed[:, [CLASSES.index(c) for c in BOXED]], scan.allowed @ one_of(SCENERY)]
        )
        counts = np.bincount(self._owners, minlength=len(scan.allowed))
        self._things = things = np.flatnonzero(self._allowed[:, :-1].any(1) & (counts > 0))
        self._is_vehicle = self._allowed[things] @ _IS_VEHICLE
        self._is_clear = (counts[things] >= _MIN_VOXELS) & ~self._allowed[things, -1]
        boxes = move_boxes(scan.boxes[things], frame.level.rotation, (0, 0, self._height_m))
        self._has_box: Mask = np.asarray(np.isfinite(boxes).all(1))
        for row in np.flatnonzero(~self._has_box):  # The middle of its returns stands in.
            own = grid.points[self._owners == things[row]]
            size = _USUAL_CAR_M if self._is_vehicle[row] else (0.7, 0.7, 1.7)
            boxes[row] = *(own.min(0) + own.max(0)) / 2, *size, 0
            # Where a set has no instances, one owner is many objects.
            self._is_clear[row] &= np.ptp(own[:, :2], axis=0).max() < 3 * size[0]
        self._boxes = np.where(self._is_vehicle[:, None], longest_first(boxes), boxes)

    def seed_samples(self, contract: Contract, shares: tuple[float, float]) -> Samples:
        """Take all seeds at a person, and `shares` of those at a vehicle and of the others."""
        seeds, _ = self.grid.seeds()
        person, sure = self._nearest_person(seeds, _SEED_TO_PERSON_M)
        local = turn(seeds[:, None] - self._boxes[:, :2], -self._boxes[:, 6])
        outside = (np.abs(local) - self._boxes[:, 3:5] / 2).max(-1)
        outside[:, ~(self._is_vehicle & self._has_box)] = np.inf
        vehicle = _least(outside, _SEED_TO_VEHICLE_M)
        targets = np.where(sure | (vehicle < 0), person, vehicle)
        sure |= vehicle >= 0
        share = np.where(person >= 0, 1, np.where(vehicle >= 0, *shares))
        kept = self._rng.random(len(seeds)) < share
        crops = self._crop(small_regions(seeds[kept]), contract)
        return self._labelled(crops, targets[kept], sure[kept], any_kind=True)

    def proposal_samples(self, contract: Contract, proposer: Proposer, *, more: bool) -> Samples:
        """Take the proposer's regions, and with `more` also some near the truth and at random."""
        regions = proposer.propose(self.grid, self._height_m, _LEAST_VOTES).regions[:_MAX_PROPOSALS]
        if more:
            regions = np.vstack([regions, self._near_truth(), self._at_random()])
        is_vehicle, xy = regions[:, 2] > SMALL_REGION_M, regions[:, :2]
        person, sure = self._nearest_person(xy, _REGION_TO_PERSON_M)
        ious = iou_bev(footprints_of(regions), self._boxes) * (self._is_vehicle & self._has_box)
        vehicle = _least(-ious, -_VEHICLE_IOUS[1])
        targets = np.where(is_vehicle, vehicle, person)
        sure = np.where(is_vehicle, ious.max(1, initial=0) > _VEHICLE_IOUS[0], sure)
        return self._labelled(self._crop(regions, contract), targets, sure, any_kind=False)

    def _crop(self, regions: Floats, contract: Contract) -> Crops:
        return crop(self.grid, regions, contract.task, contract.points, self._height_m)

    def _nearest_person(self, xy: Floats, within_m: tuple[float, float]) -> tuple[Ints, Mask]:
        gaps = np.linalg.norm(xy[:, None] - self._boxes[:, :2], axis=-1)
        gaps -= _RIDER_MORE_M * self._allowed[self._things, CROP_CLASSES.index("cyclist")]
        gaps[:, self._is_vehicle] = np.inf
        return _least(gaps, within_m[1]), gaps.min(1, initial=np.inf) < within_m[0]

    def _near_truth(self) -> Floats:
        chosen = self._is_clear & (self._has_box | ~self._is_vehicle)
        boxes, is_vehicle = self._boxes[chosen], self._is_vehicle[chosen]
        errors = self._rng.normal(size=(len(boxes), 5))
        errors *= self._rng.choice([1, 3], (len(boxes), 1), p=[0.75, 0.25])
        own = errors * _VEHICLE_SIGMAS
        shifts = turn(own[:, :2] * boxes[:, 3:5], boxes[:, 6])
        boxes[:, :2] += np.where(is_vehicle[:, None], shifts, errors[:, :2] * _PERSON_SIGMA_M)
        boxes[:, 3:5] *= np.exp(own[:, 2:4])
        boxes[:, 6] += own[:, 4]
        return regions_of(boxes, is_vehicle)

    def _at_random(self) -> Floats:
        rng, points = self._rng, self.grid.points
        count = _RANDOM_VEHICLES * bool(len(points))
        centres = points[rng.integers(max(len(points), 1), size=count)]
        large = np.where(rng.random((count, 1)) < 0.25, (2.2, 1.45, 2), 1)
        sizes = _USUAL_CAR_M * large * np.exp(rng.normal(0, 0.1, (count, 3)))
        boxes = np.column_stack([centres, sizes, rng.uniform(0, np.pi, count)])
        return regions_of(boxes, np.ones(count, bool))

    def _labelled(self, crops: Crops, targets: Ints, sure: Mask, *, any_kind: bool) -> Samples:
        """`targets` are rows of the road users, or -1. Unless `sure`, background is right too."""
        kept, found = crops.picks[:, 0] >= 0, targets >= 0
        own = targets[found]
        allowed, boxes = (
            np.zeros((len(targets), len(CROP_CLASSES)), bool),
            np.full((len(targets), 7), np.nan),
        )
        allowed[found], boxes[found] = self._allowed[self._things[own]], self._boxes[own]
        allowed[found, -1] |= ~(sure[found] & self._is_clear[own])
        codes = crops.encode(boxes)
        rows = np.flatnonzero(found)
        codes[rows[~self._has_box[own]], 2:] = np.nan
        codes[allowed[:, -1]] = np.nan

        # The others go by the voxels at their middle, which may be of a road user with no box.
        owners = np.append(self._owners, 0)[crops.picks]
        middle = crops.in_core
        weights = middle / middle.sum(1, keepdims=True).clip(1)
        boxless = np.zeros(len(self._allowed), bool)
        boxless[self._things[~self._has_box & (self._is_vehicle | ~self._is_clear)]] = True
        shares = np.einsum("kn,knc->kc", weights * boxless[owners], self._allowed[owners])
        known = (weights * np.asarray(self._allowed.any(1))[owners]).sum(1) > _MIN_KNOWN_SHARE
        is_large = crops.regions[:, 2] > SMALL_REGION_M
        shares[:, :-1] *= any_kind | (is_large[:, None] == _IS_VEHICLE[:-1])
        allowed[~found] = shares[~found] > 1 - _MIN_KNOWN_SHARE
        allowed[~found, -1] |= shares[~found, :-1].max(1, initial=0) < _MIN_BOXLESS_SHARE[any_kind]
        samples = crops.inputs | {
            "allowed": allowed,
            "codes": codes.astype(np.float32),
            "sides": crops.regions[:, 2:4].astype(np.float32),
        }
        return take(samples, kept & (found | known))


def _least(costs: Floats, limit: float) -> Ints:
    """Return each row's column of least cost, or -1 if none is under `limit`."""
    return np.asarray(np.column_stack([np.full(len(costs), limit), costs]).argmin(1) - 1)
