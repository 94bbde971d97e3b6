import numpy as np
import pytest
from helpers import cuboid
from scipy.spatial.distance import cdist

from gbnet_ros.detection.proposals import merge_votes
from gbnet_ros.geometry.overlap import iou_3d
from gbnet_ros.inference.crops import crop, regions_of, small_regions
from gbnet_ros.inference.voxel_grid import LEADER_M, VoxelGrid


def grid_of(points):
    return VoxelGrid.of(points, points[:, 2].copy(), np.ones(len(points), bool))


def blocks(seed):
    corners = np.random.default_rng(seed).uniform((-30, -30, 0), (30, 30, 0.5), (25, 3))
    return np.vstack([cuboid(c, c + (2, 1, 2), 600, n) for n, c in enumerate(corners)])


@pytest.mark.parametrize("seed", range(3))
def test_crops_do_not_depend_on_the_order_of_points(seed):
    points = blocks(seed)
    grids = grid_of(points), grid_of(np.random.default_rng(seed).permutation(points))
    first, second = (crop(g, small_regions(g.seeds()[0]), "propose", 20, 1.7) for g in grids)
    assert len(first.points) > 100
    assert np.array_equal(first.points, second.points)
    assert np.array_equal(first.cues, second.cues)


@pytest.mark.parametrize("seed", range(3))
def test_each_point_is_near_its_voxel_and_each_seed_near_its_leader(seed):
    points = blocks(seed)
    grid = grid_of(points)
    assert np.array_equal(grid.owners >= 0, points[:, 2] > 0.2)
    kept = grid.owners >= 0
    assert np.abs(grid.points[grid.owners[kept]] - points[kept]).max() < 0.102
    seeds, leaders = grid.seeds()
    assert np.hypot(*(seeds - seeds[leaders]).T).max() < LEADER_M
    own = seeds[np.unique(leaders)]
    assert (cdist(own, own) + np.eye(len(own))).min() >= LEADER_M


@pytest.mark.parametrize("seed", range(3))
def test_a_box_comes_back_from_its_code(seed):
    rng = np.random.default_rng(seed)
    boxes = rng.uniform((-30, -30, 0.5, 0.5, 0.5, 1, -4), (30, 30, 2, 12, 3, 4, 4), (50, 7))
    regions = regions_of(boxes + rng.normal(0, 0.1, boxes.shape), rng.random(50) < 0.5)
    crops = crop(grid_of(blocks(seed)), regions, "confirm", 48, 1.7)
    assert np.diag(iou_3d(crops.decode(crops.encode(boxes)), boxes)) == pytest.approx(1, abs=1e-6)


def test_a_vehicle_and_its_mirror_image_give_one_occupancy_grid():
    points = np.mgrid[8.05:12:0.1, 4.05:4.5:0.1, 0.37:1.5:0.2].reshape(3, -1).T.astype(np.float32)
    first, second = (
        crop(
            grid_of(np.ascontiguousarray(points * np.float32((1, side, 1)))),
            np.array([[10, side * 4.8, 4.2, 1.7, side * 0.1]]),
            *("confirm", 48, 1.7),
        ).cues
        for side in (1, -1)
    )
    assert first[0, :448].sum() > 10
    assert first == pytest.approx(second, abs=0.01)


def test_regions_that_are_empty_or_off_the_grid_have_no_picks():
    regions = small_regions(np.array([[50.0, 50], [500, 0], [-500, -500]]))
    for points in (blocks(0), np.zeros((0, 3), np.float32)):
        crops = crop(grid_of(points), regions, "confirm", 48, 1.7)
        assert (crops.picks == -1).all()
        assert np.isfinite(crops.cues).all()


def test_votes_merge_for_one_object_and_stay_apart_for_two_side_by_side():
    person, car = (0.8, 0.7, 0.6, 1.7, 0), (0.8, 4, 1.7, 1.5)
    votes = [(10, 0, *person), (10.1, 0, *person), (10, 0.55, *person)]
    votes += [(10, 1, *car, 0.05), (11, 1, *car, np.pi - 0.05)]
    merged, best = merge_votes(np.array(votes), np.full(5, 0.9), np.arange(5) > 2)
    assert best.tolist() == [0, 2, 3]
    assert merged[:, [0, 1, 6]] == pytest.approx(
        np.array([[10.05, 0, 0], [10, 0.55, 0], [10.5, 1, 0]])
    )
