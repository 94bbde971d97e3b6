"""Samples for whole-scene networks, made with the node's own sampler."""

import numpy as np
from numpy.random import Generator

from gbnet_ros.config import Config
from gbnet_ros.errors import InputError
from gbnet_ros.geometry.boxes import move_boxes, yaw_matrix
from gbnet_ros.inference.bundle import Contract, Task
from gbnet_ros.inference.scene_input import CHANNELS
from gbnet_ros.preprocess.frame import PreprocessedFrame
from gbnet_ros.preprocess.preprocessor import ENVIRONMENTS
from gbnet_ros.utils.arrays import Floats, Ints

from ..samples import Samples

_MAX_BOXES = 64  # VoteNet's
_SCALES = (0.93, 1.08)  # mild, as size tells classes apart
# Errors of the wall alignment and of levelling: small as a rule, and now and then several times so.
_YAW_SIGMA, _YAW_OUTLIER_GAIN, _YAW_OUTLIER_SHARE = 0.06, 8, 0.12
_LIFT_SIGMA_M, _LIFT_OUTLIER_GAIN, _LIFT_OUTLIER_SHARE = 0.015, 5, 0.15
_TILT_SIGMA = 0.008


def scene_contract(task: Task, classes: tuple[str, ...], points: int, config: Config) -> Contract:
    return Contract(
        task=task,
        classes=classes,
        boxed=classes if task == "detect" else (),
        points=points,
        channels=CHANNELS,
        normalisation="levelled",
        voxel_m=ENVIRONMENTS[config.scene].voxel_m,
    )


def scene_sample(
    frame: PreprocessedFrame, contract: Contract, owners: Ints, labels: Ints, boxes: Floats
) -> Samples:
    """Return one sample. Input point i belongs to thing `owners[i]`, and things have `labels`.

    `boxes` is [things, 8], levelled, with a class last: -1 for a thing that is not to be found.
    """
    sampler = frame.scene_sampler
    if sampler is None:
        raise InputError("a training cloud shows no surface: remove it")
    scene = sampler.sample(contract.points)
    things = frame.gather(owners)[sampler.sampled_rows(scene)]
    kept = np.flatnonzero(boxes[:, 7] >= 0)[:_MAX_BOXES]
    numbers = np.full(len(boxes), -1, np.int8)
    numbers[kept] = np.arange(len(kept))
    padded = np.tile(np.array([0, 0, 0, 1, 1, 1, 0, -1], np.float32), (_MAX_BOXES, 1))
    padded[: len(kept)] = np.column_stack(
        [move_boxes(boxes[kept], yaw_matrix(-scene.yaw), 0), boxes[kept, 7]]
    )
    sample = {
        "points": scene.points,
        "labels": labels[things].astype(np.int8),
        "owners": numbers[things],
        "boxes": padded,
    }
    return {key: values[None] for key, values in sample.items()}


def augment_scenes(samples: Samples, rng: Generator, *, any_turn: bool = False) -> Samples:
    """Mirror, turn and rescale each scene."""
    count = len(samples["points"])
    mirror = rng.choice([-1.0, 1.0], (count, 1))
    yaw = _heavy_tailed(rng, count, _YAW_SIGMA, _YAW_OUTLIER_GAIN, _YAW_OUTLIER_SHARE)
    yaw += any_turn * rng.integers(4, size=(count, 1)) * np.pi / 2
    scale = rng.uniform(*_SCALES, (count, 1, 1))
    cos, sin, zero = np.cos(yaw), np.sin(yaw), 0 * yaw
    matrix = np.hstack([cos, sin, zero, -sin * mirror, cos * mirror, zero, zero, zero, zero + 1])
    both = np.zeros((count, 6, 6), np.float32)
    both[:, 3:, 3:] = matrix.reshape(-1, 3, 3)
    both[:, :3, :3] = both[:, 3:, 3:] * scale
    both[:, :2, 2] += rng.normal(0, _TILT_SIGMA, (count, 2))
    lift = _heavy_tailed(rng, count, _LIFT_SIGMA_M, _LIFT_OUTLIER_GAIN, _LIFT_OUTLIER_SHARE)
    points, boxes = samples["points"] @ both, samples["boxes"].copy()
    boxes[..., :3] = boxes[..., :3] @ both[:, :3, :3]
    boxes[..., 3:6] *= scale
    boxes[..., 6] = boxes[..., 6] * mirror + yaw
    points[..., 2] += lift
    boxes[..., 2] += lift
    return samples | {"points": points, "boxes": boxes}


def _heavy_tailed(rng: Generator, count: int, sigma: float, gain: int, share: float) -> Floats:
    errors = rng.normal(0, sigma, (count, 1))
    return errors * rng.choice([1, gain], (count, 1), p=[1 - share, share])
