"""IoU and recall of point labels, and F1 of point instances."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.sparse import coo_matrix

from gbnet_ros.datasets.truth import UNLABELLED, PointLabels
from gbnet_ros.utils.arrays import Ints

_INSTANCE_IOU = 0.5  # As in panoptic quality.


class PointScore:
    def __init__(self) -> None:
        self._confusion: Counter[tuple[str, str]] = Counter()
        self._instances = np.zeros(3, int)  # matched, ours, true

    def add(self, ours: PointLabels, truth: PointLabels) -> np.ndarray:
        """Take one frame, and return which of its points are wrong. Unlabelled ones never are."""
        pairs = truth.labels.astype(np.int64) * len(ours.names) + ours.labels
        counts = np.bincount(pairs, minlength=len(truth.names) * len(ours.names))
        names = [(true, said) for true in truth.names for said in ours.names]
        for number in np.flatnonzero(counts):
            if names[number][0] != UNLABELLED:
                self._confusion[names[number]] += int(counts[number])
        if truth.instances is not None and ours.instances is not None:
            self._instances += _match_instances(ours.instances, truth.instances)
        return np.array([true not in (said, UNLABELLED) for true, said in names])[pairs]

    def add_missed(self, counts: Mapping[str, int], instances: int) -> None:
        """Take true points, by class, and true instances that the detector left without labels."""
        self._confusion.update({(name, UNLABELLED): count for name, count in counts.items()})
        self._instances[2] += instances

    def figures(self) -> dict[str, Any]:
        """The mean is over the classes that the truth holds."""
        true: Counter[str] = Counter()
        said: Counter[str] = Counter()
        for (theirs, ours), count in self._confusion.items():
            true[theirs], said[ours] = true[theirs] + count, said[ours] + count
        hits = {name: self._confusion[name, name] for name in sorted(true)}
        ious = {name: hit / (true[name] + said[name] - hit) for name, hit in hits.items()}
        figures: dict[str, Any] = {}
        if ious:
            figures = {
                "point_miou": float(np.mean(list(ious.values()))),
                "point_iou": ious,
                "point_recall": {name: hit / true[name] for name, hit in hits.items()},
                "point_count": {name: true[name] for name in hits},
                "point_confusion": nested(self._confusion),
            }
        matched, ours_count, true_count = self._instances.tolist()
        if true_count:
            figures["instance_f1"] = 2 * matched / (ours_count + true_count)
            figures["instances"] = {"matched": matched, "found": ours_count, "true": true_count}
        return figures


def nested(confusion: Counter[tuple[str, str]]) -> dict[str, dict[str, int]]:
    table: dict[str, dict[str, int]] = {}
    for (true, said), count in sorted(confusion.items()):
        table.setdefault(true, {})[said] = count
    return table


def _match_instances(ours: Ints, truth: Ints) -> tuple[int, int, int]:
    """Count matches, our instances and true ones. Above IoU 0.5, none can match twice."""
    (our_ids, a), (true_ids, b) = (
        np.unique(np.append(v, 0), return_inverse=True) for v in (ours, truth)
    )
    shared = coo_matrix((np.ones(len(a)), (a, b))).tocsr().tocoo()
    ious = shared.data / (np.bincount(a)[shared.row] + np.bincount(b)[shared.col] - shared.data)
    matched = (ious > _INSTANCE_IOU) & (shared.row > 0) & (shared.col > 0)
    return int(matched.sum()), len(our_ids) - 1, len(true_ids) - 1
