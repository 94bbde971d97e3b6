"""Data sets that fit in memory as equally long point sets, and their augmentation."""

from abc import abstractmethod
from pathlib import Path

import numpy as np
from numpy.random import Generator

from gbnet_ros.geometry.boxes import turn
from gbnet_ros.geometry.sampling import farthest_points, nearest_picks, to_unit_sphere
from gbnet_ros.inference.bundle import Contract
from gbnet_ros.utils.arrays import Floats, Mask

from ..recipe import Augmentation, Recipe
from ..samples import Samples
from .base import Dataset

# The depth buffer of a one-sided view: its cells a side, and how far behind a cell's nearest point
# others still show, in radii of the shape. 1,024 points leave holes in a finer one.
_VIEW_CELLS = 18
_VIEW_DEPTH = 0.15
_MAX_VIEW_ELEVATION = 0.7  # A robot looks down on things by up to 40 degrees.
_BOX_YAW_SIGMA = 0.1  # the error of a fitted box's heading


Splits = tuple[Samples, Samples, Samples]  # training, validation, test


class Shapes(Dataset):
    """Each split has z-up `points` [S, P, C], `labels` [S] or [S, P], and perhaps `category`."""

    def __init__(self, data: Path, recipe: Recipe) -> None:
        super().__init__(data, recipe)
        self.spec = recipe.data
        self.contract, self.splits = self.read()

    @abstractmethod
    def read(self) -> tuple[Contract, Splits]:
        """Read the whole set from `self.data`."""

    def training(self, seed: int, epoch: int) -> Samples:
        rng, augment = np.random.default_rng([seed, epoch]), self.spec.augment
        shapes = self.splits[0]
        points = _distort(shapes["points"], augment, rng)
        samples = self._sample(
            shapes | {"points": points}, _seen(points, augment.one_sided, rng), rng
        )
        samples["points"][..., :3] += rng.uniform(
            -augment.shift, augment.shift, (len(points), 1, 3)
        )
        return samples

    def validation(self) -> Samples:
        return self._fixed(self.splits[1])

    def test(self) -> Samples:
        return self._fixed(self.splits[2])

    def _fixed(self, shapes: Samples) -> Samples:
        rng, points = np.random.default_rng(0), shapes["points"]
        if self.spec.score_one_sided:
            points = _distort(points, Augmentation(rotate="quarters"), rng)
        seen = _seen(points, float(self.spec.score_one_sided), rng)
        return self._sample(
            shapes | {"points": points}, seen, rng, carry=shapes["labels"].ndim == 2
        )

    def _sample(
        self, shapes: Samples, seen: Mask, rng: Generator, *, carry: bool = False
    ) -> Samples:
        """Pick the network's points among those seen.

        With `carry`, labels stay on all seen points (-1 on others), and `nearest` gives each one's
        nearest pick: scoring then goes as in the node, over more points than the network takes.
        """
        flat, counts = shapes["points"][seen], seen.sum(1)
        xyz, starts = np.ascontiguousarray(flat[:, :3]), np.append(0, np.cumsum(counts))
        if self.spec.sampler == "farthest":
            picks = farthest_points(xyz, starts, self.spec.points)
            points = flat[picks]
            if self.contract.normalisation == "unit_sphere":
                points = to_unit_sphere(points)
        else:
            slots = np.arange(self.spec.points)
            picks = starts[:-1, None] + np.array([rng.permutation(n)[slots % n] for n in counts])
            points = flat[picks]
        samples = shapes | {"points": points}
        if carry:
            samples["nearest"] = np.zeros(seen.shape, np.int32)
            samples["nearest"][seen] = nearest_picks(xyz, starts, picks)
            samples["labels"] = np.where(seen, shapes["labels"], -1)
        elif shapes["labels"].ndim == 2:
            samples["labels"] = shapes["labels"][seen][picks]
        return samples


def _distort(points: Floats, augment: Augmentation, rng: Generator) -> Floats:
    count, moved = len(points), points.copy()
    xyz = moved[..., :3]
    xyz *= rng.uniform(1 / augment.scale, augment.scale, (count, 1, 3)).astype(np.float32)
    if augment.rotate != "none":
        # The node turns a cluster to its box's axes, which leaves four headings and some error.
        quarters = rng.integers(4, size=count) * np.pi / 2 + rng.normal(0, _BOX_YAW_SIGMA, count)
        yaw = quarters if augment.rotate == "quarters" else rng.uniform(0, 2 * np.pi, count)
        xyz[..., :2] = turn(xyz[..., :2], yaw[:, None].astype(np.float32))
    if augment.jitter:
        xyz += augment.jitter * rng.standard_normal(xyz.shape, np.float32)
    return moved


def _seen(points: Floats, share: float, rng: Generator) -> Mask:
    """For a share of the shapes, keep the points that a depth buffer shows from one side."""
    seen = np.ones(points.shape[:2], bool)
    cut = np.flatnonzero(rng.random(len(points)) < share)
    xyz = points[cut, :, :3]
    ahead, across = np.moveaxis(turn(xyz[..., :2], rng.uniform(0, 2 * np.pi, (len(cut), 1))), -1, 0)
    depth, up = np.moveaxis(
        turn(
            np.stack([ahead, xyz[..., 2]], -1), rng.uniform(0, _MAX_VIEW_ELEVATION, (len(cut), 1))
        ),
        -1,
        0,
    )
    column, row = (
        ((v + 1) * _VIEW_CELLS / 2).astype(int).clip(0, _VIEW_CELLS - 1) for v in (across, up)
    )
    cells = (np.arange(len(cut))[:, None] * _VIEW_CELLS + row) * _VIEW_CELLS + column
    front = np.full(len(cut) * _VIEW_CELLS**2, np.inf)
    np.minimum.at(front, cells.ravel(), depth.ravel())
    seen[cut] = depth < front[cells] + _VIEW_DEPTH
    return seen
