import numpy as np
import pytest
from helpers import floor, rotation

from gbnet_ros.cloud import Cloud
from gbnet_ros.config import load_config
from gbnet_ros.pipeline import Pipeline

LENS = np.random.default_rng(0).normal(0, 0.03, (5000, 3))


@pytest.mark.parametrize(
    ("xyz", "cause"),
    [
        (np.zeros((0, 3)), "empty"),
        (np.full((5000, 3), np.nan), "NaN or zero"),
        (np.zeros((5000, 3)), "NaN or zero"),
        (np.vstack([np.zeros((5000, 3)), floor(count=3)]), "NaN or zero"),
        (LENS, "inside crop.min_range_m"),
        (np.vstack([LENS, floor(count=50)]), "inside crop.min_range_m"),
        (floor() * 1000, "beyond crop.max_range_m"),
    ],
)
def test_a_blind_sensor_is_an_error_that_names_the_cause(pipeline, xyz, cause):
    result = pipeline.process(Cloud(xyz))
    assert cause in result.error
    assert result.to_json("")["error"] == result.error


def test_an_open_field_under_an_empty_sky_is_not_blindness(pipeline):
    result = pipeline.process(Cloud(np.vstack([np.full((90_000, 3), np.nan), floor(count=900)])))
    assert not result.error
    assert "error" not in result.to_json("")


def laser_scan():
    """A room of 24 by 8 m with a leg in it, from a 2D LiDAR."""
    bearings = np.radians(np.arange(-135, 135, 0.5))
    rays = np.column_stack([np.cos(bearings), np.sin(bearings), 0 * bearings])
    ranges = 1 / np.abs(rays[:, :2] / (12, 4)).max(1)
    ranges[300:303] = 5
    return rays * (ranges + np.random.default_rng(0).normal(0, 0.02, len(rays)))[:, None]


@pytest.mark.parametrize(
    "xyz",
    [laser_scan(), laser_scan() + (0.3, 0, 0.2), laser_scan() @ rotation(8, 15).T + (0, 0, -0.4)],
    ids=["own frame", "base frame", "another sensor's frame"],
)
def test_every_return_of_a_2d_scan_is_an_obstacle(pipeline, xyz):
    pipeline.process(Cloud(floor()))
    result = pipeline.process(Cloud(xyz))
    assert (result.instances > 0).all()
    assert {found.name for found in result.objects} == {"unknown"}
    assert "2D scan" in result.warnings[0]


@pytest.mark.parametrize("preset", ["rgbd", "tabletop"])
def test_a_2d_scan_is_all_obstacles_in_the_depth_presets_too(preset):
    assert (Pipeline(load_config(preset)).process(Cloud(laser_scan() / 8)).instances > 0).all()


@pytest.mark.parametrize("height_m", [0, 1.7])
def test_a_perfectly_flat_floor_is_no_2d_scan(pipeline, height_m):
    result = pipeline.process(Cloud(floor() * (1, 1, 0) - (0, 0, height_m)))
    assert not result.objects
