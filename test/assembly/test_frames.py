"""Bags with several sensors, or parts of turns, through the pipeline."""

import numpy as np
import pytest
from helpers import cuboid, packed_cloud, transform, write_bag
from sensor_rigs import DRUM_SPEED_M_S, MOUNTS, cloud_entry, mounts, stamp_of, view, yard

from gbnet_ros.assembly.scans import MISSING
from gbnet_ros.cloud import Cloud
from gbnet_ros.datasets.truth import Coverage, Objects, Truth
from gbnet_ros.evaluation.inputs import EvaluationInput
from gbnet_ros.evaluation.messages import truth_messages
from gbnet_ros.io.recordings import open_recordings
from gbnet_ros.io.types import deserialise
from gbnet_ros.replay import replay

WORLD, STATIC = yard(), ("/tf_static", 0, mounts())


def results(pipeline, tmp_path, entries, topics=None):
    bag = write_bag(tmp_path / "bag", *sorted(entries, key=lambda entry: entry[1]))
    return [result for _, result in replay(pipeline, open_recordings([bag], topics)[0])]


def both(frames, topic=None):
    phases = {"front": 0, "rear": 0.01}
    return [
        cloud_entry(WORLD, name, n / 10 + at, topic)
        for n in range(frames)
        for name, at in phases.items()
    ]


def drum(result):
    (found,) = [found for found in result.objects if found.center[1] > 3]
    return found


@pytest.mark.parametrize("topic", [None, "/points"])
def test_an_object_keeps_its_id_from_one_lidars_view_to_the_others(pipeline, tmp_path, topic):
    found = results(pipeline, tmp_path, [STATIC, *both(18, topic)], topic or ["/front", "/rear"])
    found = found[1:17]  # On one topic, the first cloud goes out before the other sensor is known.
    assert {(r.cloud.frame_id, r.warnings, r.error, len(r.objects)) for r in found} == {
        ("front", (), "", 3)
    }
    assert len({drum(result).id for result in found}) == 1
    for result, sensor in ((found[0], 0), (found[-1], 1)):
        rows = np.flatnonzero(result.instances == drum(result).id)
        assert set(result.cloud.sensors.of(rows)) == {sensor}
    assert drum(found[-1]).velocity[0] == pytest.approx(-DRUM_SPEED_M_S, abs=0.5)
    assert np.allclose(found[0].cloud.sensors.origins, [(0, 0, 0), (-2, 0, -0.4)])


def test_when_the_first_sensor_stalls_the_other_goes_on_with_the_same_tracks(pipeline, tmp_path):
    entries = [e for e in both(8) if e[0] == "/rear" or e[1] < stamp_of(0.35)]
    found = results(pipeline, tmp_path, [STATIC, *entries], "/front,/rear")
    assert [any(f"{MISSING}: no clouds from 'front'" in w for w in r.warnings) for r in found] == [
        False
    ] * 4 + [True] * 4
    posts = [o for result in found for o in result.objects if o.center[0] < -9]
    assert (len(posts), len({post.id for post in posts})) == (8, 1)
    assert all(r.level.height_m == pytest.approx(MOUNTS["front"][0][2], abs=0.05) for r in found)


def test_ranges_and_missing_returns_count_from_each_returns_own_sensor(pipeline, tmp_path):
    rays = np.random.default_rng(0).normal(0, 1, (900, 3))
    rays[:, 2] = np.abs(rays[:, 2])
    misses = 50 * rays / np.linalg.norm(rays, axis=1, keepdims=True)
    junk = np.vstack([np.zeros((200, 3)), cuboid((0.05, 0, 0), (0.2, 0.1, 0.1), 200), misses])
    rear = packed_cloud(np.vstack([view(WORLD, "rear", 0), junk]), frame_id="rear", stamp_ns=10**9)
    entries = [STATIC, cloud_entry(WORLD, "front", 0), ("/rear", 10**9, rear)]
    (result,) = results(pipeline, tmp_path, entries, "/front,/rear")
    assert not result.labels[-1300:-900].any()
    assert result.is_labelled("noise")[-900:].all()
    assert len(result.objects) == 3


def test_a_blind_sensor_is_named(pipeline, tmp_path):
    rear = packed_cloud(np.full((5000, 3), np.nan), frame_id="rear", stamp_ns=10**9)
    entries = [STATIC, cloud_entry(WORLD, "front", 0), ("/rear", 10**9, rear)]
    (result,) = results(pipeline, tmp_path, entries, "/front,/rear")
    assert result.warnings == (
        f"{MISSING}: 'rear' on /rear is blind; uncover it, or check its driver",
    )


