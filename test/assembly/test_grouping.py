"""Which messages make a frame, and when. No pipeline runs here."""

from itertools import pairwise

import numpy as np
import pytest
from helpers import floor

from gbnet_ros.assembly.scans import MISSING, Message, Scan
from gbnet_ros.assembly.synchroniser import Synchroniser
from gbnet_ros.assembly.turns import TurnJoiner
from gbnet_ros.cloud import Cloud

MS = 10**6
GROUND = floor(count=20_000)
BEARINGS = np.degrees(np.arctan2(GROUND[:, 1], GROUND[:, 0]))


def sector(start_deg, width_deg, time_ms):
    xyz = GROUND[(BEARINGS - start_deg) % 360 < width_deg]
    return Message("/points", Cloud(xyz, stamp_ns=round((1000 + time_ms) * MS)), time_ms)


def turns(messages):
    """Return, for each message, the scans that it completes."""
    joiner = TurnJoiner()
    return [joiner.add(message) for message in messages]


@pytest.mark.parametrize("width", [20, 70, 180, 270, 360])
def test_a_whole_scan_is_passed_on_at_once_however_narrow(width):
    rng = np.random.default_rng(0)
    messages = [sector(rng.normal(0, 2), width * rng.uniform(0.7, 1), 50 * n) for n in range(30)]
    for message, (scan,) in zip(messages, turns(messages), strict=True):
        assert [part.source for part in scan.parts] == [message.source]


def test_a_lone_object_that_goes_by_is_not_a_turn():
    assert all(len(done) == 1 for done in turns(sector(12 * n, 10, 100 * n) for n in range(20)))


@pytest.mark.parametrize("way", [1, -1])
@pytest.mark.parametrize("parts", [2, 3, 4, 12, 75])
def test_a_turn_goes_out_with_its_last_part(parts, way):
    width = 360 / parts
    done = turns(sector(17 + way * width * n, width, 100 * n / parts) for n in range(4 * parts))
    assert [n for n, scans in enumerate(done) if scans] == [0, *range(parts - 1, 4 * parts, parts)]
    for scan in [scan for scans in done[1:] for scan in scans]:
        assert sum(len(part.cloud.xyz) for part in scan.parts) == pytest.approx(len(GROUND), abs=2)
        assert not scan.warnings


def test_parts_of_uneven_length_still_cover_every_bearing():
    ends = np.cumsum(np.random.default_rng(0).uniform(100, 200, 40))
    done = turns(sector(a, b - a, b / 3.6) for a, b in pairwise(ends))
    scans = [scan for scans in done[1:] for scan in scans]
    assert len(scans) > 10
    for scan in scans:
        seen = np.unique(np.vstack([part.cloud.xyz for part in scan.parts]), axis=0)
        assert len(seen) > 0.94 * len(GROUND)


