"""The label and the instance of every point."""

import numpy as np

from gbnet_ros.detection.candidates import ClassMap, Instances
from gbnet_ros.preprocess.environment import Environment
from gbnet_ros.preprocess.frame import PreprocessedFrame
from gbnet_ros.result import GROUND, UNKNOWN, Legend
from gbnet_ros.segmentation.semantics import SemanticLabels
from gbnet_ros.utils.arrays import Floats, Ints, kernel

_FIRST_CLASS = GROUND + 1
# An object has one class, but may hold things of others, so none is less likely for it than this.
_MIN_PRIOR = 0.05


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

    A salient object, such as a road user, gives all its points its class. Other points take their
    semantic label, if there is any; a segment's is weighed with its object's probabilities.
    """
    labels, point_ids = np.zeros((2, len(frame.points)), np.uint32)
    if background := frame.environment.background_label:
        labels[:] = legend.labels.index(background)
    rows, starts = instances.clusters.rows, instances.clusters.starts
    _fill(labels, rows, starts, _FIRST_CLASS + classes[instances.owners])
    _fill(point_ids, rows, starts, ids[instances.owners])
    if semantics.segments is not None:
        is_open = ~np.isin(legend.labels, list(legend.salient))[_FIRST_CLASS + classes]
        priors = _object_priors(instances.candidates.class_probs, len(legend.labels))
        clusters = rows, starts, np.where(is_open[instances.owners], instances.owners, -1)
        _fuse(labels, clusters, semantics.segments, _segment_scores(semantics, legend), priors)
    elif semantics.names:
        semantic = semantics.indices_in(legend.labels)
        kept = np.isin(legend.labels, list(legend.salient))[labels] | (semantic < 0)
        labels = np.where(kept, labels, semantic.astype(np.uint32))
    np.putmask(labels, frame.ground.mask, GROUND)
    return labels, point_ids


def _segment_scores(semantics: SemanticLabels, legend: Legend) -> Floats:
    """Return [S, labels]. What looks like a road user, but is in no box of one, is `unknown`."""
    assert semantics.class_probs is not None
    names = [UNKNOWN if name in legend.salient else name for name in semantics.names]
    return semantics.class_probs @ (np.array(names)[:, None] == legend.labels).astype(np.float32)


def _object_priors(class_probs: Floats, labels: int) -> Floats:
    """Return [K, labels]. A class that the classifier lacks is as likely as can be."""
    priors = np.full((len(class_probs), labels), 1 + _MIN_PRIOR, np.float32)
    priors[:, _FIRST_CLASS:][:, : class_probs.shape[1]] = class_probs + _MIN_PRIOR
    return priors


@kernel
def _fuse(
    labels: Ints, clusters: tuple[Ints, Ints, Ints], segments: Ints, scores: Floats, priors: Floats
) -> None:
    """Give the points of each cluster with an owner the best label, by score times prior.

    Points in no segment, such as feet, then take the commonest label of their object.
    """
    rows, starts, owners = clusters
    best, best_for = np.zeros(len(scores), np.uint32), np.full(len(scores), -1)
    votes, has_loose = np.zeros(priors.shape, np.int32), np.zeros(len(owners), np.bool_)
    for c in np.flatnonzero(owners >= 0):
        owner = owners[c]
        for row in rows[starts[c] : starts[c + 1]]:
            s = segments[np.uint32(row)]
            if s < 0:
                has_loose[c] = True
                continue
            if best_for[s] != owner:
                best_for[s], top = owner, np.float32(-1)
                for label in range(scores.shape[1]):
                    if scores[s, label] * priors[owner, label] > top:
                        best[s], top = label, scores[s, label] * priors[owner, label]
            labels[np.uint32(row)] = best[s]
            votes[owner, best[s]] += 1
    for c in np.flatnonzero(has_loose):
        commonest = votes[owners[c]].argmax()
        for row in rows[starts[c] : starts[c + 1]]:
            if segments[row] < 0 and votes[owners[c], commonest]:
                labels[row] = commonest


@kernel
def _fill(target: Ints, rows: Ints, starts: Ints, values: Ints) -> None:
    """Give the rows of each cluster its value."""
    for c in range(len(values)):
        for row in rows[starts[c] : starts[c + 1]]:
            target[np.uint32(row)] = values[c]
