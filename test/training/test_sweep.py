"""The simulated sweep: its own truth, and a quick slice of benchmarks/sweep.py."""

import numpy as np
import pytest

from gbnet_training.simulation.scoring import score_ground, score_pipeline
from gbnet_training.simulation.sweep import trial
from gbnet_training.simulation.terrain import Surface
from gbnet_training.simulation.worlds import WORLDS


@pytest.mark.parametrize("world", WORLDS)
def test_rays_end_where_they_first_meet_the_terrain(world):
    rng = np.random.default_rng(0)
    terrain, eye = WORLDS[world][0](rng, 3, 6).terrain, np.array([0, 0, 1.5])
    rays = rng.normal((0, 0, -0.1), (1, 1, 0.2), (300, 3))
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    ranges = terrain.cast(eye, rays, 60)
    path = eye + rays * (np.linspace(0, 1, 200)[:, None] * ranges.clip(max=60))[..., None]
    clearance = path[..., 2] - terrain.height(path[..., :2])
    assert clearance.min() > -1e-6
    assert clearance[-1, np.isfinite(ranges)] == pytest.approx(0, abs=1e-6)


def test_a_seed_gives_the_same_scan_with_its_floor_at_the_true_level():
    first, second = (trial(9, mount="tilted") for _ in range(2))
    assert np.array_equal(first.xyz, second.xyz)
    assert np.abs(first.levelled[first.surfaces == Surface.FLOOR, 2]).mean() < 0.02


def test_the_truth_scores_as_right_and_all_or_no_ground_as_wrong():
    scan = trial(0, sensor="64 beams", mount="level")
    true = score_ground(scan, np.flatnonzero(scan.owners < 0))
    assert true.right
    assert (true.obstacles > 0, true.lost) == (True, ())
    everything = score_ground(scan, np.arange(len(scan.xyz)))
    assert (everything.person, len(everything.lost)) == (False, true.obstacles)
    assert not score_ground(scan, np.arange(0)).floor


def test_a_slice_of_the_sweep(pipeline):
    scores = [score_pipeline(trial(seed), pipeline) for seed in range(3000, 3036)]
    assert sum(not score.up for score in scores) == 0
    assert sum(not score.right for score in scores) <= 1
    assert sum(len(score.lost) for score in scores) <= 0.02 * sum(s.obstacles for s in scores)
