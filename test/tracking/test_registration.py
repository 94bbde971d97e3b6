"""The geometry under the evidence of motion, on seeded random inputs."""

import numpy as np
import pytest
from scipy.spatial import KDTree

from gbnet_ros.tracking.association import _nearest
from gbnet_ros.tracking.free_space import FREE, OCCUPIED, UNSEEN, RangeImage
from gbnet_ros.tracking.registration import compose, invert


@pytest.mark.parametrize("seed", range(3))
def test_a_pose_and_its_inverse_cancel(seed):
    first, second = np.random.default_rng(seed).uniform(-3, 3, (2, 3))
    assert compose(invert(first), compose(first, second)) == pytest.approx(second)


@pytest.mark.parametrize("count", [1, 5, 300])
def test_the_sweep_finds_what_a_tree_does(count):
    rng = np.random.default_rng(count)
    places, xy = rng.uniform(-50, 50, (100, 2)), rng.uniform(-40, 40, (count, 2))
    by_x = xy[:, 0].argsort()
    near = _nearest(places, xy, by_x, xy[by_x, 0].searchsorted(places[:, 0]))
    assert np.array_equal(near, KDTree(xy).query(places, range(1, min(count, 6) + 1))[1])


@pytest.mark.parametrize("beams", [16, 128])
def test_space_is_free_before_a_wall_and_unseen_behind_and_above_it(beams):
    def on_cylinder(bearings, slopes, radius):
        return radius * np.column_stack([np.cos(bearings), np.sin(bearings), slopes]) + eye

    rng, eye = np.random.default_rng(0), np.array([0, 0, 1.5])
    rays = np.meshgrid(np.arange(1024) * np.pi / 512, np.linspace(-0.27, 0.27, beams))
    wall = on_cylinder(*map(np.ravel, rays), 5).astype(np.float32)
    image = RangeImage.of(wall, eye, 1.0)
    bearings, slopes = rng.uniform(0, 7, 500), rng.uniform(-0.25, 0.25, 500)
    for radius, rise, verdict in ((4, 0, FREE), (5, 0, OCCUPIED), (6, 0, UNSEEN), (2, 1, UNSEEN)):
        places = on_cylinder(bearings, slopes + rise, radius) - (1, 2, 0)
        assert set(image.look(places, np.array([1.0, 2, 0]))) == {verdict}
