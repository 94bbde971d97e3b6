"""The lifecycle node `gbnet`."""

import gc
import logging
import time
import traceback
from collections.abc import Callable
from functools import wraps
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn

from gbnet_ros.config import Config
from gbnet_ros.errors import GbnetError
from gbnet_ros.io.types import TF
from gbnet_ros.pipeline import Pipeline
from gbnet_ros.ros.parameters import Parameters
from gbnet_ros.ros.process import SIGNAL_POLL_S, message_class, ros_process
from gbnet_ros.ros.publishers import Publishers
from gbnet_ros.ros.session import Session

REPORT_PERIOD_S = 1.0  # diagnostic_updater's default
_LOG_REPEAT_S = 30.0  # A lasting problem is logged again this often.
_GIST_CHARACTERS = 12  # Messages that begin alike differ only in their counts and names.
_QUEUE = 5  # Seconds of reports, for a subscriber that stalls.
#: Odometry comes at 20 Hz or faster, so a transform that is later than this is not coming.
_TRANSFORM_WAIT_S = 0.05


def _transition(step: Callable[["GbnetNode"], None]) -> Callable[..., TransitionCallbackReturn]:
    """Make a lifecycle callback that reports its exceptions, which rclpy would swallow.

    A refusal leaves the state as it was. Any other exception leads to `on_error`.
    """

    @wraps(step)
    def callback(node: "GbnetNode", state: LifecycleState) -> TransitionCallbackReturn:
        name = step.__name__.removeprefix("on_")
        try:
            step(node)
        except GbnetError as error:
            node.fail(f"cannot {name}: {error}")
            return TransitionCallbackReturn.FAILURE
        except Exception as error:
            node.get_logger().error(traceback.format_exc())
            node.fail(f"cannot {name} ({type(error).__name__}: {error}): please report the log")
            return TransitionCallbackReturn.ERROR
        node.failure = ""
        return TransitionCallbackReturn.SUCCESS

    return callback


class GbnetNode(LifecycleNode):  # type: ignore[misc]
    """Configuring loads and warms up the models. Only an active node subscribes."""

    def __init__(self, **options: Any) -> None:
        super().__init__("gbnet", **options)
        self._pipeline: Pipeline | None = None
        self._session: Session | None = None
        self._outputs = Publishers(self)
        self._logged: dict[str, float] = {}
        self.failure = ""  # Why the last transition failed.
        self.settings = Parameters(self, self._apply)
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", _QUEUE)
        # Sim time stands still while a bag is paused, which is when a report is wanted.
        self.create_timer(
            REPORT_PERIOD_S, self._report, clock=Clock(clock_type=ClockType.STEADY_TIME)
        )

    @_transition
    def on_configure(self) -> None:
        message_class(TF)
        self._outputs.close()  # A configuration that was refused may have left some.
        self._outputs.open(self.settings.config)
        self._pipeline = Pipeline(self.settings.config, transform_wait_s=_TRANSFORM_WAIT_S)
        self._outputs.warm_up(self._pipeline.warm_up_result)
        # A full collection of all that is loaded by now would stall a frame. Garbage that is
        # frozen stays for good, so it goes first.
        gc.collect()
        gc.freeze()
        self.get_logger().info(self._pipeline.backend_report)

    @_transition
    def on_activate(self) -> None:
        assert self._pipeline is not None
        self._session = Session(self, self._pipeline, self._outputs)
        topics = ", ".join(map(self.resolve_topic_name, self.settings.topics))
        self.get_logger().info(f"ready for clouds on {topics}")

    @_transition
    def on_deactivate(self) -> None:
        self._close_session()

    @_transition
    def on_cleanup(self) -> None:
        self.release()

    @_transition
    def on_shutdown(self) -> None:
        self.release()

    def on_error(self, state: LifecycleState) -> TransitionCallbackReturn:
        """Return to `unconfigured`, from where a manager can try again."""
        try:
            self.release()
        except Exception:
            self.get_logger().error(traceback.format_exc())
            return TransitionCallbackReturn.FAILURE
        return TransitionCallbackReturn.SUCCESS

    def fail(self, reason: str) -> None:
        """Log and publish why a transition failed. It is reported until one succeeds."""
        self.failure = reason
        self._logged.clear()
        self._report()

    def release(self) -> None:
        """Give up the subscriptions, the publishers and the models."""
        self._close_session()
        self._outputs.close()
        self._pipeline = None
        gc.unfreeze()

    def _close_session(self) -> None:
        session, self._session = self._session, None
        if session:
            session.close()

    def _apply(self, config: Config) -> None:
        if self._pipeline:
            self._pipeline.configure(config)

    def _report(self) -> None:
        if self.failure:
            status = DiagnosticStatus(level=DiagnosticStatus.ERROR, message=self.failure)
        elif self._session:
            status = self._session.status()
        else:
            status = DiagnosticStatus(level=DiagnosticStatus.OK, message="not active")
        status.name, status.hardware_id = self.get_fully_qualified_name(), "gbnet_ros"
        report = DiagnosticArray(status=[status])
        report.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(report)

        now, gist = time.monotonic(), status.message[:_GIST_CHARACTERS]
        self._logged = {known: at for known, at in self._logged.items() if now - at < _LOG_REPEAT_S}
        if status.level != DiagnosticStatus.OK and gist not in self._logged:
            self._logged[gist] = now
            if status.level == DiagnosticStatus.ERROR:
                self.get_logger().error(status.message)
            else:
                self.get_logger().warning(status.message)


class _RosLog(logging.Handler):
    """Passes the library's warnings, such as that an engine is being built, to the node's log."""

    def __init__(self, node: GbnetNode) -> None:
        super().__init__(logging.WARNING)
        self._logger = node.get_logger()

    def emit(self, record: logging.LogRecord) -> None:
        self._logger.warning(record.getMessage())


def serve() -> int:
    """Run the node until Ctrl-C or SIGTERM, and return the exit status."""
    with ros_process() as stop:
        node = GbnetNode()
        logging.getLogger("gbnet_ros").addHandler(_RosLog(node))
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        try:
            if node.settings.autostart:
                for trigger in (node.trigger_configure, node.trigger_activate):
                    if trigger() != TransitionCallbackReturn.SUCCESS:
                        return 1
            while not stop.is_set():
                executor.spin_once(SIGNAL_POLL_S)
            return 0
        finally:
            node.release()
            executor.shutdown()
            node.destroy_node()
