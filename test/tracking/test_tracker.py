import numpy as np
import pytest

from gbnet_ros.config import Config
from gbnet_ros.detection.candidates import Candidates, ClassMap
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
            )
        )
    return answers


def test_passing_cars_keep_their_ids_and_get_their_velocities():
    answers = follow(
        [[car(-15 + 1.5 * n, 0), car(25 - 2.5 * n, 2.5)][:: (-1) ** n] for n in range(21)]
    )
    assert all(a.ids[:: (-1) ** n].tolist() == [1, 2] for n, a in enumerate(answers))
    assert np.isnan(answers[0].velocities).all()
    assert answers[-1].velocities == pytest.approx(np.array([[15, 0], [-25, 0]]), abs=0.2)


def test_size_and_heading_are_steadier_than_the_measurements():
    rng = np.random.default_rng(0)
    measured = [
        car(10, 0, 0.5 + rng.normal(0, 0.06) + np.pi * (n % 2), rng.normal(4, 0.3))
        for n in range(40)
    ]
    measured[25][6] += np.pi / 2
    boxes = np.array([a.boxes[0] for a in follow([[box] for box in measured])])[8:]
    assert np.abs(np.diff(boxes[:, 6])).max() < 0.1
    assert np.diff(boxes[:, 3]).std() < 0.25 * np.diff(np.array(measured)[:, 3]).std()


def test_one_doubtful_frame_does_not_rename_a_track_but_many_do():
    answers = follow(
        [[car(10)]] * 20, class_probs=[CAR] * 5 + [(0.2, 0.7, 0.1)] + [CAR] * 4 + [POLE] * 10
    )
    assert [int(a.classes[0]) for a in answers[:10]] == [0] * 10
    assert answers[-1].classes[0] == 1


@pytest.mark.parametrize(("hidden", "expected"), [(4, 1), (12, 2)])
def test_a_hidden_object_keeps_its_id_for_a_while(hidden, expected):
    answers = follow([[] if 5 <= n < 5 + hidden else [car(n)] for n in range(20)])
    assert len(answers[5].ids) == 0
    assert answers[-1].ids.tolist() == [expected]


def test_a_stamp_that_goes_back_starts_afresh():
    answers = follow(
        [[car(n)] for n in range(4)], stamps=[5 * 10**9, 51 * 10**8, 52 * 10**8, 10**9]
    )
    assert np.isfinite(answers[2].velocities).all()
    assert np.isnan(answers[3].velocities).all()


def test_ids_hold_for_a_slow_sensor():
    answers = follow([[car(5), car(20)]] * 4, stamps=[n * 10**9 for n in range(4)])
    assert answers[-1].ids.tolist() == [1, 2]


def test_a_newcomer_starts_with_the_scenes_motion():
    def street(n):
        return [car(x - 2.6 * n, y) for x in (10, 25, 40) for y in (-20, 20)]

    # Parked 4.5 m apart and passed at 26 m/s, each is nearest to its neighbour's last place.
    answers = follow(
        [street(n) + [car(x - 2.6 * n, 5) for x in (50, 54.5, 59) if n >= 5] for n in range(8)]
    )
    assert answers[-1].ids[-3:].tolist() == answers[5].ids[-3:].tolist()
