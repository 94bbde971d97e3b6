"""What a detector returns: boxes, and probabilities over its classes."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from gbnet_ros.geometry.clusters import Clusters
from gbnet_ros.inference.bundle import Contract
from gbnet_ros.result import UNKNOWN
from gbnet_ros.utils.arrays import Floats, Ints, Mask

_BOX_QUALITY_SHARE = 0.6  # of the score, for a class that has an amodal box


@dataclass(frozen=True)
class ClassMap:
    """A detector's class names, which include `unknown`."""

    names: tuple[str, ...]
    amodal: Mask  # [classes]: which are published with a box that covers their hidden parts too

    @classmethod
    def of(cls, names: tuple[str, ...], amodal: tuple[str, ...]) -> "ClassMap":
        names += () if UNKNOWN in names else (UNKNOWN,)
        return cls(names, np.isin(names, amodal))

    @classmethod
    def of_bundle(cls, contract: Contract) -> "ClassMap":
        return cls.of(contract.classes, (*contract.boxed, *contract.taught))

    @property
    def unknown(self) -> Mask:
        """The class probabilities of an object that has no name."""
        return np.asarray(np.array(self.names) == UNKNOWN)

    @property
    def salient(self) -> frozenset[str]:
        """The classes that pictures and markers write out: the amodal ones, or else all."""
        chosen = np.array(self.names)[self.amodal].tolist() or self.names
        return frozenset(chosen) - {UNKNOWN}

    def decide(
        self, class_probs: Floats, box_quality: Floats, min_score: float
    ) -> tuple[Ints, Floats]:
        """Return each object's class and score. Under `min_score` the class is `unknown`."""
        classes = class_probs.argmax(1)
        discount = 1 - _BOX_QUALITY_SHARE + _BOX_QUALITY_SHARE * box_quality
        scores = class_probs.max(1) * np.where(self.amodal[classes], discount, 1)
        return np.where(scores < min_score, self.names.index(UNKNOWN), classes), scores


@dataclass(frozen=True)
class Candidates:
    """K objects of one frame. Boxes are rows of (x, y, z, length, width, height, yaw), levelled."""

    class_probs: Floats  # [K, classes]
    box_quality: Floats  # [K], the probability that the amodal box is right
    visible_boxes: Floats  # [K, 7], tight around the returns
    amodal_boxes: Floats  # [K, 7], the whole object, if it is of an amodal class
    #: The cluster that each was made from, if the detector works on clusters.
    clusters: Clusters | None = None
    #: How many are `unknown` because the network was not shown them.
    over_budget: int = 0
    #: Beside those of clusters: boxes that were found without any, and will take points from them.
    confirmed: "Candidates | None" = None

    @classmethod
    def from_boxes(cls, boxes: Floats, class_probs: Floats) -> "Candidates":
        """For a detector that leaves it to the assignment stage to find each box's points."""
        return cls(class_probs, np.ones(len(boxes)), boxes, boxes)

    def __len__(self) -> int:
        return len(self.class_probs)

    def take(self, rows: Ints) -> "Candidates":
        return self._with(values[rows] for values in self._columns)

    def with_unknown(self, boxes: Floats, class_map: ClassMap) -> "Candidates":
        """Append nameless objects with the visible `boxes`."""
        class_probs = np.tile(class_map.unknown.astype(float), (len(boxes), 1))
        return self.extended(Candidates(class_probs, np.zeros(len(boxes)), boxes, boxes))

    def extended(self, more: "Candidates") -> "Candidates":
        return self._with(map(np.concatenate, zip(self._columns, more._columns, strict=True)))

    def boxes(self, class_map: ClassMap, min_score: float) -> Floats:
        """Return the amodal or the visible box of each, as its class has it."""
        classes, _ = class_map.decide(self.class_probs, self.box_quality, min_score)
        return np.where(class_map.amodal[classes, None], self.amodal_boxes, self.visible_boxes)

    def _with(self, columns: Iterable[Floats]) -> "Candidates":
        class_probs, box_quality, visible, amodal = columns
        return Candidates(class_probs, box_quality, visible, amodal, None, self.over_budget)

    @property
    def _columns(self) -> tuple[Floats, Floats, Floats, Floats]:
        return self.class_probs, self.box_quality, self.visible_boxes, self.amodal_boxes


@dataclass(frozen=True)
class Instances:
    """Objects, nearest first, with their points. An object may consist of several clusters."""

    candidates: Candidates
    clusters: Clusters  # no two share a point
    owners: Ints  # [clusters], the object that each belongs to

    @classmethod
    def of(
        cls, candidates: Candidates, clusters: Clusters, owners: Ints
    ) -> tuple["Instances", Ints]:
        """Keep the candidates that own a cluster. Also return each one's row in `candidates`."""
        kept = np.unique(owners)
        kept = kept[np.argsort(np.hypot(*candidates.visible_boxes[kept, :2].T), kind="stable")]
        numbers = np.zeros(len(candidates), np.int32)
        numbers[kept] = np.arange(len(kept))
        return cls(candidates.take(kept), clusters, numbers[owners]), kept
