"""What counts as right in a trial of the sweep."""

from dataclasses import dataclass

import numpy as np

from gbnet_ros.cloud import Cloud
from gbnet_ros.config import CropConfig
from gbnet_ros.pipeline import Pipeline
from gbnet_ros.utils.arrays import Floats, Ints, Mask

from .sweep import Trial
from .terrain import Surface

MIN_RETURNS = 15  # An obstacle, a person or a floor with fewer is not scored.
MIN_OBSTACLE_M = 0.2
UP_DEG = 3.0
HEIGHT_M = 0.15
_NEAR_M = 10.0  # or half as far again as the nearest floor, for a high mount
_FLOOR_SHARE = 0.9
_KEPT_SHARE = 0.3
_PERSON_BOX_M = 2.5


@dataclass(frozen=True)
class Score:
    """Whatever the trial does not show counts as right."""

    up: bool
    height: bool  # reported, but no part of `right`
    floor: bool
    person: bool
    obstacles: int
    lost: tuple[int, ...]  # into the trial's things

    @property
    def right(self) -> bool:
        return self.up and self.floor and self.person


def near_floor(trial: Trial) -> Mask:
    floor = (trial.surfaces == Surface.FLOOR) & _in_range(trial)
    reach = np.hypot(*trial.levelled[:, :2].T)
    return floor & (reach < max(_NEAR_M, 1.5 * reach[floor].min(initial=np.inf)))


def up_error_deg(trial: Trial, up: Floats) -> float:
    return float(np.degrees(np.arccos(np.clip(trial.up @ up, -1, 1))))


def score_pipeline(trial: Trial, pipeline: Pipeline) -> Score:
    """Run the scan alone, with no transforms and no past."""
    pipeline.reset()
    result = pipeline.process(Cloud(trial.xyz))
    small = [found.id for found in result.objects if max(found.size) < _PERSON_BOX_M]
    ids = result.instances[_returns(trial, trial.person)]
    has_box = any(np.mean(ids == number) >= 0.5 for number in np.intersect1d(ids, small))
    is_seen = near_floor(trial).sum() >= MIN_RETURNS
    return Score(
        up_error_deg(trial, result.level.up) <= UP_DEG,
        not is_seen or abs(result.level.height_m - trial.height_m) <= HEIGHT_M,
        _has_floor(trial, result.is_labelled("ground")),
        has_box or len(ids) < MIN_RETURNS,
        *_obstacles(trial, result.instances > 0),
    )


def score_ground(trial: Trial, rows: Ints) -> Score:
    """Score a ground filter's `rows` as if all other returns were then boxed without fault."""
    ground = np.zeros(len(trial.xyz), bool)
    ground[rows] = True
    person = ground[_returns(trial, trial.person)]
    is_kept = len(person) < MIN_RETURNS or bool(person.mean() <= 0.5)
    return Score(True, True, _has_floor(trial, ground), is_kept, *_obstacles(trial, ~ground))


def _in_range(trial: Trial) -> Mask:
    return np.linalg.norm(trial.xyz, axis=1) > CropConfig().min_range_m


def _returns(trial: Trial, thing: int | None) -> Ints:
    return np.flatnonzero((trial.owners == thing) & _in_range(trial))


def _has_floor(trial: Trial, ground: Mask) -> bool:
    near = ground[near_floor(trial)]
    return len(near) < MIN_RETURNS or bool(near.mean() >= _FLOOR_SHARE)


def _obstacles(trial: Trial, kept: Mask) -> tuple[int, tuple[int, ...]]:
    tall = [n for n in trial.obstacles if trial.things[n].size[2] >= MIN_OBSTACLE_M]
    seen = {n: rows for n in tall if len(rows := _returns(trial, n)) >= MIN_RETURNS}
    return len(seen), tuple(n for n, rows in seen.items() if kept[rows].mean() < _KEPT_SHARE)
