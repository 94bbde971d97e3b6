"""MOTA (CLEAR MOT) and IDF1 of one class, computed by motmetrics."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from gbnet_ros.utils.arrays import Floats, Ints

#: The report's name for each of motmetrics' figures.
_METRICS = {
    "mota": "mota",
    "idf1": "idf1",
    "objects": "num_objects",
    "misses": "num_misses",
    "false": "num_false_positives",
    "switches": "num_switches",
}
# motmetrics holds matrices of all tracks against all tracks. For so many they take about 10 MB.
_GROUP_TRACKS = 500


class TrackScore:
    def __init__(self) -> None:
        # motmetrics takes ids as numbers.
        self._true_numbers: dict[object, int] = {}
        self._numbers: dict[object, int] = {}
        self._frames: list[tuple[Ints, Ints, Floats]] = []
        self._has_boxes = self._has_ids = False

    def add(
        self, truth_ids: Sequence[str], ids: Sequence[str], ious: Floats, min_iou: float
    ) -> None:
        """Take one frame, with `ious` [truth, ours]. A box with no id is a track of one frame."""
        self._has_boxes |= bool(ids)
        self._has_ids |= any(ids)
        close = ious >= min_iou
        # The id of a stray box, which overlaps nothing, changes no figure: it gets a negative one.
        numbers = [
            _number(self._numbers, own or object()) if overlaps else -1 - n
            for n, (own, overlaps) in enumerate(zip(ids, map(np.any, close.T), strict=True))
        ]
        true_numbers = [_number(self._true_numbers, own) for own in truth_ids]
        distances = np.where(close, 1 - ious, np.nan)
        self._frames.append((np.array(true_numbers, int), np.array(numbers, int), distances))

    def figures(self) -> dict[str, float] | None:
        """Return None if no true object was seen twice, or if the detector does not track."""
        objects = sum(len(true_numbers) for true_numbers, _, _ in self._frames)
        if objects <= len(self._true_numbers) or (self._has_boxes and not self._has_ids):
            return None
        import motmetrics  # It loads pandas, which is slow.

        true_groups, groups = self._groups()
        events = [motmetrics.MOTAccumulator(auto_id=True) for _ in range(true_groups.max() + 1)]
        for true_numbers, numbers, distances in self._frames:
            rows, columns = true_groups[true_numbers], groups[numbers.clip(-1)]
            for group in np.union1d(rows, columns):
                t, d = rows == group, columns == group
                events[group].update(true_numbers[t], numbers[d], distances[t][:, d])
        table = motmetrics.metrics.create().compute_many(
            events, metrics=list(_METRICS.values()), generate_overall=True
        )
        return {name: table[metric].tolist()[-1] for name, metric in _METRICS.items()}

    def _groups(self) -> tuple[Ints, Ints]:
        """Give each true track, each of ours, and last the stray boxes, a group to be scored in.

        Tracks that never overlap, directly or through others, cannot change each other's figures.
        """
        true_count = len(self._true_numbers)
        links = [
            (true_numbers[t], true_count + numbers[d])
            for true_numbers, numbers, distances in self._frames
            for t, d in np.argwhere(np.isfinite(distances))
        ]
        graph = coo_matrix(
            (np.ones(len(links)), np.array(links, int).reshape(-1, 2).T),
            shape=(true_count + len(self._numbers),) * 2,
        )
        components = connected_components(graph, directed=False)[1]
        batches = np.cumsum(np.bincount(components)) // _GROUP_TRACKS
        groups = np.unique(batches, return_inverse=True)[1][components]
        return groups[:true_count], np.append(groups[true_count:], 0)


def _number(numbers: dict[object, int], key: object) -> int:
    return numbers.setdefault(key, len(numbers))
