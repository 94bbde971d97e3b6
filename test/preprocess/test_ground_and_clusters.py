import numpy as np
import pytest
from helpers import cuboid, floor
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from gbnet_ros.config import Config, load_config
from gbnet_ros.geometry.clusters import connect
from gbnet_ros.preprocess.preprocessor import preprocess


def cut(*parts, **settings):
    config = load_config(overrides=settings)
    frame = preprocess(np.vstack(parts), config)
    return frame.ground, frame.clusters()


def whole(clusters):
    return int((clusters.parents == np.arange(len(clusters))).sum())


def test_ground_follows_a_hill_that_breaks_the_plane():
    road = floor(reach_m=30, count=80_000)
    road[:, 2] += 0.12 * (road[:, 0] - 8).clip(0)
    ground, _ = cut(road)
    assert ground.mask.mean() > 0.99


def test_reflections_under_the_road_do_not_pull_it_down():
    road, mirrored = floor(), cuboid((5, 2, -4), (9, 5, -2.4), 300)
    ground, clusters = cut(road, mirrored)
    assert ground.mask[: len(road)].mean() > 0.995
    assert len(clusters) == 0


def test_a_table_top_that_hides_the_floor_is_not_ground():
    road, top = floor(), cuboid((3, -1, -0.96), (5, 1, -0.95))
    road = road[~((np.abs(road[:, 0] - 5) < 2.2) & (np.abs(road[:, 1]) < 1.5))]
    ground, _ = cut(road, top)
    assert not ground.mask[len(road) :].any()


def test_a_crown_is_apart_from_the_car_beneath_it():
    _, clusters = cut(
        floor(), cuboid((5, 2, -1.4), (9, 3.7, -0.2), 6000), cuboid((4, 1, 1.3), (9, 5, 2), 6000)
    )
    assert whole(clusters) == 2


def test_a_person_who_nearly_touches_a_wall_is_offered_as_a_piece():
    wall, person = (
        cuboid((6.22, -3, -1.7), (6.25, 3, 1), 9000),
        cuboid((5.6, 0, -1.7), (5.98, 0.5, 0), 900),
    )
    kerb = cuboid((5.9, 0, -1.48), (6.25, 0.5, -1.4), 100)
    _, clusters = cut(floor(), wall, person, kerb)
    assert whole(clusters) == 1
    assert any(
        clusters.points[a:b, 0].max() < 6.1
        for a, b in zip(clusters.starts[1:-1], clusters.starts[2:], strict=True)
    )


@pytest.mark.parametrize("seed", range(10))
def test_clusters_lie_between_those_of_a_short_and_a_long_radius(seed):
    points = cuboid((-3, -3, 0.2), (3, 3, 4), 250 + 60 * seed, seed)
    ids = connect(points, points[:, 2].copy(), np.arange(len(points)), 0.18)
    gaps = cdist(points, points, "chebyshev")
    short, long = (connected_components(gaps < radius)[1] for radius in (0.17, 0.6))
    together = ids[:, None] == ids
    assert together[short[:, None] == short].all()
    assert not together[long[:, None] != long].any()


def test_the_vehicles_own_roof_is_not_an_obstacle_but_a_person_beside_it_is():
    roof, person = (
        cuboid((-1, -0.6, -0.36), (0.8, 0.6, -0.3)),
        cuboid((0, 1.3, -0.9), (0.4, 1.7, 0)),
    )
    _, clusters = cut(floor(), roof, person)
    assert whole(clusters) == 1
    assert clusters.points[:, 1].min() > 1.2
    assert whole(cut(floor(), roof, person, **{"crop.find_body": False})[1]) == 2


def test_a_flat_thing_on_one_side_stays_an_obstacle():
    assert whole(cut(floor(), cuboid((0.8, -0.5, -0.8), (1.6, 0.5, -0.7)))[1]) == 1


def test_crop_and_body_boxes():
    parts = floor(), *(cuboid((x, -0.3, -1.5), (x + 0.6, 0.3, 0)) for x in (-8, 2, 8))
    settings = {"crop.box_m": (0, 50, -50, 50, 0, 5), "crop.body_m": (-1, 3, -1, 1, 0, 2)}
    ground, clusters = cut(*parts, **settings)
    assert whole(clusters) == 1
    assert clusters.points[:, 0].min() > 7.9
    assert ground.mask.sum() == len(parts[0])
    assert whole(cut(*parts)[1]) == 3
    assert Config().crop.body_m == (0,) * 6
