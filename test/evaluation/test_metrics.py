"""The metrics on cases worked out on paper, and beside independent libraries."""

from dataclasses import replace

import motmetrics
import numpy as np
import pytest
from helpers import rotation

from gbnet_ros.datasets.truth import Answer, Objects, PointLabels, Truth
from gbnet_ros.errors import InputError
from gbnet_ros.evaluation.alignment import Times, moved, pair_frames
from gbnet_ros.evaluation.detection import Comparison, average_precision, calibration_error
from gbnet_ros.evaluation.scoreboard import Scoreboard
from gbnet_ros.evaluation.tracking import TrackScore


def boxes(xs):
    return np.array([[x, 0, 0, 4, 2, 1, 0] for x in xs], float).reshape(-1, 7)


def frame(ours, truth, judged=True, required=True, scores=None):
    scores = -np.arange(len(ours)) if scores is None else np.array(scores)
    return Comparison(
        boxes(ours),
        scores,
        np.broadcast_to(judged, len(ours)),
        boxes(truth),
        np.broadcast_to(required, len(truth)),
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
        (frame([], [0]), 0),
        (frame([0, 50], [0], scores=[1, 1]), 1 / 2),
    ],
)
def test_average_precision(case, expected):
    assert average_precision([case], 0.5) == pytest.approx(expected)


def test_calibration_error():
    assert calibration_error(np.full(4, 0.75), np.array([1, 1, 1, 0], bool)) == 0
    assert calibration_error(
        np.array([0.95, 0.95, 0.55, 0.55]), np.array([1, 0, 1, 1], bool)
    ) == pytest.approx(0.45)


