"""Road users wherever they stand: PAE proposes, and GBNet confirms and gives the box."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import expit, softmax

from gbnet_ros.config import Config
from gbnet_ros.detection.candidates import Candidates, ClassMap
from gbnet_ros.detection.pooling import blended, pooled
from gbnet_ros.detection.proposals import VEHICLES, Proposals, Proposer
from gbnet_ros.geometry.boxes import contains, extend_boxes
from gbnet_ros.geometry.overlap import iou_bev, suppress
from gbnet_ros.inference.backend import open_stage
from gbnet_ros.inference.bundle import Bundle
from gbnet_ros.inference.crops import Crops, crop, footprints_of, regions_of
from gbnet_ros.inference.onnx_runtime import OnnxRuntime
from gbnet_ros.inference.voxel_grid import VoxelGrid
from gbnet_ros.preprocess.frame import PreprocessedFrame
from gbnet_ros.utils.arrays import Floats, Ints, Mask

_LEAST_VOTES = (0.25, 0.5)  # the probability of a person, and of a vehicle, that is worth a look
_LEAST_CLUSTER = 0.25  # likewise, from the classifier of clusters
_SAME_REGION_IOU = 0.42  # two people's squares, 0.35 m apart
_MAX_PROPOSALS = 200  # Thrice a busy street's. It bounds the time.
# Two boxes are of one object if they share this much of the smaller. People's boxes are loose.
_SHARED_BY_PEOPLE, _SHARED_BY_OTHERS = 0.5, 0.35
_VEHICLE_PRIORITY = 0.3  # a vehicle comes before the driver who is seen through its window
# A sensor rides on a box if it is this far inside the footprint, and within this of the top.
_CARRY_INSET_M, _MAST_M = 0.4, 1.0


class RoadUserFinder:
    """Serves a bundle's `proposer` and `confirmer`, beside its classifier of clusters."""

    def __init__(self, stages: tuple[Bundle, Bundle], config: Config, class_map: ClassMap) -> None:
        proposer, confirmer = stages
        self._proposer = Proposer(open_stage(proposer, config), proposer.manifest)
        self._confirmer, self._contract = open_stage(confirmer, config), confirmer.manifest
        on_cpu = self._confirmer.name == OnnxRuntime.name
        self._pool = ThreadPoolExecutor(1) if on_cpu and config.threads != 1 else None
        self._class_map, names = class_map, class_map.names
        self._theirs = [self._contract.classes.index(name) for name in self._contract.boxed]
        self._ours = [names.index(name) for name in self._contract.boxed]
        self._is_vehicle = np.isin(self._contract.boxed, VEHICLES)

    def start(self, frame: PreprocessedFrame) -> Callable[[Candidates], Candidates]:
        """Begin to propose, on the CPU beside the caller's work, and return how to finish.

        That takes the classified clusters, and returns them as scenery, with the road users as
        their `confirmed`.
        """
        propose = partial(self._propose, frame)
        wait = self._pool.submit(propose).result if self._pool else propose
        return lambda clusters: self._finish(frame, *wait(), clusters)

    def _propose(self, frame: PreprocessedFrame) -> tuple[VoxelGrid, Proposals]:
        grid = VoxelGrid.of(frame.points, frame.ground.heights, frame.obstacles)
        return grid, self._proposer.propose(grid, frame.level.height_m, _LEAST_VOTES)

    def _finish(
        self, frame: PreprocessedFrame, grid: VoxelGrid, votes: Proposals, clusters: Candidates
    ) -> Candidates:
        config, probs = frame.config.objects, clusters.class_probs[:, self._ours]
        regions = _distinct(votes, self._from_clusters(clusters))
        regions = regions[: min(_MAX_PROPOSALS, config.max_named)]
        class_probs = clusters.class_probs + probs.sum(1, keepdims=True) * self._class_map.unknown
        class_probs[:, self._ours] = 0
        scenery = replace(clusters, class_probs=class_probs)
        if not len(regions):
            return scenery
        crops = crop(grid, regions, "confirm", self._contract.points, frame.level.height_m)
        confirmed = self._confirm(crops, votes, clusters, config.min_score)
        return replace(scenery, confirmed=_without_own_vehicle(confirmed, frame.eyes))

    def _from_clusters(self, clusters: Candidates) -> Proposals:
        probs = clusters.class_probs[:, self._ours]
        rows = np.flatnonzero(probs.sum(1) > _LEAST_CLUSTER)
        is_vehicle = self._is_vehicle[probs[rows].argmax(1)]
        scores = probs[rows].sum(1) * (1 + clusters.box_quality[rows]) / 2
        return Proposals(regions_of(clusters.amodal_boxes[rows], is_vehicle), scores, is_vehicle)

    def _confirm(
        self, crops: Crops, votes: Proposals, clusters: Candidates, min_score: float
    ) -> Candidates:
        class_map = self._class_map
        logits, codes = self._confirmer.run(crops.inputs)
        probs, boxes = softmax(logits, axis=1)[:, self._theirs], crops.decode(codes)
        opinions = clusters.class_probs[:, self._ours], clusters.visible_boxes
        probs = pooled(probs, boxes, self._is_vehicle, votes, *opinions)
        probs[crops.picks[:, 0] < 0] = 0
        # The confirmer does not say what else it might be.
        scenery = ~class_map.amodal / np.count_nonzero(~class_map.amodal)
        class_probs = (1 - probs.sum(1, keepdims=True)) * scenery
        class_probs[:, self._ours] = probs
        found = Candidates(class_probs, expit(codes[:, -1]), boxes, boxes)
        classes, scores = class_map.decide(found.class_probs, found.box_quality, min_score)
        rows = np.flatnonzero(class_map.amodal[classes])
        is_vehicle = self._is_vehicle[probs[rows].argmax(1)]
        boxes[rows[is_vehicle]] = blended(boxes[rows[is_vehicle]], clusters.amodal_boxes)
        return found.take(rows[_without_doubles(boxes[rows], scores[rows], is_vehicle)])


