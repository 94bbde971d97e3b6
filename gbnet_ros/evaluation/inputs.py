"""What `gbnet eval` and `gbnet extract` are given: clouds, truth and recorded answers."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from gbnet_ros.datasets.catalogue import open_labelled_set
from gbnet_ros.datasets.labelled_sets import LabelledFrame, LabelledSet
from gbnet_ros.datasets.truth import Answer, Objects, PointLabels, Truth
from gbnet_ros.errors import InputError
from gbnet_ros.evaluation import messages, recorded
from gbnet_ros.evaluation.alignment import Times, pair_frames, unpaired
from gbnet_ros.evaluation.recorded import RecordedAnswers, RecordedTruth, times_of
from gbnet_ros.evaluation.scoreboard import Gaps
from gbnet_ros.io import bags
from gbnet_ros.io.bags import BagReader
from gbnet_ros.io.recordings import Bag, BagFrame, Recording, open_recordings
from gbnet_ros.io.sensor_messages import sensor_topics, split_topics
from gbnet_ros.io.types import CLOUD, DETECTIONS
from gbnet_ros.pipeline import Pipeline
from gbnet_ros.replay import replay
from gbnet_ros.result import Result
from gbnet_ros.utils.arrays import Floats, Ints


def answer_of(result: Result, source: str) -> Answer:
    if result.error:
        return replace(Answer.missing(source, result.cloud.xyz), warnings=(result.error,))
    points = PointLabels(result.legend.labels, result.labels, result.instances)
    return Answer(
        source,
        Objects.of(result.objects),
        result.timing_ms,
        points,
        result.cloud.xyz,
        result.warnings,
        velocities=np.reshape(
            [found.ground_velocity or (np.nan,) * 3 for found in result.objects], (-1, 3)
        ),
    )


class EvaluationInput:
    def __init__(
        self,
        path: Path,
        *,
        topic: str | list[str] | None = None,
        truth: str | None = None,
        split: str | None = None,
        rate_hz: float | None = None,
    ) -> None:
        self._path, self._topic, self._rate_hz = (
            path,
            ",".join(split_topics(topic)) or None,
            rate_hz,
        )
        self._set = open_labelled_set(path, split)
        if split and not self._set:
            raise InputError(f"{path} is not a data set's folder: leave out --split")
        self._bag = BagReader(path) if not self._set and bags.is_bag(path) else None
        self._truth_topic, self.preset = None, self._set.preset if self._set else "lidar"
        self.notes: list[str] = list(self._set.warnings) if self._set else []
        #: Whole once `results` or `answers` has been read.
        self.gaps = Gaps(truth_without_cloud=self._set.without_cloud if self._set else 0)
        if bag := self._bag:
            guesses = [name for name in bag.topics(DETECTIONS) if recorded.is_truth(name)]
            guesses = [messages.TRUTH] if messages.TRUTH in guesses else guesses
            self._truth_topic = recorded.one_topic(bag, guesses, truth, "--truth")
            self.preset = recorded.preset_of(bag, self._truth_topic) or "lidar"
            self._note_damage(bag)

    def clouds(self) -> Recording:
        if self._bag:
            return Bag(self._bag, self._topic)
        return self._set or open_recordings([self._path], self._topic, self._rate_hz)[0]

    def results(self, pipeline: Pipeline) -> Iterator[tuple[str, Result, Truth | None]]:
        """Run the clouds through a pipeline."""
        recording, bag = self.clouds(), self._bag
        truth, pairs = self._recorded_truth(), np.zeros(0, int)
        if bag and truth:
            pairs = self._pair(times_of(bag, recording.topic), truth.times)
            self._note_cloudless(len(unpaired(pairs, len(truth.times.stamps_ns))), truth.times)
        elif bag and (
            others := [
                t for t, kind in bag.kinds.items() if kind == DETECTIONS or recorded.is_truth(t)
            ]
        ):
            self.notes.append(
                f"{others[0]} was not taken for the truth: if it is, and is a Detection3DArray, "
                "pass it as --truth"
            )
        for frame, result in replay(pipeline, recording):
            if isinstance(result, InputError):
                raise result
            if isinstance(frame, LabelledFrame):
                yield frame.source, result, frame.truth()
            elif (
                truth
                and isinstance(frame, BagFrame)
                and (number := max(pairs[list(frame.numbers)], default=-1)) >= 0
            ):
                yield frame.source, result, truth.at(number, result.cloud.frame_id)
            else:
                yield frame.source, result, None

    def recording_of(
        self, detections: str | None, topic: str | None
    ) -> tuple[BagReader, str] | None:
        """Find recorded answers: in the bag or topic `detections`, or in a bag with no clouds."""
        bag = self._bag
        if detections and bags.is_bag(Path(detections)):
            bag = BagReader(Path(detections))
            self._note_damage(bag)
        elif detections:
            topic = detections
        if bag is None:
            if detections:
                raise InputError(f"{detections} is not a bag: name one for --detections")
            return None
        guesses = [
            t for t in bag.topics(DETECTIONS) if t != self._truth_topic and not recorded.is_truth(t)
        ]
        if not (detections or topic) and sensor_topics(bag.topics(CLOUD)):
            return None
        if chosen := recorded.one_topic(bag, guesses, topic, "--detections-topic"):
            return bag, chosen
        if detections:
            raise InputError(f"{bag.path} has no Detection3DArray but the truth: record the node's")
        return None

    def answers(self, bag: BagReader, topic: str) -> Iterator[tuple[Answer, Truth | None]]:
        """Read the answers that a node gave, and give a missing one for each frame it skipped."""
        said = RecordedAnswers(bag, topic, self._bag, self._topic)
        if clouds := said.clouds:
            self.gaps.clouds = len(clouds.times.stamps_ns)
            self.gaps.clouds_unanswered = len(unpaired(clouds.numbers, self.gaps.clouds))
        truth = _SetTruth(self._set, topic) if self._set else self._recorded_truth()
        if truth is None:
            yield from ((answer, None) for answer, _ in said)
            return
        pairs = self._pair(said.times, truth.times)
        skipped = deque(self._skipped(pairs, truth.times, said))

        def missing_before(limit: float, frame_id: str) -> Iterator[tuple[Answer, Truth]]:
            while skipped and skipped[0] < limit:
                number = skipped.popleft()
                yield Answer.missing(f"{truth.times.topic}#{number}"), truth.at(number, frame_id)

        frame_id = ""
        for (answer, frame_id), number in zip(said, pairs, strict=True):
            yield from missing_before(number, frame_id)
            if number < 0:
                yield answer, None
            elif isinstance(truth, _SetTruth):
                yield replace(answer, xyz=truth.xyz(number, frame_id)), truth.at(number, frame_id)
            else:
                yield answer, truth.at(number, frame_id)
        yield from missing_before(np.inf, frame_id)

    def _skipped(self, pairs: Ints, truth: Times, said: RecordedAnswers) -> Ints:
        """Return the truth's messages that have no answer, unless they are seen to lack a cloud."""
        skipped = unpaired(pairs, len(truth.stamps_ns))
        # Only the truth's own bag is sure to hold every cloud that the node was offered.
        if len(skipped) and said.clouds and said.clouds.bag is self._bag:
            with_cloud = np.intersect1d(skipped, pair_frames(said.clouds.times, truth)[0])
            self._note_cloudless(len(skipped) - len(with_cloud), truth)
            return with_cloud
        return skipped

    def _recorded_truth(self) -> RecordedTruth | None:
        bag = self._bag
        if not bag or not (self._truth_topic or recorded.has_labels(bag, messages.TRUTH)):
            return None
        truth = RecordedTruth(bag, self._truth_topic)
        self.notes += [truth.note] if truth.note else []
        return truth

    def _pair(self, frames: Times, truth: Times) -> Ints:
        pairs, note = pair_frames(frames, truth)
        self.notes += [note] if note else []
        return pairs

    def _note_cloudless(self, count: int, truth: Times) -> None:
        self.gaps.truth_without_cloud += count
        if count:
            self.notes.append(f"{count} messages of {truth.topic} have no cloud, and are left out")

    def _note_damage(self, bag: BagReader) -> None:
        self.notes += bag.warnings
        self.gaps.damaged_bags += bool(bag.warnings)


class _SetTruth:
    """A data set's truth, under the stamps that `gbnet convert` gives it."""

    def __init__(self, labelled: LabelledSet, answers_topic: str) -> None:
        self._frames, self._answers_topic = list(labelled.frames()), answers_topic
        times = np.array([(frame.stamp_ns, frame.time_ns) for frame in self._frames])
        self.times = Times(labelled.name, *times.T)

    def at(self, number: int, _frame_id: str) -> Truth:
        return self._frames[number].truth()

    def xyz(self, number: int, frame_id: str) -> Floats:
        """Return a frame's points. Answers in another frame than theirs are refused."""
        cloud = self._frames[number].cloud()
        if frame_id not in ("", cloud.frame_id):
            raise InputError(
                f"{self._answers_topic} is in the frame '{frame_id}', not '{cloud.frame_id}': "
                "publish it in that"
            )
        return cloud.xyz
