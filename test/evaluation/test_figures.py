"""The metrics on cases worked out on paper, and the product's floors on the reported splits."""

import runpy

import numpy as np
import pytest
from helpers import ROOT

from gbnet_ros.evaluation import semantickitti
from gbnet_ros.evaluation.detection import Comparison, average_precision
from gbnet_ros.evaluation.tracking import tracking_figures
from gbnet_ros.io.files import read_cloud
from gbnet_ros.result import GROUND


def frame(ours, truth, judged=True, required=True, ids=None):
    def boxes(xs):
        return np.array([[x, 0, 0, 4, 2, 1, 0] for x in xs], float).reshape(-1, 7)

    needed = np.broadcast_to(required, len(truth))
    ids = np.array(ids or range(len(ours)))
    scores, judged = -np.arange(len(ours)), np.broadcast_to(judged, len(ours))
    return Comparison(
        boxes(ours), scores, ids, judged, boxes(truth), np.arange(len(truth)), needed, needed
    )


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        (frame([0, 10], [0, 10]), 1),
        (frame([0], [0, 10]), 1 / 2),
        (frame([0, 50, 10], [0, 10]), (1 + 2 / 3) / 2),
        (frame([0, 0.1, 10], [0, 10]), (1 + 2 / 3) / 2),
        (frame([0, 50, 10], [0, 10], judged=[True, False, True]), 1),
        (frame([10, 0], [0, 10, 20], required=[True, False, False]), 1),
        (frame([1.5], [0]), 0),
    ],
)
def test_average_precision(case, expected):
    assert average_precision([case], 0.5) == pytest.approx(expected)


def test_an_id_switch_costs_mota_once_and_idf1_half():
    figures = tracking_figures([[frame([0], [0], ids=[number]) for number in (1, 1, 2, 2)]], 0.5)
    assert (figures["mota"], figures["idf1"]) == (0.75, 0.5)


@pytest.fixture(scope="module")
def accuracy():
    return runpy.run_path(str(ROOT / "benchmarks/accuracy.py"))


def test_car_ap_on_kitti(accuracy, pipeline, unpacked):
    figures = accuracy["detection"](pipeline, unpacked("kitti"))
    assert (figures["car count"], figures["pedestrian count"]) == (35, 12)
    assert figures["car AP"] >= 0.75


def test_tracking_on_kitti(accuracy, pipeline, unpacked):
    figures = accuracy["tracking"](pipeline, unpacked("kitti_tracking"))
    assert figures["mota"] >= 0.55
    assert figures["idf1"] >= 0.70
    assert figures["car AP, tracked"] >= figures["car AP, frame by frame"]


def test_ground_on_semantickitti(accuracy, pipeline, unpacked):
    scans = accuracy["validation_scans"](unpacked("semantickitti"))
    found = np.concatenate([pipeline.process(read_cloud(path)).labels == GROUND for path in scans])
    ids = np.concatenate([semantickitti.read_labels(path)[0] for path in scans])
    assert semantickitti.ground_f1(found, ids) >= 0.967