@pytest.mark.parametrize("topic", [None, "/points"])
def test_without_a_transform_the_sensor_that_is_left_out_is_an_error(pipeline, tmp_path, topic):
    found = results(pipeline, tmp_path, both(6, topic), topic or "/front,/rear")
    assert all(result.error or result.warnings for result in found[1:])
    assert all("no transform from 'rear'" in result.error for result in found[2:])
    assert len({drum(result).id for result in found[2:]}) == 1


def test_a_sensor_whose_frame_is_renamed_is_answered_at_once(pipeline, tmp_path):
    xyz = view(WORLD, "front", 0)
    entries = [
        ("/p", stamp_of(n / 10), packed_cloud(xyz, frame_id=name, stamp_ns=stamp_of(n / 10)))
        for n, name in enumerate("aabb")
    ]
    found = results(pipeline, tmp_path, entries)
    assert [(r.cloud.frame_id, len(r.warnings), r.error) for r in found] == [
        ("a", 0, ""),
        ("a", 0, ""),
        ("b", 1, ""),
        ("b", 0, ""),
    ]


def test_the_robots_motion_between_two_sensors_stamps_is_undone(pipeline, tmp_path):
    poses = [
        ("/tf", stamp_of(t), transform("odom", "base_link", stamp_of(t), (20 * t, 0, 0)))
        for t in (-0.1, 0, 0.1)
    ]
    rear = view(WORLD, "rear", 0)
    late = packed_cloud(rear + (20 * 0.04, 0, 0), frame_id="rear", stamp_ns=stamp_of(0.04))
    entries = [STATIC, *poses, cloud_entry(WORLD, "front", 0), ("/rear", stamp_of(0.04), late)]
    (result,) = results(pipeline, tmp_path, entries, "/front,/rear")
    assert np.allclose(
        result.cloud.xyz[-len(rear) :], rear * (-1, -1, 1) + (-2, 0, -0.4), atol=1e-3
    )


@pytest.mark.parametrize("count", [12, 13])
def test_half_turns_give_whole_objects_with_their_true_speed(pipeline, tmp_path, count):
    world, entries = yard(start_x=2.5), []  # The drum crosses the seam.
    for n in range(count):
        xyz = view(world, "front", n / 20, half_angle_deg=180)
        half = packed_cloud(xyz[(xyz[:, 0] > 0) == n % 2], stamp_ns=stamp_of(n / 20))
        entries.append(("/points", stamp_of(n / 20), half))
    found = results(pipeline, tmp_path, entries)[1:]
    assert [len(result.objects) for result in found] == [3] * (count - 6)
    assert len({drum(result).id for result in found}) == 1
    assert max(abs(drum(result).velocity[1]) for result in found[1:]) < 1


def test_a_single_sensors_cloud_reaches_the_pipeline_untouched(pipeline, drive_bag):
    (recording,) = open_recordings([drive_bag])
    frame, result = next(replay(pipeline, recording))
    pipeline.reset()
    direct = pipeline.process(frame.cloud())
    assert (result.objects, result.warnings) == (direct.objects, direct.warnings)
    assert np.array_equal(result.labels, direct.labels)


def test_an_evaluation_pairs_each_merged_frame_with_its_own_truth(pipeline, tmp_path):
    entries = [STATIC, *both(4)[2:], cloud_entry(WORLD, "rear", -0.3)]
    for n in range(1, 4):
        box = np.array([[3 - DRUM_SPEED_M_S * n / 10, 6, -0.5, 0.8, 0.8, 2.2, 0]])
        truth = Truth(Objects.upright(["car"], box, ["1"]), None, Coverage())
        cloud = Cloud(np.zeros((0, 3)), "front", stamp_of(n / 10))
        for topic, (kind, raw) in truth_messages(cloud, truth).items():
            entries.append((topic, cloud.stamp_ns, deserialise(raw, kind)))
    bag = write_bag(tmp_path / "bag", *sorted(entries, key=lambda entry: entry[1]))
    scored = [
        row for row in EvaluationInput(bag, topic=["/front", "/rear"]).results(pipeline) if row[2]
    ]
    assert len(scored) == 3
    for _, result, truth in scored:
        assert len(result.cloud.sensors.starts) == 2
        assert drum(result).center[0] == pytest.approx(truth.objects.poses[0, 0], abs=0.2)
