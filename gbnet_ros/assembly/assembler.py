"""Messages in, results out, for the node and for recordings alike."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from gbnet_ros.assembly.merging import merge
from gbnet_ros.assembly.scans import Group, Message
from gbnet_ros.assembly.synchroniser import Synchroniser
from gbnet_ros.assembly.turns import TurnJoiner
from gbnet_ros.errors import InputError
from gbnet_ros.pipeline import Pipeline
from gbnet_ros.result import Result

MAX_SENSORS = 32


class FrameAssembler:
    """Serves one sequence. One thread may `add` while another does `process`."""

    def __init__(self, pipeline: Pipeline, topics: Sequence[str]) -> None:
        self._pipeline = pipeline
        self._synchroniser = Synchroniser(topics)
        self._joiners: dict[tuple[str, str], TurnJoiner] = {}
        self._replaced: deque[tuple[str, str]] = deque(maxlen=MAX_SENSORS)
        self._has_joined_parts = False

    def add(self, message: Message) -> list[Group]:
        """Return the groups of scans that this message completes: usually one, or none."""
        sensor = (message.topic, message.cloud.frame_id)
        warnings = () if sensor in self._joiners else self._meet(*sensor)
        scans = self._joiners[sensor].add(message)
        groups = [group for scan in scans for group in self._synchroniser.add(scan)]
        return [replace(group, warnings=group.warnings + warnings) for group in groups]

    def flush(self) -> list[Group]:
        """Return the groups that are still open at the end of a recording."""
        scans = [scan for joiner in self._joiners.values() for scan in joiner.flush()]
        groups = [group for scan in scans for group in self._synchroniser.add(scan)]
        return groups + self._synchroniser.flush()

    def process(self, group: Group) -> Result:
        pipeline = self._pipeline
        if not self._has_joined_parts and any(len(scan.parts) > 1 for scan in group.scans):
            # The first part went out alone, and its halves of objects would seem to have moved.
            self._has_joined_parts = True
            if len(group.frame_ids) == 1:
                pipeline.reset()
        return pipeline.process(merge(group, pipeline.transforms, pipeline.config))

    def frame_ids(self, topic: str) -> list[str]:
        """Return the frames of the sensors that have been heard on a topic."""
        return [frame_id for own, frame_id in self._joiners if own == topic]

    def _meet(self, topic: str, frame_id: str) -> tuple[str, ...]:
        """Take in a new sensor.

        A frame that TF does not join to the topic's earlier ones replaces them, as when a driver
        is started again under another name. If they are then heard again, they are sensors too.
        """
        are_joined = self._pipeline.transforms.are_joined
        earlier = [] if (topic, frame_id) in self._replaced else self.frame_ids(topic)
        replaced = earlier if len(earlier) == 1 and not are_joined(earlier[0], frame_id) else []
        for name in replaced:
            del self._joiners[topic, name]
            self._synchroniser.forget(topic, name)
            self._replaced.append((topic, name))
        if len(self._joiners) >= MAX_SENSORS:
            raise InputError(
                f"clouds have come in more than {MAX_SENSORS} frames: give each sensor one frame id"
            )
        self._joiners[topic, frame_id] = TurnJoiner()
        return tuple(
            f"the frame on {topic} has changed from '{name}' to '{frame_id}', and no transform "
            "joins them: if they are two sensors, publish it"
            for name in replaced
        )
