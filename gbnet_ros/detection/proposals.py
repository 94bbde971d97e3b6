"""Proposals for road users that need no cluster: seeds vote for centres, and the votes merge."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from gbnet_ros.inference.backend import Backend
from gbnet_ros.inference.bundle import Contract
from gbnet_ros.inference.crops import crop, regions_of, small_regions
from gbnet_ros.inference.voxel_grid import VoxelGrid
from gbnet_ros.utils.arrays import Floats, Ints, Mask, kernel

VEHICLES = ("car", "truck")
_MAX_SEEDS = 2500  # in each of the two rounds, nearest first: thrice a street's, to bound the time
_LOOK_CLOSER = 0.05  # A leader with this probability of a person has its followers vote too.
# Votes are for one object within this: half the gap between two people, or most of a car's width.
_SAME_PERSON_M, _SAME_VEHICLE_M = 0.3, 1.3
_SAME_VEHICLE_LENGTHS = 0.3  # Along a bus, votes scatter more.


class Proposals(NamedTuple):
    """Best first."""

    regions: Floats  # [P, 5]
    scores: Floats  # [P], the probability of its best vote
    is_vehicle: Mask  # [P]


class Proposer:
    def __init__(self, backend: Backend, contract: Contract) -> None:
        self._backend, self._contract = backend, contract
        is_vehicle = np.isin(contract.classes, VEHICLES)
        is_person = np.isin(contract.classes, contract.boxed) & ~is_vehicle
        self._kinds = np.column_stack([is_person, is_vehicle])

    def propose(
        self, grid: VoxelGrid, sensor_height_m: float, least: tuple[float, float]
    ) -> Proposals:
        """Merge the votes that reach the `least` probability: for a person, and for a vehicle.

        A third of the seeds vote first, and the others only where there may be a person.
        """
        seeds, leaders = grid.seeds()
        leads = leaders == np.arange(len(seeds))
        first = _nearest(seeds, leads)
        probs, boxes = self._vote(grid, seeds[first], sensor_height_m)
        wanted = np.isin(leaders, first[probs[:, 0] > _LOOK_CLOSER]) & ~leads
        more = self._vote(grid, seeds[_nearest(seeds, wanted)], sensor_height_m)
        probs, boxes = np.vstack([probs, more[0]]), np.vstack([boxes, more[1]])
        is_vehicle, scores = probs.argmax(1) == 1, probs.max(1)
        order = np.argsort(-scores, kind="stable")
        order = order[(scores >= np.where(is_vehicle, least[1], least[0]))[order]]
        merged, best = merge_votes(boxes[order], scores[order], is_vehicle[order])
        best = order[best]
        return Proposals(regions_of(merged, is_vehicle[best]), scores[best], is_vehicle[best])

    def _vote(
        self, grid: VoxelGrid, seeds: Floats, sensor_height_m: float
    ) -> tuple[Floats, Floats]:
        """Return each seed's probabilities [S, 2] of a person and of a vehicle, and its box."""
        if not len(seeds):
            return np.zeros((0, 2)), np.zeros((0, 7))
        crops = crop(grid, small_regions(seeds), "propose", self._contract.points, sensor_height_m)
        logits, codes = self._backend.run(crops.inputs)
        return softmax(logits, axis=1) @ self._kinds, crops.decode(codes)


def _nearest(seeds: Floats, chosen: Mask) -> Ints:
    rows = np.flatnonzero(chosen)
    if len(rows) > _MAX_SEEDS:
        rows = rows[np.argsort(np.hypot(*seeds[rows].T), kind="stable")[:_MAX_SEEDS]]
    return rows


@kernel
def merge_votes(boxes: Floats, scores: Floats, is_vehicle: Mask) -> tuple[Floats, Ints]:
    """Average each vote [V, 7] with the weaker ones around it. The votes come best first.

    Return the means, and the best vote of each.
    """
    merged, best, count = np.empty_like(boxes), np.empty(len(boxes), np.int64), 0
    taken, total = np.zeros(len(boxes), np.bool_), np.empty(9)
    for i in range(len(boxes)):
        if taken[i]:
            continue
        across = _SAME_VEHICLE_M if is_vehicle[i] else _SAME_PERSON_M
        along = max(across, _SAME_VEHICLE_LENGTHS * boxes[i, 3] * is_vehicle[i])
        cos, sin = np.cos(boxes[i, 6]), np.sin(boxes[i, 6])
        total[:] = 0
        for j in range(i, len(boxes)):
            x, y = boxes[j, 0] - boxes[i, 0], boxes[j, 1] - boxes[i, 1]
            near = ((cos * x + sin * y) / along) ** 2 + ((cos * y - sin * x) / across) ** 2 < 1
            if j == i or (near and not taken[j] and is_vehicle[j] == is_vehicle[i]):
                taken[j], weight = True, scores[j] ** 2
                for k in range(6):
                    total[k] += weight * boxes[j, k]
                # A box turned by half a turn is the same box.
                total[6] += weight * np.sin(2 * boxes[j, 6])
                total[7] += weight * np.cos(2 * boxes[j, 6])
                total[8] += weight
        for k in range(6):
            merged[count, k] = total[k] / total[8]
        merged[count, 6], best[count] = np.arctan2(total[6], total[7]) / 2, i
        count += 1
    return merged[:count], best[:count]