@pytest.mark.parametrize("seed", range(8))
def test_scoring_tracks_in_groups_changes_no_figure(seed, monkeypatch):
    monkeypatch.setattr("gbnet_ros.evaluation.tracking._GROUP_TRACKS", 10)
    rng, ours, theirs = (
        np.random.default_rng(seed),
        TrackScore(),
        motmetrics.MOTAccumulator(auto_id=True),
    )
    for number in range(40):
        true, found = (np.flatnonzero(rng.random(n) < 0.7) + number // 10 * 7 for n in (5, 7))
        ious = rng.random((len(true), len(found))) * np.where(true[:, None] == found, 2, 0.6)
        ours.add(list(map(str, true)), list(map(str, found)), ious.clip(max=0.99), 0.5)
        theirs.update(true, found, np.where(ious >= 0.5, 1 - ious.clip(max=0.99), np.nan))
    expected = motmetrics.metrics.create().compute(
        theirs, metrics=["mota", "idf1", "num_switches"], return_dataframe=False
    )
    assert [ours.figures()[key] for key in ("mota", "idf1", "switches")] == pytest.approx(
        list(expected.values())
    )


NAMES = ("car", "car", "pedestrian", "car")
POINTS = PointLabels(
    ("unlabeled", "ground", "car"), np.repeat([0, 1, 2], 10), np.repeat([0, 1, 2], 10)
)


def objects(xs=(5, 20, 25, 40), names=NAMES, ids="abcd", lift=0.0):
    return Objects.upright(names, boxes(xs) + np.eye(7)[2] * lift, ids)


def scored(answers, points=POINTS, truth=None, **options):
    board = Scoreboard(**options)
    for answer in answers:
        board.add(Answer("", answer, {}, points), Truth(truth or objects(), POINTS))
    return board.figures()


def test_the_truth_scores_one():
    report = scored([objects()] * 4)
    for key in ("ap_bev", "ap_3d", "mota", "idf1"):
        assert report[key] == {"car": 1, "pedestrian": 1}
    assert report["point_miou"] == report["instance_f1"] == 1
    assert report["confusion"] == {"car": {"car": 12}, "pedestrian": {"pedestrian": 4}}
    assert report["tracks"]["median_frames"] == 4


def test_a_lifted_box_costs_only_in_3d():
    report = scored([objects(lift=0.9)] * 2)
    assert (report["map_bev"], report["map_3d"]) == (1, 0)


def test_a_far_miss_costs_only_its_class_and_range():
    report = scored([objects((5, 20, 25), NAMES[:3], "abc")] * 2)
    assert report["ap_bev_by_range"] == {
        "car": {"0-15 m": 1, "15-30 m": 1, "30-50 m": 0},
        "pedestrian": {"15-30 m": 1},
    }
    assert report["confusion"]["car"] == {"car": 4, "(missed)": 2}
    assert (report["recall_bev"], report["precision_bev"]) == (0.75, 1)


def test_a_wrong_name_and_a_false_box_show_in_the_confusion():
    report = scored([objects((5, 20, 25, 40, 60), ("car",) * 5, "abcde")])
    assert report["confusion"] == {
        "car": {"car": 3},
        "pedestrian": {"car": 1},
        "(nothing)": {"car": 1},
    }
    assert report["ap_bev"] == pytest.approx({"car": 3 / 5, "pedestrian": 0})
    assert "never names pedestrian" in report["warnings"][0]


def test_an_id_switch_costs_mota_once_and_idf1_half_and_no_ap():
    report = scored([objects(ids=ids) for ids in ("abcd", "abcd", "abxd", "abxd")])
    assert (report["mota"], report["idf1"]) == (
        {"car": 1, "pedestrian": 0.75},
        {"car": 1, "pedestrian": 0.5},
    )
    assert report["map_bev"] == 1


def test_wrong_points_cost_iou_and_unlabelled_ones_do_not():
    labels, instances = np.repeat([2, 1, 2], [10, 15, 5]), np.repeat([0, 1, 2, 3], [10, 10, 5, 5])
    report = scored([objects()], replace(POINTS, labels=labels, instances=instances))
    assert report["point_iou"] == pytest.approx({"ground": 10 / 15, "car": 5 / 10})
    assert report["instance_f1"] == pytest.approx(2 / 5)


def test_boxes_are_compared_upright_in_any_frame():
    matrix = np.eye(4)
    matrix[:3, :3] = rotation(-110, 5, 80)
    assert (
        scored([moved(objects(lift=0.9), matrix)], truth=moved(objects(), matrix))["map_bev"] == 1
    )


def test_other_spellings_are_reconciled_and_strange_names_refused():
    spelled = objects(names=("Car", "vehicle.car", "Person", "7"))
    report = scored([objects()], truth=spelled, renames={"7": "car"})
    assert (report["map_bev"], report["renamed"]["Person"]) == (1, "pedestrian")
    with pytest.raises(InputError, match=r"truth \(forklift\).*--rename"):
        board_of(objects(names=("forklift",) * 4)).figures()


def board_of(truth):
    board = Scoreboard(("car", "pedestrian"))
    board.add(Answer("", objects(), {}), Truth(truth))
    return board


def test_nothing_counts_in_a_place_that_is_marked_unlabelled():
    report = board_of(objects(names=("car", "DontCare", "pedestrian", "forklift"))).figures()
    assert report["ap_bev"] == {"car": 0.5, "pedestrian": 1}
    assert "forklift, so these are not scored" in report["warnings"][0]


def times(tenths, shift_s=0.0):
    recorded = np.array(tenths) * 10**8
    return Times("/t", recorded + round(shift_s * 1e9), recorded)


@pytest.mark.parametrize(
    ("labels", "expected", "noted"),
    [
        (times(range(6), 0.004), range(6), False),
        (times([0, 2, 4]), [0, -1, 1, -1, 2, -1], False),
        (times(range(1, 7)), [-1, 0, 1, 2, 3, 4], False),
        (times(range(6), 0.05), range(6), True),
        (times(range(6), 0.1), range(6), True),
        (times([0, 2, 4], 37), [0, -1, 1, -1, 2, -1], True),
        (times(range(900, 906)), range(6), True),
        (times(range(200, 1400, 200)), range(6), True),
    ],
    ids=[
        "jitter",
        "key frames",
        "late start",
        "half a frame",
        "a whole frame",
        "another clock",
        "another day",
        "another rate",
    ],
)
def test_stamps_are_paired(labels, expected, noted):
    pairs, note = pair_frames(times(range(6)), labels)
    assert (pairs.tolist(), bool(note)) == (list(expected), noted)


def test_stamps_that_pair_in_two_ways_are_refused():
    late_or_shifted = Times(
        "/l", times(range(1, 7), 0.01).stamps_ns, times(range(90, 96)).stamps_ns
    )
    with pytest.raises(InputError, match="one way by stamp and another in order"):
        pair_frames(times(range(6)), late_or_shifted)


def test_stamps_that_cannot_be_paired_are_refused():
    with pytest.raises(InputError, match="do not match"):
        pair_frames(times(range(6)), times([100, 107, 131]))
