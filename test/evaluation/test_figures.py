"""The product's floors on the reported splits."""

import runpy

import numpy as np
import pytest
from helpers import ROOT

from gbnet_ros.config import load_config
from gbnet_ros.datasets import semantickitti
from gbnet_ros.evaluation.inputs import EvaluationInput, answer_of
from gbnet_ros.evaluation.scoreboard import Scoreboard
from gbnet_ros.io.files import read_cloud
from gbnet_ros.pipeline import Pipeline
from gbnet_ros.result import GROUND


def report_on(root, split=None):
    subject = EvaluationInput(root, split=split)
    pipeline = Pipeline(load_config(subject.preset))
    board = Scoreboard(pipeline.legend.labels)
    for name, result, truth in subject.results(pipeline):
        board.add(answer_of(result, name), truth)
    return board.figures(subject.gaps)


@pytest.fixture(scope="module")
def accuracy():
    return runpy.run_path(str(ROOT / "benchmarks/accuracy.py"))


@pytest.fixture(scope="module")
def kitti(unpacked):
    return report_on(unpacked("kitti") / "kitti", "val")


def test_cars_on_kitti(kitti):
    assert (kitti["truth_count"]["car"], kitti["truth_count"]["pedestrian"]) == (35, 12)
    assert kitti["ap_bev"]["car"] >= 0.85


def test_pedestrians_on_kitti(kitti):
    assert kitti["ap_bev"]["pedestrian"] >= 0.50


def test_half_the_beams_keep_most_cars(accuracy, pipeline, unpacked):
    figures = accuracy["fewer_beams"](pipeline, unpacked("kitti"))
    assert figures["32 beams"] >= 0.85 * figures["64 beams"]


def test_tracking_on_kitti(unpacked):
    report = report_on(unpacked("kitti_tracking") / "kitti_tracking")
    assert report["mota"]["car"] >= 0.65
    assert report["idf1"]["car"] >= 0.8


def test_ground_on_semantickitti(accuracy, pipeline, unpacked):
    scans = accuracy["validation_scans"](unpacked("semantickitti"))
    found = np.concatenate([pipeline.process(read_cloud(path)).labels == GROUND for path in scans])
    ids = np.concatenate([semantickitti.read_labels(path)[0] for path in scans])
    assert semantickitti.ground_f1(found, ids) >= 0.967


def test_furniture_on_sun_rgbd(unpacked):
    report = report_on(unpacked("sunrgbd") / "sunrgbd_pc_bbox_votes_50k_v1_val")
    assert sum(report["truth_count"].values()) == 27
    assert min(report["recall_3d"], report["precision_3d"]) >= 0.5


def test_instances_on_osd(unpacked):
    assert report_on(unpacked("osd") / "osd", "test")["instance_f1"] >= 0.7
