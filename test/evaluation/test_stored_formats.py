"""What users stored in format 1 opens whole.

`format_1.zip` must never be made again. It holds two simulated frames of a car and a cyclist:
`truth_bag`, written at commit e924d92; `result_bag`, from `gbnet run` on it at 611fb16; and
`report`, from `gbnet eval truth_bag --detections result_bag` at e924d92.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from gbnet_ros.cli.scoring import evaluate
from gbnet_ros.evaluation.inputs import EvaluationInput
from gbnet_ros.evaluation.report import headlines, read_report
from gbnet_ros.utils.settings import flatten


@pytest.fixture
def stored(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format_1.zip"), tmp_path)
    return tmp_path


def test_a_truth_bag_opens_whole(stored, pipeline):
    subject = EvaluationInput(stored / "truth_bag")
    (_, result, truth), _ = subject.results(pipeline)
    assert (subject.preset, subject.notes, len(result.cloud.xyz)) == ("lidar", [], 335)
    assert truth.objects.names == ("car", "cyclist")
    assert all(truth.objects.ids)
    assert truth.objects.poses[0, :6] == pytest.approx(
        (22.34, 2.99, -0.95, 4.47, 1.67, 1.56), abs=0.01
    )
    assert truth.points.names == ("unlabeled", "ground", "car")
    assert np.bincount(truth.points.labels).tolist() == [68, 163, 104]
    assert np.count_nonzero(truth.points.instances) == 104
    coverage = truth.coverage
    assert coverage.classes == ("car", "pedestrian")
    assert coverage.optional == coverage.untracked == (1,)
    assert coverage.view.projection == (621, -700, 0, 0, 187, 0, -700, 0, 1, 0, 0, 0)
    assert (coverage.view.image_px, coverage.view.dont_care_px) == ((1242, 375), ((0, 0, 40, 40),))


def test_a_result_bag_scores_as_the_stored_report_says(stored):
    old = read_report(stored / "report")
    assert old == json.loads((stored / "report/report.json").read_text())
    evaluate(
        stored / "truth_bag",
        stored / "report",
        detections=str(stored / "result_bag"),
        compare=stored / "report",
        overwrite=True,
    )
    new = read_report(stored / "report")
    assert set(new["comparison"]) == set(headlines(old)) >= {"ap_3d.car", "idf1.car", "point_miou"}
    figures = flatten(new)
    for key, value in flatten(old).items():
        assert figures[key] == (pytest.approx(value) if isinstance(value, float) else value), key
