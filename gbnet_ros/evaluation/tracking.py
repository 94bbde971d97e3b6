"""MOTA and IDF1, gathered frame by frame without keeping the frames."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from gbnet_ros.arrays import Floats


class TrackScore:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._partners: dict[str, str] = {}
        self._together: Counter[tuple[str, str]] = Counter()
        self._truth_ids: set[str] = set()

    def add(
        self, truth_ids: Sequence[str], ids: Sequence[str], ious: Floats, min_iou: float
    ) -> None:
        """Take one frame, with `ious` [truth, ours]. A pair that still overlaps stays a pair."""
        self._counts["identified"] += sum(map(bool, ids))
        # A box without an id is a track of one frame.
        ids = [own or f"\0{self._counts['boxes'] + n}" for n, own in enumerate(ids)]
        close = ious >= min_iou
        self._together.update((truth_ids[t], ids[d]) for t, d in np.argwhere(close))
        self._truth_ids.update(truth_ids)
        kept = 0
        for t, d in np.argwhere(close):
            if close[t, d] and self._partners.get(truth_ids[t]) == ids[d]:
                close[t], close[:, d], kept = False, False, kept + 1
        pairs = [
            p
            for p in zip(*linear_sum_assignment(close * (1e3 + ious), True), strict=True)
            if close[p]
        ]
        for t, d in pairs:
            self._counts["switches"] += self._partners.get(truth_ids[t], ids[d]) != ids[d]
            self._partners[truth_ids[t]] = ids[d]
        self._counts.update(objects=len(truth_ids), boxes=len(ids), matches=kept + len(pairs))

    def figures(self) -> dict[str, float] | None:
        """Return None if no true object was seen twice, so that there was nothing to track."""
        objects, boxes, matches, switches = map(
            self._counts.__getitem__, ("objects", "boxes", "matches", "switches")
        )
        if objects <= len(self._truth_ids) or (boxes and not self._counts["identified"]):
            return None
        return {
            "mota": 1 - (objects + boxes - 2 * matches + switches) / objects,
            "idf1": 2 * self._best_pairing() / (objects + boxes),
            "objects": objects,
            "misses": objects - matches,
            "false": boxes - matches,
            "switches": switches,
        }

    def _best_pairing(self) -> int:
        """Return the most frames that one-to-one pairs of whole tracks can share."""
        if not self._together:
            return 0
        rows, columns = (
            np.unique(ids, return_inverse=True)[1] for ids in zip(*self._together, strict=True)
        )
        # Each true track also has a column of its own, so that a full matching exists.
        own = np.arange(rows.max() + 1)
        weights = np.r_[np.array(list(self._together.values())) + 1, np.ones(len(own))]
        graph = csr_matrix((weights, (np.r_[rows, own], np.r_[columns, own + columns.max() + 1])))
        return round(
            graph[min_weight_full_bipartite_matching(graph, maximize=True)].sum() - len(own)
        )