def _without_own_vehicle(found: Candidates, eyes: Floats) -> Candidates:
    """A box that carries a sensor is no other road user. Its points stay obstacles."""
    beyond = np.array(
        [(-_CARRY_INSET_M, -_CARRY_INSET_M, 0), (-_CARRY_INSET_M, -_CARRY_INSET_M, _MAST_M)]
    )
    carriers = extend_boxes(found.amodal_boxes, np.tile(beyond, (len(found), 1, 1)))
    return found.take(np.flatnonzero(~contains(carriers, eyes).any(1)))


def _distinct(votes: Proposals, clusters: Proposals) -> Floats:
    """Of two for one place keep the truer: a vehicle's from a cluster, a person's from votes."""
    both = Proposals._make(np.concatenate(pair) for pair in zip(votes, clusters, strict=True))
    from_cluster = np.arange(len(both.scores)) >= len(votes.scores)
    order = np.argsort(-both.scores - 0.5 * (from_cluster == both.is_vehicle), kind="stable")
    order = order[: 4 * _MAX_PROPOSALS]
    kinds = both.is_vehicle[order].astype(int)
    leaders = suppress(footprints_of(both.regions[order]), kinds, _SAME_REGION_IOU, 1)
    return both.regions[order[np.unique(leaders)]]


def _without_doubles(boxes: Floats, scores: Floats, is_vehicle: Mask) -> Ints:
    """Non-maximum suppression by the share of the smaller footprint. Return the rows to keep."""
    areas, ious = boxes[:, 3] * boxes[:, 4], iou_bev(boxes, boxes)
    shared = ious / (1 + ious) * (areas + areas[:, None]) / np.minimum(areas, areas[:, None])
    clash = shared > np.where(
        is_vehicle | is_vehicle[:, None], _SHARED_BY_OTHERS, _SHARED_BY_PEOPLE
    )
    kept: list[int] = []
    for row in np.argsort(
        -scores - _VEHICLE_PRIORITY * is_vehicle * scores, kind="stable"
    ).tolist():
        if not clash[row, kept].any():
            kept.append(row)
    return np.array(kept, int)
