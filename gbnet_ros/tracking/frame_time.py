"""The time between frames, also for a driver that does not stamp its clouds."""

from gbnet_ros.cloud import Cloud

_NOMINAL_STEP_NS = 10**8  # 10 Hz: enough to keep ids, but no basis for a speed


class FrameTime:
    """Follows the stamps, or the times of arrival wherever stamps stand still."""

    def __init__(self) -> None:
        self.now_ns = 0
        self.is_measured = True  # or else the last step was only assumed
        self._last: tuple[int, int] | None = None
        self._stalled = False

    def advance(self, cloud: Cloud) -> None:
        """Move `now_ns` on to this cloud. It goes back when a bag loops."""
        stamp_ns, arrival_ns = self._last or (cloud.stamp_ns - 1, 0)
        stamp_step, arrival_step = cloud.stamp_ns - stamp_ns, cloud.arrival_ns - arrival_ns
        # A stamp that has stood still makes up for it in one jump, which is not this step.
        by_arrival = stamp_step == 0 or (self._stalled and stamp_step > 0 and arrival_step > 0)
        step_ns = arrival_step if by_arrival else stamp_step
        self.now_ns += step_ns or _NOMINAL_STEP_NS
        self.is_measured, self._stalled = step_ns != 0, stamp_step == 0
        self._last = cloud.stamp_ns, cloud.arrival_ns
