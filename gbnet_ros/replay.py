"""A recording through the pipeline, offline, with the answers that the node would give."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from gbnet_ros.assembly.assembler import FrameAssembler
from gbnet_ros.assembly.scans import Group, Message
from gbnet_ros.errors import InputError
from gbnet_ros.geometry.transforms import Transforms
from gbnet_ros.io.recordings import BagFrame, Frame, Recording, TransformEvent, topic_of, topics_of
from gbnet_ros.pipeline import Pipeline
from gbnet_ros.result import Result

#: How long a frame waits for later transforms: one period of odometry as slow as 10 Hz.
_TRANSFORM_WAIT_NS = 10**8
_Outcome = tuple[Frame, Result | InputError]


def replay(pipeline: Pipeline, recording: Recording) -> Iterator[_Outcome]:
    """Yield each frame with its result, or with the reason that it cannot be read.

    A frame of several messages is named after the last one of its first sensor.
    """
    pipeline.reset()
    pipeline.transforms = Transforms()
    assembler = FrameAssembler(pipeline, topics_of(recording))
    try:
        for frame in _frames(recording, pipeline.transforms):
            if not recording.is_sequence:
                pipeline.reset()
                assembler = FrameAssembler(pipeline, topics_of(recording))
            try:
                groups = assembler.add(Message(topic_of(frame, recording), frame.cloud(), frame))
            except InputError as error:
                yield _refusal(frame, error)
            else:
                yield from (_outcome(assembler, group) for group in groups)
    except InputError:  # The recording breaks off here.
        yield from (_outcome(assembler, group) for group in assembler.flush())
        raise
    yield from (_outcome(assembler, group) for group in assembler.flush())


def _outcome(assembler: FrameAssembler, group: Group) -> _Outcome:
    frame = group.scans[0].parts[-1].source
    if isinstance(frame, BagFrame):
        frame = replace(frame, numbers=sum((m.source.numbers for m in group.messages), ()))
    try:
        return frame, assembler.process(group)
    except InputError as error:
        return _refusal(frame, error)


def _refusal(frame: Frame, error: InputError) -> _Outcome:
    named = Path(frame.source).name in str(error)
    return frame, error if named else InputError(f"{frame.source}: {error}")


def _frames(recording: Recording, transforms: Transforms) -> Iterator[Frame]:
    """Hold each frame until the next, so that the transforms after its stamp have been read."""
    held: deque[Frame] = deque()
    try:
        for event in recording.events():
            if isinstance(event, TransformEvent):
                transforms.add(event.message, static=event.static)
            if held and (
                not isinstance(event, TransformEvent)
                or event.time_ns > held[0].time_ns + _TRANSFORM_WAIT_NS
            ):
                yield held.popleft()
            if not isinstance(event, TransformEvent):
                held.append(event)
    except InputError:
        yield from held
        raise
    yield from held
