"""A recording through the pipeline, offline, with the answers that the node would give."""

from collections import deque
from collections.abc import Iterator
from pathlib import Path

from gbnet_ros.errors import InputError
from gbnet_ros.geometry.transforms import Transforms
from gbnet_ros.io.recordings import Frame, Recording, TransformEvent
from gbnet_ros.pipeline import Pipeline
from gbnet_ros.result import Result

#: How long a frame waits for later transforms: one period of odometry as slow as 10 Hz.
_TRANSFORM_WAIT_NS = 10**8


def replay(pipeline: Pipeline, recording: Recording) -> Iterator[tuple[Frame, Result | InputError]]:
    """Yield each frame with its result, or with the reason that it cannot be read."""
    pipeline.reset()
    pipeline.transforms = Transforms()
    for frame in _frames(recording, pipeline.transforms):
        if not recording.is_sequence:
            pipeline.reset()
        try:
            yield frame, pipeline.process(frame.cloud())
        except InputError as error:
            named = Path(frame.source).name in str(error)
            yield frame, error if named else InputError(f"{frame.source}: {error}")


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
