"""Which of a recording's objects are worth a person's time, and in what order to show them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gbnet_ros.labelling.example import Example
from gbnet_ros.labelling.thumbnail import Surroundings
from gbnet_ros.utils.arrays import Floats

_ALIKE = 0.6  # between descriptors: about a third larger or smaller in each direction
_SMALL_M = 0.25  # Added to each length, as a small one is mostly noise and missed returns.
_SURE_WORTH = 0.1  # A few objects that the model is sure of are shown too: it may be wrong.
_NAMELESS_WORTH = 1.5  # New classes are among these, and each needs about ten objects.
_CLEAR_POINTS, _CLEAR_FRAMES = 60, 5  # with fewer, an object is hard to tell, or a passing fragment


@dataclass(frozen=True)
class Sighted:
    """One tracked object."""

    name: str
    views: Sequence[tuple[Example, Surroundings]]
    doubt: float  # 0 where the model was sure in every frame, up to 1
    nameless: bool  # `unknown`, or of a class that the model lacks
    frames: int
    descriptor: Floats

    @property
    def worth(self) -> float:
        points = max(example.count for example, _ in self.views)
        clarity = min(points / _CLEAR_POINTS, 1) * min(self.frames / _CLEAR_FRAMES, 1)
        return float(
            (_NAMELESS_WORTH if self.nameless else _SURE_WORTH + self.doubt) * np.sqrt(clarity)
        )


def describe(views: Sequence[Example], scale: float) -> Floats:
    """Return the logarithms of the top, the bottom, and the spans of the lower and upper half."""
    sizes = []
    for view in views:
        points = view.points * scale
        heights = points[:, 3].clip(0)
        middle = (heights.min() + heights.max()) / 2
        halves = (points[heights <= middle, :2], points[heights >= middle, :2])
        spans = [2 * np.linalg.norm(half - half.mean(0), axis=1).max() for half in halves]
        sizes.append((heights.max(), heights.min(), *spans))
    return np.asarray(np.log(np.median(sizes, axis=0) + _SMALL_M))


def select(objects: Sequence[Sighted], count: int) -> list[list[Sighted]]:
    """Return at most `count` objects in groups of like ones, the most doubtful first.

    Each further member of a group is worth less, so a common kind cannot crowd out a rare one.
    """
    groups = _group(sorted(objects, key=lambda found: -found.worth))
    ranked = sorted(
        (-found.worth / np.sqrt(1 + rank), number, rank)
        for number, group in enumerate(groups)
        for rank, found in enumerate(group)
    )
    kept: dict[int, list[Sighted]] = {}
    for _, number, rank in ranked[:count]:
        kept.setdefault(number, []).append(groups[number][rank])
    ordered = [sorted(group, key=lambda found: -found.doubt) for group in kept.values()]
    return sorted(ordered, key=lambda group: -np.mean([found.doubt for found in group]))


def _group(objects: Sequence[Sighted]) -> list[list[Sighted]]:
    """Leader clustering: each joins the nearest group of its class, or founds one."""
    groups: list[list[Sighted]] = []
    for name in sorted({found.name for found in objects}):
        own = [found for found in objects if found.name == name]
        first, leaders = len(groups), np.empty((len(own), len(own[0].descriptor)))
        for found in own:
            gaps = np.linalg.norm(leaders[: len(groups) - first] - found.descriptor, axis=1)
            if gaps.min(initial=np.inf) < _ALIKE:
                groups[first + int(gaps.argmin())].append(found)
            else:
                leaders[len(groups) - first] = found.descriptor
                groups.append([found])
    return groups