def test_the_turn_before_stands_in_for_a_lost_part():
    done = turns(sector(180 * n, 180, 50 * n) for n in range(10) if n != 5)
    scans = [scan for scans in done for scan in scans]
    assert [[part.source // 50 for part in scan.parts] for scan in scans[2:]] == [
        *([2, 3], [3, 4], [6, 7], [8, 9])
    ]
    assert [bool(scan.warnings) for scan in scans[2:]] == [False, True, False, False]


def test_a_sensor_that_stops_sending_parts_is_no_longer_held():
    messages = [sector(180 * min(n, 4), 180, 50 * n) for n in range(12)]
    assert [scans[-1].parts[-1].source for scans in turns(messages)[-4:]] == [400, 450, 500, 550]


def stream(name, period_ms=100, phase_ms=0, lag_ms=0, clock_ms=0, times=range(3000)):
    """Return scans with the times at which they were measured and at which they arrive."""
    return [
        Scan(
            (
                Message(
                    name,
                    Cloud(
                        GROUND[:0], name, (1000 + t + clock_ms) * MS, arrival_ns=(t + lag_ms) * MS
                    ),
                    t,
                ),
            )
        )
        for t in range(phase_ms, 3000, period_ms)
        if t in times
    ]


def groups(*streams, topics=None):
    """Return each group with the time, in ms, at which it was complete."""
    synchroniser = Synchroniser(topics or [scans[0].parts[0].topic for scans in streams])
    arrivals = sorted(
        (scan for scans in streams for scan in scans), key=lambda s: s.last.arrival_ns
    )
    return [
        (group, scan.last.arrival_ns // MS) for scan in arrivals for group in synchroniser.add(scan)
    ]


def measured(group):
    return [message.source for message in group.messages]


def test_sensors_are_grouped_at_full_rate_with_their_nearest_scans():
    rng = np.random.default_rng(0)
    for _ in range(60):
        count = rng.integers(2, 6)
        phases, lags = rng.integers(0, 100, count).tolist(), rng.integers(0, 60, count).tolist()
        found = groups(*(stream(f"/s{n}", 100, phases[n], lags[n]) for n in range(count)))
        assert len(found) >= 28
        for group, _ in found:
            assert (len(group.scans), group.warnings) == (count, ())
            assert np.ptp(measured(group)) <= 100 - 100 / count + 10


def test_triggered_sensors_that_start_out_of_step_are_paired_by_stamp():
    found = groups(stream("/a"), stream("/b", lag_ms=120, times=range(100, 3000)), stream("/c"))
    assert {np.ptp(measured(group)) for group, _ in found[2:]} == {0}
    assert len(found) >= 27


@pytest.mark.parametrize("slow_ms", [100, 200, 500])
def test_the_slowest_sensor_sets_the_pace(slow_ms):
    found = [group for group, at in groups(stream("/a", 33), stream("/b", slow_ms, 7)) if at > 1200]
    assert {measured(b)[1] - measured(a)[1] for a, b in pairwise(found)} == {slow_ms}
    assert max(np.ptp(measured(group)) for group in found) <= 20


@pytest.mark.parametrize("lost", ["/a", "/b"])
def test_a_stalled_sensor_is_named_and_the_rest_go_on(lost):
    gap = {*range(1000), *range(2000, 3000)}
    found = groups(
        *(
            stream(n, phase_ms=p, times=gap if n == lost else range(3000))
            for n, p in (("/a", 0), ("/b", 30))
        )
    )
    assert np.diff([at for _, at in found]).max() <= 330
    assert (np.diff([group.stamp_ns for group, _ in found]) > 0).all()
    assert len(found) == 30
    for group, _ in found:
        is_short = 1000 <= measured(group)[0] <= 2000 - (lost == "/a")
        assert len(group.scans) == 2 - is_short
        assert [w.startswith(f"{MISSING}: no clouds from '{lost}'") for w in group.warnings] == [
            True
        ] * is_short
        assert group.frame_ids == ("/a", "/b")


def test_a_topic_that_never_speaks_is_named():
    found = groups(stream("/a"), topics=["/typo", "/a"])
    assert len(found) == 30
    assert all("no clouds from /typo" in group.warnings[0] for group, _ in found)


@pytest.mark.parametrize("clock_ms", [-400, 400, 1_700_000_000_000])
def test_skewed_stamps_are_named_and_the_first_sensors_clock_is_kept(clock_ms):
    found = groups(stream("/a", times=range(2000)), stream("/b", phase_ms=20, clock_ms=clock_ms))
    assert [group.stamp_ns // MS for group, _ in found] == list(range(1000, 4000, 100))
    for group, _ in found[:20]:
        assert np.ptp(measured(group)) == 20
        assert group.warnings[0].startswith("skewed stamps: those of '/b'")


def test_sensors_with_no_stamps_are_grouped_as_they_arrive():
    streams = [
        [
            Scan((Message(name, Cloud(GROUND[:0], name, 0, arrival_ns=t * MS), t),))
            for t in range(at, 999, 100)
        ]
        for name, at in (("/a", 10), ("/b", 40))
    ]
    found = [(np.ptp(measured(g)), g.stamp_ns, g.warnings) for g, _ in groups(*streams)]
    assert found == [(30, 0, ())] * 10


def test_a_looping_bag_starts_again_without_a_complaint():
    synchroniser = Synchroniser(["/a", "/b"])
    once = [
        scan for pair in zip(stream("/a"), stream("/b", phase_ms=20), strict=True) for scan in pair
    ]
    found = [group for scan in once[:-1] + once for group in synchroniser.add(scan)]
    assert [(np.ptp(measured(group)), group.warnings) for group in found] == [(20, ())] * 59
