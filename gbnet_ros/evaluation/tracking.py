"""MOTA (CLEAR MOT) and IDF1 of one class, computed by motmetrics."""

from collections.abc import Sequence

import numpy as np

from gbnet_ros.arrays import Floats, Ints

#: The report's name for each of motmetrics' figures.
_METRICS = {
    "mota": "mota",
    "idf1": "idf1",
    "objects": "num_objects",
    "misses": "num_misses",
    "false": "num_false_positives",
    "switches": "num_switches",
}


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
        # The id of a box that overlaps nothing changes no figure. Leaving it out keeps motmetrics'
        # matrix of all tracks against all tracks small.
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

        events = motmetrics.MOTAccumulator(auto_id=True)
        for frame in self._frames:
            events.update(*frame)
        found = motmetrics.metrics.create().compute(
            events, metrics=list(_METRICS.values()), return_dataframe=False
        )
        return {name: np.asarray(found[metric]).item() for name, metric in _METRICS.items()}


def _number(numbers: dict[object, int], key: object) -> int:
    return numbers.setdefault(key, len(numbers))
