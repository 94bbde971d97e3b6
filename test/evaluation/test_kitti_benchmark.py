"""KITTI's own rules, on label files whose figures can be worked out on paper."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import rotation

from gbnet_ros.datasets.catalogue import open_labelled_set
from gbnet_ros.datasets.truth import Answer, Coverage, Objects
from gbnet_ros.evaluation.alignment import moved
from gbnet_ros.evaluation.report import Requirement, failures
from gbnet_ros.evaluation.scoreboard import Scoreboard

CALIBRATION = """P2: 700 0 621 0 0 700 187 0 0 0 1 0
R0_rect: 1 0 0 0 1 0 0 0 1
Tr_velo_to_cam: 0 -1 0 0 0 0 -1 0 1 0 0 0
"""


def label(kind="Car", *, ahead=20, left=0, truncation=0, occlusion=0, height_px=50):
    """A box of 4 x 2 x 1.5 m that points away from the camera."""
    image = f"600 100 650 {100 + height_px}"
    return f"{kind} {truncation} {occlusion} 0 {image} 1.5 2 4 {-left} 0.75 {ahead} {-np.pi / 2}"


def said(*boxes):
    """Take a name, a score, and a centre's distances ahead, to the left and up."""
    rows = np.reshape([(*box[2:], 4, 2, 1.5, 0) for box in boxes], (-1, 7))
    scores = np.array([box[1] for box in boxes], float)
    return replace(Objects.upright([box[0] for box in boxes], rows), scores=scores)


CAR = ("car", 0.5, 20, 0, 0)


@pytest.fixture
def truth_of(tmp_path):
    def read(*lines):
        for folder, text in (("label_2", "\n".join(lines)), ("calib", CALIBRATION)):
            (tmp_path / "training" / folder).mkdir(parents=True, exist_ok=True)
            (tmp_path / "training" / folder / "000000.txt").write_text(text)
        return next(open_labelled_set(tmp_path).events()).truth()

    return read


def scored(truth, ours, frames=41):
    board = Scoreboard(("car", "pedestrian", "cyclist"))
    for _ in range(frames):
        board.add(Answer("", ours, {}), truth)
    return board.figures()


DONT_CARE = "DontCare -1 -1 -10 0 0 1242 375 -1 -1 -1 -1000 -1000 -1000 -10"
CASES = {
    "a hit": ([], [CAR], 1),
    "IoU 0.74": ([], [("car", 0.5, 20.6, 0, 0)], 1),
    "IoU 0.67": ([], [("car", 0.5, 20.8, 0, 0)], 0),
    "a false box": ([], [CAR, ("car", 0.9, 20, 5, 0)], 0.5),
    "a false box of lower score": ([], [CAR, ("car", 0.1, 20, 5, 0)], 1),
    "two boxes on one car": ([], [CAR, CAR], 0.5),
    "a box on a van": ([label("Van", left=5)], [CAR, ("car", 0.9, 20, 5, 0)], 1),
    "a missed van": ([label("Van", left=5)], [CAR], 1),
    "a box on a truck": ([label("Truck", left=5)], [CAR, ("car", 0.9, 20, 5, 0)], 0.5),
    "a box on a hard car": ([label(left=5, occlusion=2)], [CAR, ("car", 0.9, 20, 5, 0)], 1),
    "a box under 25 pixels": ([], [CAR, ("car", 0.9, 50, 5, 0)], 1),
    "a box out of view": ([], [CAR, ("car", 0.9, -20, 0, 0), ("car", 0.9, 10, 20, 0)], 1),
    "DontCare excuses nothing": ([DONT_CARE], [CAR, ("car", 0.9, 20, 5, 0)], 0.5),
}


@pytest.mark.parametrize(("others", "boxes", "expected"), CASES.values(), ids=CASES)
def test_moderate_car_ap(truth_of, others, boxes, expected):
    report = scored(truth_of(label(), *others), said(*boxes))
    for key in ("kitti_ap_bev", "kitti_ap_3d", "kitti_uncapped_ap_3d"):
        assert report[key]["car"]["moderate"] == pytest.approx(expected)


def test_a_lifted_box_costs_only_in_3d(truth_of):
    report = scored(truth_of(label()), said(("car", 0.5, 20, 0, 0.4)))
    assert (report["kitti_ap_bev"]["car"]["easy"], report["kitti_ap_3d"]["car"]["easy"]) == (1, 0)


def test_people_need_half_the_overlap_and_sitting_ones_are_ignored(truth_of):
    truth = truth_of(label("Pedestrian"), label("Person_sitting", left=5))
    report = scored(truth, said(("pedestrian", 0.5, 21.2, 0, 0), ("pedestrian", 0.9, 20, 5, 0)))
    assert report["kitti_ap_3d"] == {"pedestrian": {"easy": 1, "moderate": 1, "hard": 1}}


def test_difficulty_follows_height_occlusion_and_truncation(truth_of):
    moderate = [label(height_px=40), label(occlusion=1), label(truncation=0.3)]
    hard = [label(occlusion=2), label(truncation=0.5)]
    never = [label(height_px=25), label(occlusion=3), label(truncation=0.51)]
    report = scored(truth_of(label(truncation=0.15), *moderate, *hard, *never), said(), frames=1)
    assert report["kitti_truth_count"] == {"car": {"easy": 1, "moderate": 4, "hard": 6}}


def test_a_false_box_of_30_pixels_is_ignored_only_when_easy(truth_of):
    report = scored(truth_of(label()), said(CAR, ("car", 0.9, 37, 5, 0)))
    assert report["kitti_ap_3d"]["car"] == {"easy": 1, "moderate": 0.5, "hard": 0.5}


def test_the_devkit_caps_a_small_set_and_the_report_says_so(truth_of):
    report = scored(truth_of(label()), said(CAR), frames=12)
    assert report["kitti_ap_3d"]["car"]["hard"] == pytest.approx(11 / 40)
    assert report["kitti_uncapped_ap_3d"]["car"]["hard"] == 1
    assert "(N - 1) / 40" in report["warnings"][-1]
    wanted = [Requirement.parse(f"kitti_ap_3d.car.hard={bound}") for bound in (0.2, 0.3)]
    assert failures(wanted, report) == ["kitti_ap_3d.car.hard is 0.275, below 0.3"]


def test_the_cameras_view_moves_with_truth_that_is_stored_and_changes_frame(truth_of):
    matrix, truth = np.eye(4), truth_of(label())
    matrix[:3, :3], matrix[:3, 3] = rotation(yaw=150), (3, 4, 1.7)
    coverage = Coverage.model_validate_json(truth.coverage.model_dump_json()).moved(matrix)
    truth = replace(truth, objects=moved(truth.objects, matrix), coverage=coverage)
    report = scored(truth, moved(said(CAR, ("car", 0.9, 20, 5, 0)), matrix))
    assert report["kitti_ap_3d"]["car"]["easy"] == report["ap_3d"]["car"] == 0.5
