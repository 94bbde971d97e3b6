import numpy as np
import pytest
from helpers import cuboid, floor

from gbnet_ros.cloud import Cloud


def last_object(pipeline, stamp_ns, arrival_ns):
    """Watch a post pass at 2 m/s, 20 times a second."""
    for n in range(24):
        post = cuboid((5 + n / 10, 2, -1.5), (5.3 + n / 10, 2.3, 1), 400)
        xyz = np.vstack([floor(count=5000), post])
        (found,) = pipeline.process(
            Cloud(xyz, stamp_ns=stamp_ns(n), arrival_ns=arrival_ns(n))
        ).objects
    assert found.id == 1
    return found


@pytest.mark.parametrize(
    "stamp_ns",
    [lambda n: 0, lambda n: 7 * 10**9, lambda n: n // 20 * 10**9, lambda n: n * 5 * 10**7],
    ids=["zero", "constant", "whole seconds", "right"],
)
def test_speed_is_right_whatever_the_stamps_do(pipeline, stamp_ns):
    found = last_object(pipeline, stamp_ns, lambda n: 10**18 + n * 5 * 10**7)
    assert found.velocity == pytest.approx((2, 0, 0), abs=0.1)


def test_good_stamps_beat_a_fast_replay(pipeline):
    found = last_object(pipeline, lambda n: n * 5 * 10**7, lambda n: n * 10**6)
    assert found.velocity == pytest.approx((2, 0, 0), abs=0.1)


def test_with_no_time_at_all_ids_hold_and_no_speed_is_given(pipeline):
    assert last_object(pipeline, lambda n: 0, lambda n: 0).velocity is None
