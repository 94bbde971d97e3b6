import numpy as np
import pytest

from gbnet_ros.config import Config
from gbnet_ros.detection.candidates import Candidates, ClassMap
from gbnet_ros.tracking.filter import CENTRE, VELOCITY, fuse, predict
from gbnet_ros.tracking.state import empty_tracks
from gbnet_ros.tracking.tracker import Tracker

CLASS_MAP = ClassMap(("car", "pole", "unknown"), np.array([True, False, False]))
CAR, POLE = (0.95, 0.01, 0.04), (0.01, 0.95, 0.04)


def car(x, y=0.0, yaw=0.0, length=4.0):
    return [x, y, 0.8, length, 1.7, 1.5, yaw]


def follow(frames, stamps=None, class_probs=None):
    tracker, answers = Tracker(CLASS_MAP), []
    for number, boxes in enumerate(frames):
        boxes = np.array(boxes, float).reshape(-1, 7)
        odds = np.tile(class_probs[number] if class_probs else CAR, (len(boxes), 1))
        stamp_ns = stamps[number] if stamps else number * 10**8
        answers.append(
            tracker.update(
                Candidates(odds, np.full(len(boxes), 0.9), boxes, boxes),
                stamp_ns,
                np.zeros(2),
                Config(),
            ).copy()
        )
    return answers


def test_passing_cars_keep_their_ids_and_get_their_velocities():
    answers = follow(
        [[car(-15 + 1.5 * n, 0), car(25 - 2.5 * n, 2.5)][:: (-1) ** n] for n in range(21)]
    )
    assert all(a["id"][:: (-1) ** n].tolist() == [1, 2] for n, a in enumerate(answers))
    assert answers[-1]["velocity"] == pytest.approx(np.array([[15, 0], [-25, 0]]), abs=0.2)


def test_size_and_heading_are_steadier_than_the_measurements():
    rng = np.random.default_rng(0)
    measured = [
        car(10, 0, 0.5 + rng.normal(0, 0.06) + np.pi * (n % 2), rng.normal(4, 0.3))
        for n in range(40)
    ]
    measured[25][6] += np.pi / 2
    boxes = np.array([a["box"][0] for a in follow([[box] for box in measured])])[8:]
    assert np.abs(np.diff(boxes[:, 6])).max() < 0.1
    assert np.diff(boxes[:, 3]).std() < 0.25 * np.diff(np.array(measured)[:, 3]).std()


def test_one_doubtful_frame_does_not_rename_a_track_but_many_do():
    answers = follow(
        [[car(10)]] * 20, class_probs=[CAR] * 5 + [(0.2, 0.7, 0.1)] + [CAR] * 4 + [POLE] * 10
    )
    assert [int(a["class"][0]) for a in answers[:10]] == [0] * 10
    assert answers[-1]["class"][0] == 1


@pytest.mark.parametrize(("hidden", "expected"), [(4, 1), (12, 2)])
def test_a_hidden_object_keeps_its_id_for_a_while(hidden, expected):
    answers = follow([[] if 5 <= n < 5 + hidden else [car(n)] for n in range(20)])
    assert len(answers[5]["id"]) == 0
    assert answers[-1]["id"].tolist() == [expected]


def test_a_stamp_that_goes_back_starts_afresh():
    answers = follow(
        [[car(n)] for n in range(4)], stamps=[5 * 10**9, 51 * 10**8, 52 * 10**8, 10**9]
    )
    assert [int(a["hits"][0]) for a in answers] == [1, 2, 3, 1]


def test_ids_hold_for_a_slow_sensor():
    answers = follow([[car(5), car(20)]] * 4, stamps=[n * 10**9 for n in range(4)])
    assert answers[-1]["id"].tolist() == [1, 2]


def test_a_score_that_hovers_at_the_limit_does_not_flicker():
    limit = Config().objects.min_score
    sure, unsure = (0.4, 0.3, 0.3), (0.3, 0.36, 0.34)
    probs = ([sure] * 2 + [unsure] * 8) * 3
    answers = follow([[car(10)]] * 30, class_probs=probs)
    assert {int(a["class"][0]) for a in answers} == {0}
    assert min(a["score"][0] for a in answers) >= limit


def test_a_split_off_part_keeps_its_id():
    tracker, ids = Tracker(CLASS_MAP), []
    for n in range(4):
        boxes = np.array([car(10)])
        whole = Candidates(np.array([CAR]), np.ones(1), boxes, boxes)
        tracker.update(whole, n * 10**8, np.zeros(2), Config())
        parts = np.array([car(10 + n / 20, 1.5, length=0.3), car(13, length=0.3)][:: (-1) ** n])
        split = whole.with_unknown(parts, CLASS_MAP).take(np.array([1, 2]))
        ids.append(tracker.adopt(split, Config())["id"][:: (-1) ** n].tolist())
    assert ids == [[2, 3]] * 4


@pytest.mark.parametrize("what", [CENTRE, VELOCITY])
def test_the_filter_is_the_textbooks(what):
    rng, tracks = np.random.default_rng(0), empty_tracks(20, 3)
    roots = rng.normal(size=(20, 4, 4)), rng.normal(size=(20, 2, 2))
    p, r = (m @ m.transpose(0, 2, 1) for m in roots)
    tracks["covariance"], tracks["amodal"], measured = p, True, rng.normal(size=(20, 2))
    predict(tracks, 0.5, None)
    fuse(tracks, what, measured, np.linalg.inv(r))

    f, g = np.eye(4) + 0.5 * np.eye(4, k=2), np.kron([[0.125], [0.5]], np.eye(2))
    p, h = f @ p @ f.T + 4.0**2 * g @ g.T, np.eye(2, 4, what)
    gain = p @ h.T @ np.linalg.inv(h @ p @ h.T + r)
    state = np.hstack([tracks["box"][:, :2], tracks["velocity"]])
    assert state == pytest.approx((gain @ measured[..., None])[..., 0])
    assert tracks["covariance"] == pytest.approx(p - gain @ h @ p)
