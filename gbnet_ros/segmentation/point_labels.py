"""The label and the instance of every point."""

import numpy as np

from gbnet_ros.detection.candidates import ClassMap, Instances
from gbnet_ros.preprocess.environment import Environment
from gbnet_ros.preprocess.frame import PreprocessedFrame
from gbnet_ros.result import GROUND, UNKNOWN, Legend
from gbnet_ros.segmentation.semantics import SemanticLabels
from gbnet_ros.utils.arrays import Ints, kernel

_FIRST_CLASS = GROUND + 1


def make_legend(
    environment: Environment,
    class_map: ClassMap,
    semantic_names: tuple[str, ...],
    parts: tuple[str, ...],
) -> Legend:
    labels = ("unlabeled", environment.ground_label, *class_map.names)
    others = (*semantic_names, environment.background_label)
    labels += tuple(name for name in others if name and name not in labels)
    salient = class_map.salient | ({UNKNOWN} if environment.shows_unknown else set())
    return Legend(labels, parts, salient, environment.scale)


def label_points(
    frame: PreprocessedFrame,
    semantics: SemanticLabels,
    instances: Instances,
    classes: Ints,
    ids: Ints,
    legend: Legend,
) -> tuple[Ints, Ints]:
    """Return a label and an id for each of the frame's points, from those of the objects.

    Semantic labels, where there are any, hold for all points but those of salient objects.
    """
    labels, point_ids = np.zeros((2, len(frame.points)), np.uint32)
    if background := frame.environment.background_label:
        labels[:] = legend.labels.index(background)
    rows, starts = instances.clusters.rows, instances.clusters.starts
    _fill(labels, rows, starts, _FIRST_CLASS + classes[instances.owners])
    _fill(point_ids, rows, starts, ids[instances.owners])
    if semantics.names:
        semantic = semantics.indices_in(legend.labels)
        kept = np.isin(legend.labels, list(legend.salient))[labels] | (semantic < 0)
        labels = np.where(kept, labels, semantic.astype(np.uint32))
    np.putmask(labels, frame.ground.mask, GROUND)
    return labels, point_ids


@kernel
def _fill(target: Ints, rows: Ints, starts: Ints, values: Ints) -> None:
    """Give the rows of each cluster its value."""
    for c in range(len(values)):
        for row in rows[starts[c] : starts[c + 1]]:
            target[np.uint32(row)] = values[c]
