"""Segments, and the input that the point labeller gets of them."""

import numpy as np
import pytest

from gbnet_ros.geometry.clusters import Clusters
from gbnet_ros.inference import segments as columns
from gbnet_ros.inference.segment_input import PAIR_FEATURES, input_shapes, segment_input
from gbnet_ros.inference.segments import cut_segments

SHAPES = input_shapes(128, 8)


def blocks(seed, count, order=None):
    rng = np.random.default_rng(seed)
    points = rng.uniform(0, 1, (count, 200, 3)) * rng.uniform(0.01, 3, (count, 1, 3))
    points += rng.uniform((-40, -40, -0.1), (40, 40, 1), (count, 1, 3))
    points, ids = points.reshape(-1, 3).astype(np.float32), np.repeat(np.arange(count), 200)
    if order is not None:
        points, ids = points[order], (count - 1 - ids)[order]
    return Clusters.group(points, points[:, 2].copy(), ids.astype(np.int32), 1)


@pytest.mark.parametrize("seed", range(3))
def test_segments_are_small_parts_of_one_cluster_and_sum_their_points(seed):
    clusters = blocks(seed, 30)
    segments = cut_segments(clusters, 1.0)
    assert (segments.clusters[segments.owners] == clusters.spread(np.arange(30))).all()
    for number, (sums, span) in enumerate(zip(segments.sums, segments.spans, strict=True)):
        own = clusters.points[segments.owners == number]
        assert sums[columns.COUNT] == len(own)
        assert sums[1:4] / len(own) == pytest.approx(own.mean(0), abs=0.003)
        assert tuple(span) == (own[:, 2].min(), own[:, 2].max())
        assert np.ptp(own, axis=0).max() < 4


def test_a_wall_is_straight_in_spite_of_its_beams_offsets_and_a_hedge_is_not():
    rng = np.random.default_rng(0)
    y, z = np.meshgrid(np.arange(-2, 2, 0.02), np.arange(0.3, 2, 0.07))
    roughness = []
    for depths in (rng.normal(0, 0.03, (len(z), 1)) + 0 * y, rng.normal(0, 0.03, y.shape)):
        points = np.dstack([8.1 + depths, y, z]).reshape(-1, 3).astype(np.float32)
        clusters = Clusters.group(points, points[:, 2].copy(), np.zeros(len(points), np.int32), 1)
        sums = cut_segments(clusters, 1.0).sums.sum(0)
        roughness.append(sums[columns.ROUGH] / sums[columns.LINED])
    assert roughness == pytest.approx([0, 0.03], abs=0.008)


@pytest.mark.parametrize("count", [1, 3, 12, 100])
def test_each_segment_has_one_slot_and_its_neighbours_are_near_in_the_same_tile(count):
    segments = cut_segments(blocks(count, count), 1.0)
    tiled = segment_input(segments, 1.7, SHAPES)
    assert (tiled.segments.ravel()[tiled.slots] == np.arange(len(segments))).all()
    assert {name: values.shape[1:] for name, values in tiled.tensors.items()} == SHAPES
    assert all(np.isfinite(values).all() for values in tiled.tensors.values())
    centres = segments.sums[:, 1:4] / segments.sums[:, :1]
    tiles = zip(tiled.segments, tiled.tensors["neighbours"], tiled.tensors["pairs"], strict=True)
    for members, rows, pairs in tiles:
        offsets = centres[members[rows.astype(int)]] - centres[members, None]
        rises = pairs.reshape(*rows.shape, PAIR_FEATURES)[..., 0]
        np.testing.assert_allclose(rises, offsets[..., 2], atol=1e-4)
        assert np.linalg.norm(offsets, axis=-1).max() < 4.001


def test_the_first_neighbour_is_the_nearest():
    segments = cut_segments(blocks(0, 4), 1.0)
    tiled, centres = (
        segment_input(segments, 1.7, SHAPES),
        segments.sums[:, 1:4] / segments.sums[:, :1],
    )
    gaps = np.linalg.norm(centres - centres[:, None], axis=-1) + 99 * np.eye(len(centres))
    first = tiled.segments[0, tiled.tensors["neighbours"][0, tiled.slots, 0].astype(int)]
    near = gaps.min(1) < 3.9
    assert near.any()
    np.testing.assert_allclose(
        gaps[np.arange(len(gaps)), first][near], gaps.min(1)[near], atol=1e-3
    )


def test_the_input_is_the_same_to_the_bit_in_any_order_of_points_and_clusters():
    order = np.random.default_rng(0).permutation(60 * 200)
    first, second = (
        segment_input(cut_segments(blocks(1, 60, own), 1.0), 1.7, SHAPES) for own in (None, order)
    )
    for name, values in first.tensors.items():
        np.testing.assert_array_equal(values, second.tensors[name])
