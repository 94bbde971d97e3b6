import numpy as np
import pytest
import shapely
from helpers import cuboid, rotation

from gbnet_ros.geometry.boxes import contains, footprints, longest_first, move_boxes
from gbnet_ros.geometry.clusters import Clusters
from gbnet_ros.geometry.overlap import iou_3d, iou_bev, suppress
from gbnet_ros.geometry.sampling import farthest_points, nearest_picks
from gbnet_ros.inference.cluster_features import cluster_features, decode_boxes, encode_boxes


def random_boxes(seed, count=30):
    return np.random.default_rng(seed).uniform(
        (-4, -4, 0, 0.3, 0.3, 0.5, -7), (4, 4, 1, 5, 5, 2, 7), (count, 7)
    )


def view(points, count=32):
    points = np.asarray(points, np.float32)
    clusters = Clusters.group(points, points[:, 2].copy(), np.zeros(len(points), np.int32), 1)
    return cluster_features(clusters, count, 1.7)


def test_iou_of_cases_worked_on_paper():
    square = np.array([[0, 0, 0, 2, 2, 1, 0.0]])
    others = np.array([[1, 0, 0, 2, 2, 1, 0], [0, 0, 9, 2, 2, 1, np.pi / 4], [5, 0, 0, 2, 2, 1, 0]])
    assert iou_bev(square, others)[0] == pytest.approx([1 / 3, 2**-0.5, 0], abs=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_iou_survives_rigid_motion_and_relabelling_of_sides(seed):
    a, b = random_boxes(seed), random_boxes(seed + 100)
    moved = [move_boxes(boxes, rotation(yaw=37 * seed + 5), (9, -3, 1)) for boxes in (a, b)]
    assert iou_bev(longest_first(moved[0]), moved[1]) == pytest.approx(iou_bev(b, a).T, abs=1e-4)
    assert (longest_first(a)[:, 3] >= longest_first(a)[:, 4]).all()


@pytest.mark.parametrize("seed", range(8))
def test_iou_agrees_with_shapely_also_where_edges_coincide(seed):
    a, b = random_boxes(seed), random_boxes(seed + 100)
    if seed % 2:
        a, b = (
            np.column_stack([v[:, :6].round() + np.repeat([0, 1], 3), v[:, 6].round() * np.pi / 2])
            for v in (a, b)
        )
    first, second = shapely.polygons(footprints(a))[:, None], shapely.polygons(footprints(b))
    shared = shapely.area(shapely.intersection(first, second, grid_size=1e-7))
    assert iou_bev(a, b) == pytest.approx(
        shared / (shapely.area(first) + shapely.area(second) - shared), abs=1e-5
    )
    tops, bottoms = ([v[:, 2] + s * v[:, 5] / 2 for v in (a, b)] for s in (1, -1))
    shared *= (np.minimum.outer(*tops) - np.maximum.outer(*bottoms)).clip(0)
    volumes = np.add.outer(a[:, 3:6].prod(1), b[:, 3:6].prod(1))
    assert iou_3d(a, b) == pytest.approx(shared / (volumes - shared), abs=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_nms_keeps_boxes_apart_and_each_other_box_yields_to_a_better_one(seed):
    boxes, classes = random_boxes(seed, 60), np.arange(60) % 2
    leaders, ious = suppress(boxes, classes, 0.2, 0.4), iou_3d(boxes, boxes)
    close, kept = ious > np.where(classes[:, None] == classes, 0.2, 0.4), np.unique(leaders)
    assert np.array_equal(close[np.ix_(kept, kept)], np.eye(len(kept), dtype=bool))
    assert close[np.arange(60), leaders].all()
    assert (leaders <= np.arange(60)).all()


@pytest.mark.parametrize("seed", range(5))
def test_box_codes_round_trip(seed):
    whole, seen = random_boxes(seed), random_boxes(seed + 100)
    decoded = decode_boxes(encode_boxes(whole, seen), seen)
    assert np.diag(iou_bev(decoded, whole)) == pytest.approx(1, abs=1e-4)
    assert decoded[:, [2, 5]] == pytest.approx(whole[:, [2, 5]])


@pytest.mark.parametrize("yaw", range(0, 180, 25))
def test_the_box_of_two_seen_sides_follows_them(yaw):
    sides = np.vstack(
        [cuboid((0, 0, 0.3), (4, 0.02, 1.4), 300), cuboid((0, 0, 0.3), (0.02, 1.7, 1.4), 150)]
    )
    points = sides @ rotation(yaw=yaw).T + (10, 4, 0)
    boxes = longest_first(view(points).boxes)
    assert abs(np.sin(boxes[0, 6] - np.radians(yaw))) < 0.05
    assert contains(boxes, points, 1e-3).all()


@pytest.mark.parametrize(
    "points",
    [
        [(5, 0, 1)],
        [(5, 0, 1)] * 900,
        [(x, 0, 1) for x in range(9)],
        [(0, 0, z) for z in range(9)],
        cuboid((1, 1, 1), (2, 2, 1)),
    ],
    ids=["one point", "copies", "line", "overhead", "plane"],
)
def test_degenerate_clusters_get_finite_boxes(points):
    views = view(points)
    assert all(np.isfinite(values).all() for values in (views.boxes, views.points, views.cues))
    assert (views.boxes[:, 3:6] > 0).all()


@pytest.mark.parametrize("count", [7, 100, 5000])
def test_the_sample_depends_on_geometry_alone(count):
    points = cuboid((5, 0, 0), (9, 2, 1.5), count).round(1)  # with many ties
    first, second = view(points), view(np.random.default_rng(1).permutation(points))
    assert np.array_equal(first.points, second.points)
    assert np.array_equal(first.cues, second.cues)


def test_picks_are_farthest_and_labels_return_by_the_nearest():
    points, starts = cuboid((0, 0, 0), (1, 1, 1), 60), np.array([0, 60])
    (picks,) = farthest_points(points, starts, 16)
    gaps = np.linalg.norm(points[:, None] - points[picks], axis=-1)
    assert picks[0] == points[:, 2].argmin()
    assert picks[1:].tolist() == [gaps[:, :slot].min(1).argmax() for slot in range(1, 16)]
    assert np.array_equal(nearest_picks(points, starts, picks[None]), gaps.argmin(1))
