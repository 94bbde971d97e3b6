"""From a stream of frames to the figures of report.json, without keeping the frames."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gbnet_ros.datasets.truth import UNLABELLED, Answer, PointLabels, Truth
from gbnet_ros.errors import InputError
from gbnet_ros.evaluation.boxes import BoxScore, FrameMatches
from gbnet_ros.evaluation.detection import FALSE
from gbnet_ros.evaluation.kitti_benchmark import KittiScore
from gbnet_ros.evaluation.motion import MotionScore
from gbnet_ros.evaluation.names import Names
from gbnet_ros.evaluation.points import PointScore
from gbnet_ros.utils.arrays import Floats, Mask

FORMAT_VERSION = 1
# These two keep report.html small enough to send.
_WORST = 4
_PICTURED_POINTS = 40_000


@dataclass(frozen=True)
class WorstFrame:
    errors: float  # missed and false boxes, plus the share of wrong points
    source: str
    matches: FrameMatches
    points: Floats  # levelled as the matches is
    wrong: Mask


@dataclass
class Gaps:
    """What an input lacks, beyond the frames that reach the scoreboard."""

    truth_without_cloud: int = 0
    #: Beside recorded answers: the sensor's clouds, and those of them that have no answer.
    clouds: int = 0
    clouds_unanswered: int = 0
    damaged_bags: int = 0


class Scoreboard:
    """`vocabulary` is what the detector can say. For a recording it is not known beforehand."""

    def __init__(
        self,
        vocabulary: tuple[str, ...] = (),
        renames: Mapping[str, str] | None = None,
        min_ious: Mapping[str, float] | None = None,
    ) -> None:
        self._names = Names(renames or {}, vocabulary)
        self._is_closed, self._said = bool(vocabulary), set(self._names(vocabulary))
        limits = min_ious or {}
        self._boxes = BoxScore(dict(zip(self._names(limits), limits.values(), strict=True)))
        self._points = PointScore()
        self._kitti = KittiScore()
        self._motion = MotionScore()
        self._frames: Counter[str] = Counter()
        self._objects: Counter[str] = Counter()
        self._track_frames: Counter[str] = Counter()
        self._track_names: dict[str, str] = {}  # what each track was last called
        self._name_changes: Counter[str] = Counter()
        self._timings: dict[str, array] = defaultdict(lambda: array("f"))
        self._true_labels: set[str] = set()
        self._point_names: set[str] = set()  # what the detector can call a point
        self._unlabelled_points: Counter[str] = Counter()
        self._unlabelled_instances, self._gives_instances = 0, False
        self._warnings: Counter[str] = Counter()
        self.worst: list[WorstFrame] = []

    def add(self, answer: Answer, truth: Truth | None) -> None:
        objects = replace(answer.objects, names=self._names(answer.objects.names))
        self._frames["all"] += 1
        self._frames["scored"] += truth is not None
        self._frames["unanswered"] += answer.is_missing
        self._objects.update(objects.names)
        self._said.update(objects.names)
        self._track_frames.update(filter(None, objects.ids))
        for track, name in zip(objects.ids, objects.names, strict=True):
            if track and (last := self._track_names.get(track, name)) != name:
                self._name_changes.update((last, name))
            self._track_names[track] = name
        self._warnings.update(answer.warnings)
        for stage, ms in answer.timing_ms.items():
            self._timings[stage].append(ms)
        if truth is None:
            return
        matches = self._boxes.add(
            objects,
            replace(truth, objects=replace(truth.objects, names=self._names(truth.objects.names))),
        )
        if truth.coverage.kitti and truth.coverage.view:
            self._kitti.add(objects, truth.coverage.kitti, truth.coverage.view)
        if truth.coverage.velocities is not None and answer.velocities is not None:
            known = [velocity or (np.nan,) * 3 for velocity in truth.coverage.velocities]
            self._motion.add(matches, answer.velocities, np.reshape(known, (-1, 3)))
        wrong = self._compare_points(answer, truth.points)
        false = (matches.outcomes == FALSE) & np.isin(matches.names, list(self._boxes.labelled))
        errors = (
            false.sum()
            + matches.missed.sum()
            + (0 if wrong is None else wrong.sum() / max(len(wrong), 1))
        )
        if errors and (len(self.worst) < _WORST or errors > self.worst[-1].errors):
            xyz = np.zeros((0, 3)) if answer.xyz is None else answer.xyz
            rows = np.flatnonzero(np.isfinite(xyz).all(1))[:: len(xyz) // _PICTURED_POINTS + 1]
            marked = wrong[rows] if wrong is not None and len(wrong) == len(xyz) else rows < 0
            frame = WorstFrame(
                errors, answer.source, matches, matches.level.levelled(xyz[rows]), marked
            )
            self.worst = sorted([*self.worst, frame], key=lambda bad: -bad.errors)[:_WORST]

    def figures(self, gaps: Gaps | None = None) -> dict[str, Any]:
        gaps = gaps or Gaps()
        lengths = np.array(list(self._track_frames.values()) or [0])
        notes = self._gap_notes(gaps) + self._check_names() + self._kitti.notes()
        scored = self._said if self._is_closed else self._boxes.labelled
        return {
            "format_version": FORMAT_VERSION,
            "frames": self._frames["all"],
            "frames_with_truth": self._frames["scored"],
            "frames_unanswered": self._frames["unanswered"],
            "answered_share": self._answered_share(gaps),
            "damaged_bags": gaps.damaged_bags,
            "ap_bev": {},
            **self._boxes.figures(scored),
            **self._kitti.figures(),
            **self._motion.figures(),
            **self._point_figures(),
            "objects": dict(self._objects.most_common()),
            "tracks": {
                "count": len(self._track_frames),
                "median_frames": int(np.median(lengths)),
                "mean_frames": float(lengths.mean()),
                "longest_frames": int(lengths.max()),
                "name_changes": dict(self._name_changes.most_common()),
            },
            "timing_ms": {
                stage: dict(
                    zip(
                        ("p50", "p90", "p99", "max"),
                        np.percentile(ms, (50, 90, 99, 100)).round(2).tolist(),
                        strict=True,
                    )
                )
                for stage, ms in self._timings.items()
            },
            "renamed": self._names.changed,
            "warnings": notes + [f"in {n} frames: {text}" for text, n in self._warnings.items()],
        }

    def _answered_share(self, gaps: Gaps) -> float:
        """The lower of the share of frames and the share of recorded clouds that were answered."""
        frames = self._frames["all"] + gaps.truth_without_cloud
        return min(
            (self._frames["all"] - self._frames["unanswered"]) / max(frames, 1),
            1 - gaps.clouds_unanswered / max(gaps.clouds, 1),
        )

    def _gap_notes(self, gaps: Gaps) -> list[str]:
        notes = []
        if count := self._frames["unanswered"]:
            notes.append(
                f"{count} of {self._frames['all']} frames have no answer: whatever is labelled in "
                "them counts as missed"
            )
        if gaps.clouds_unanswered > count:
            notes.append(f"{gaps.clouds_unanswered} of {gaps.clouds} clouds have no answer")
        if self._point_names and (count := self._frames["without_point_labels"]):
            notes.append(f"{count} answers have no point labels: their points count as wrong")
        return notes

    def _point_figures(self) -> dict[str, Any]:
        """If the detector labels points at all, those that it left without labels are wrong."""
        missed = {
            name: count
            for name, count in self._unlabelled_points.items()
            if count and name in self._point_names - {UNLABELLED}
        }
        points = deepcopy(self._points)
        points.add_missed(missed, self._unlabelled_instances * self._gives_instances)
        return points.figures()

    def _note_unlabelled(self, truth: PointLabels) -> None:
        counts = np.bincount(truth.labels).tolist()
        for name, count in zip(self._names(truth.names), counts, strict=False):
            self._unlabelled_points[name] += count
        if truth.instances is not None:
            self._unlabelled_instances += int(np.count_nonzero(np.unique(truth.instances)))

    def _compare_points(self, answer: Answer, truth: PointLabels | None) -> Mask | None:
        if truth is None:
            return None
        if answer.points is None:
            self._frames["without_point_labels"] += not answer.is_missing
            self._note_unlabelled(truth)
            return None
        if len(answer.points.labels) != len(truth.labels):
            raise InputError(
                f"{answer.source} has {len(answer.points.labels):,} points and its truth "
                f"{len(truth.labels):,} labels: label every point, in the cloud's order"
            )
        ours, names = self._names(answer.points.names), self._names(truth.names)
        self._said.update(ours)
        self._point_names.update(ours)
        self._gives_instances |= answer.points.instances is not None
        self._true_labels.update(
            names[label] for label in np.flatnonzero(np.bincount(truth.labels))
        )
        names = tuple(name if name in ours else UNLABELLED for name in names)
        return self._points.add(replace(answer.points, names=ours), replace(truth, names=names))

    def _check_names(self) -> list[str]:
        true = (self._boxes.labelled | self._true_labels) - {UNLABELLED}
        strange, said = (", ".join(sorted(names)[:20]) for names in (true - self._said, self._said))
        if not strange:
            return []
        if self._said and not true & self._said:
            raise InputError(
                f"no class of the truth ({strange}) is one of the detector's ({said}): pass "
                "--rename OLD=NEW, or choose another --preset"
            )
        fate = "are not scored" if self._is_closed else "score zero"
        return [
            f"the detector never names {strange}, so these {fate}: if it spells them otherwise, "
            "pass --rename"
        ]
