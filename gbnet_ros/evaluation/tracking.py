"""MOTA and IDF1, by motmetrics."""

from collections.abc import Iterable, Sequence

import motmetrics
import numpy as np

from gbnet_ros.evaluation.detection import Comparison
from gbnet_ros.geometry.boxes import iou_bev


def tracking_figures(sequences: Iterable[Sequence[Comparison]], min_iou: float) -> dict[str, float]:
    """Score together the boxes that are on a trackable object, or on nothing in a judged place."""
    accumulators = []
    for frames in sequences:
        accumulator = motmetrics.MOTAccumulator(auto_id=True)
        for frame in frames:
            ious = iou_bev(frame.truth, frame.boxes)
            hits = ious >= min_iou
            counted = hits[frame.trackable].any(0) | (frame.judged & ~hits.any(0))
            distances = np.where(hits, 1 - ious, np.nan)[frame.trackable][:, counted]
            accumulator.update(frame.truth_ids[frame.trackable], frame.ids[counted], distances)
        accumulators.append(accumulator)
    names = ["mota", "idf1", "num_objects", "num_misses", "num_false_positives", "num_switches"]
    table = motmetrics.metrics.create().compute_many(
        accumulators, metrics=names, generate_overall=True
    )
    return {name: float(table.loc["OVERALL", name]) for name in names}
