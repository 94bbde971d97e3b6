"""Real node processes, and a real rclpy peer that talks to them over DDS."""

import itertools
import signal
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from helpers import BIN
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.srv import SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.serialization import deserialize_message

from gbnet_ros.io.types import LABEL_INFO, serialise
from gbnet_ros.outputs import messages
from gbnet_ros.ros.process import message_class

PATIENCE_S = 120
_NUMBERS = itertools.count()


class Process:
    def __init__(self, command, **options):
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name) / "log"
        with self._log.open("w") as log:
            self.popen = subprocess.Popen(command, stdout=log, stderr=log, **options)

    @property
    def log(self):
        return self._log.read_text()

    def stop(self, number=signal.SIGINT):
        self.popen.send_signal(number)
        try:
            return self.popen.wait(30)
        finally:
            self.popen.kill()


class Rig:
    """A namespace of its own, with a peer in it."""

    def __init__(self):
        self.namespace = f"/rig{next(_NUMBERS)}"
        self.peer = rclpy.create_node("peer", namespace=self.namespace)
        self.executor = SingleThreadedExecutor()
        self.executor.add_node(self.peer)
        self.heard = defaultdict(list)
        self.processes = []
        self._stamps = itertools.count(10**9, 10**8)
        self.peer.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 20)

    def start(self, command, **options):
        self.processes.append(Process(command, **options))
        return self.processes[-1]

    def start_node(self, *parameters, ready="ready for clouds", folder=BIN, **options):
        given = [word for parameter in parameters for word in ("-p", parameter)]
        self.node = self.start(
            [folder / "gbnet_node", "--ros-args", "-r", f"__ns:={self.namespace}", *given],
            **options,
        )
        self.until(lambda: ready in self.node.log or self.node.popen.poll() is not None)
        return self.node

    def listen(self, *names, qos=50, matched=True):
        for name in names:
            kind = messages.OUTPUTS[name].kind if name in messages.OUTPUTS else LABEL_INFO
            subscription = self.peer.create_subscription(
                message_class(kind), f"gbnet/{name}", self.heard[name].append, qos
            )
            self.until(
                lambda s=subscription: not matched or self.peer.count_publishers(s.topic_name)
            )
        self.pause(0.3)

    def publisher(self, kind="sensor_msgs/msg/PointCloud2", topic="points", qos=10):
        publisher = self.peer.create_publisher(message_class(kind), topic, qos)
        self.until(publisher.get_subscription_count)
        self.pause(0.3)
        return publisher

    def send(self, publisher, message):
        """Publish by way of rclpy's own class and serialiser."""
        publisher.publish(deserialize_message(serialise(message), publisher.msg_type))

    def ask(self, publisher, cloud, stamp_ns=None):
        """Publish a cloud, and return the answer on each topic that is listened to."""
        stamp = cloud.header.stamp
        stamp.sec, stamp.nanosec = divmod(
            next(self._stamps) if stamp_ns is None else stamp_ns, 10**9
        )
        names = [name for name in self.heard if name in messages.OUTPUTS]
        for name in names:
            self.heard[name].clear()
        for _ in range(4):  # Until discovery is over on both sides, a cloud may go unanswered.
            self.send(publisher, cloud)
            retry = time.monotonic() + PATIENCE_S / 4
            self.until(lambda at=retry: all(self.heard[n] for n in names) or time.monotonic() > at)
            if all(self.heard[name] for name in names):
                break
        return {name: self.heard[name][-1] for name in names}

    def call(self, kind, name, **fields):
        client = self.peer.create_client(kind, f"gbnet/{name}")
        self.until(client.service_is_ready)
        self.pause(0.1)
        future = client.call_async(kind.Request(**fields))
        self.until(future.done)
        self.peer.destroy_client(client)
        return future.result()

    def change_state(self, label):
        return self.call(ChangeState, "change_state", transition=Transition(label=label)).success

    def set(self, name, value):
        return self.call(
            SetParameters,
            "set_parameters",
            parameters=[Parameter(name, value=value).to_parameter_msg()],
        ).results[0]

    def status(self, wanted=lambda status, values: True):
        """Wait for a fresh diagnostic status that is `wanted`; return it and its values."""
        self.heard["status"].clear()
        self.until(lambda: any(wanted(*entry) for entry in self.heard["status"]))
        return next(entry for entry in self.heard["status"] if wanted(*entry))

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            assert time.monotonic() < deadline, "\n".join(process.log for process in self.processes)
            self.executor.spin_once(0.02)

    def pause(self, seconds):
        deadline = time.monotonic() + seconds
        self.until(lambda: time.monotonic() > deadline)

    def close(self):
        for process in self.processes:
            process.stop()
        self.executor.shutdown()
        self.peer.destroy_node()

    def _on_diagnostics(self, report):
        for status in report.status:
            if status.name == f"{self.namespace}/gbnet":
                self.heard["status"].append(
                    (status, {pair.key: pair.value for pair in status.values})
                )
