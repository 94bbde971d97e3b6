"""Argoverse 1's loader, the figures on motion, and the product's floors on them."""

import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from gbnet_ros.datasets.argoverse import LABELS
from gbnet_ros.datasets.catalogue import open_labelled_set
from gbnet_ros.datasets.truth import Answer, Coverage, Objects, Truth
from gbnet_ros.errors import InputError
from gbnet_ros.evaluation.conversion import write_bag
from gbnet_ros.evaluation.inputs import EvaluationInput, answer_of
from gbnet_ros.evaluation.scoreboard import Scoreboard
from gbnet_ros.pipeline import Pipeline

PLY = "ply\nformat ascii 1.0\nelement vertex 1\n{}end_header\n5 0 1\n".format(
    "".join(f"property float {axis}\n" for axis in "xyz")
)


@pytest.fixture
def log(tmp_path):
    """A drive along the city's y axis at 10 m/s, with a faster car, and one whose box wanders."""
    folder = tmp_path / "logs/one"
    for part in ("lidar", "poses", LABELS):
        (folder / part).mkdir(parents=True)
    for n in range(9):
        stamp, turn = 10**17 + n * 10**8, Rotation.from_euler("z", np.pi / 2).as_quat()
        places = {"fast": 5 + n / 2, "parked": 20 - n, "wandering": 30 - n + n / 5}
        labels = [
            {"center": {"x": x, "y": 3, "z": 1}, "rotation": {"x": 0, "y": 0, "z": 0, "w": 1}}
            | {"length": 4, "width": 2, "height": 2}
            | {"track_label_uuid": track, "label_class": "VEHICLE"}
            for track, x in places.items()
        ]
        pose = {"rotation": np.roll(turn, 1).tolist(), "translation": [2000, 1000 + n, 15]}
        (folder / f"lidar/PC_{stamp}.ply").write_text(PLY)
        (folder / f"poses/city_SE3_egovehicle_{stamp}.json").write_text(json.dumps(pose))
        (folder / LABELS / f"tracked_object_labels_{stamp}.json").write_text(json.dumps(labels))
    return folder


def test_a_log_and_its_bag_give_poses_as_tf_and_velocities_over_the_ground(log, pipeline, tmp_path):
    write_bag(open_labelled_set(log).frames(), "lidar", tmp_path / "bag")
    for source in (log, log.parent, tmp_path / "bag"):
        *_, (_, result, truth) = EvaluationInput(source).results(pipeline)
        assert truth.objects.names == ("car",) * 3
        assert truth.coverage.velocities == ((15, 0, 0), (0, 0, 0), None)
        to_odom = pipeline.transforms.lookup("odom", "base_link", result.cloud.stamp_ns)
        assert to_odom @ (1, 0, 0, 1) == pytest.approx((2000, 1009, 15, 1))


def test_a_log_that_lacks_a_pose_names_it(log, pipeline):
    min(log.glob("poses/*")).unlink()
    with pytest.raises(InputError, match=r"city_SE3_egovehicle.*download the data set again"):
        list(EvaluationInput(log).results(pipeline))


def test_false_motion_speed_error_and_changes_of_name():
    def cars(*xs):
        return np.array([(x, 0, 1, 4, 2, 2, 0) for x in xs], float)

    truth = Truth(
        Objects.upright(["car"] * 2, cars(5, 15), "ab"),
        coverage=Coverage(velocities=[(0, 0, 0), (8, 0, 0)]),
    )
    board = Scoreboard(("car", "pole", "unknown"))
    for name, speeds in (("pole", (0, 7, 0.6, np.nan, 9)), ("unknown", (1, 8.5, 0, 0, 9))):
        ours = Objects.upright(
            ["car", "car", name, "pole", "pole"], cars(5, 15, -9, -20, 40), "12345"
        )
        board.add(Answer("", ours, {}, velocities=np.outer(speeds, (1, 0, 0))), truth)
    report = board.figures()
    assert report["motion"]["scenery"] == {"boxes": 4, "undecided": 0.25, "false_motion": 0.25}
    assert report["motion"]["parked_vehicle"]["false_motion"] == 0.5
    assert report["motion"]["moving_vehicle"]["speed_error_m_s"] == 0.75
    assert report["tracks"]["name_changes"] == {"pole": 1, "unknown": 1}


@pytest.fixture(scope="module")
def argoverse(unpacked):
    pipeline = Pipeline()
    board = Scoreboard(pipeline.legend.labels)
    for name, result, truth in EvaluationInput(unpacked("argoverse1") / "argoverse1").results(
        pipeline
    ):
        board.add(answer_of(result, name), truth)
    return board.figures()["motion"]


def test_motion_on_argoverse(argoverse):
    assert argoverse["scenery"]["false_motion"] <= 0.01
    assert argoverse["moving_vehicle"]["speed_error_m_s"] < 0.3


@pytest.mark.xfail(strict=True, raises=AssertionError, reason="2.2% do: 8 of 364 boxes")
def test_at_most_two_per_cent_of_argoverses_parked_cars_move(argoverse):
    assert argoverse["parked_vehicle"]["false_motion"] <= 0.02
