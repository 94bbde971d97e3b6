"""Samples for a classifier: the clusters that the pipeline cuts, labelled by the points in them."""

import numpy as np

from gbnet_ros.geometry.boxes import scaled
from gbnet_ros.inference.bundle import Contract
from gbnet_ros.inference.cluster_features import BOX_CODES, cluster_features, encode_boxes
from gbnet_ros.preprocess.frame import PreprocessedFrame
from gbnet_ros.result import UNKNOWN
from gbnet_ros.utils.arrays import Floats, Ints, Mask

from ..samples import Samples, take

_MIN_LABELLED_SHARE = 0.6  # of a cluster's points, for it to be a sample at all
# A cluster takes a boxed class only if it is mostly that, and more than a fragment of the object:
# a quarter of the object's largest cluster.
_MIN_BOXED_PURITY, _MIN_FRAGMENT = 0.55, 0.25
# A mixed cluster allows each class that nearly ties for the most points and has a fair share.
_TIE_RATIO, _MIN_CLASS_SHARE = 0.8, 0.2


def cluster_samples(
    frame: PreprocessedFrame,
    contract: Contract,
    things: Ints,
    classes: Mask,
    boxes: Floats,
    excluded: Mask | bool = False,
) -> Samples:
    """Input point i belongs to `things[i]`, and things have `classes` and levelled `boxes`."""
    is_boxed = np.isin(contract.classes, contract.boxed)
    clusters = frame.clusters(excluded)
    features = cluster_features(clusters, contract.points, frame.level.height_m, contract.scale)
    owners = len(classes)
    pairs = np.repeat(np.arange(len(clusters)), clusters.counts) * owners
    pairs += frame.gather(things)[clusters.rows]
    tally = np.bincount(pairs, minlength=len(clusters) * owners).reshape(-1, owners).astype(float)

    known = tally @ classes.any(1)
    shares = tally @ classes / known.clip(1)[:, None]
    owner = tally.argmax(1)
    fragment = tally.max(1) < _MIN_FRAGMENT * tally.max(0, initial=0)[owner]
    shares[:, is_boxed] *= (shares[:, is_boxed] > _MIN_BOXED_PURITY) & ~fragment[:, None]
    allowed = (shares >= _TIE_RATIO * shares.max(1, keepdims=True)) & (shares > _MIN_CLASS_SHARE)
    allowed[~allowed.any(1)] = np.array(contract.classes) == UNKNOWN

    amodal = boxes[owner]
    codes = np.full((len(clusters), BOX_CODES), np.nan, np.float32)
    boxed = allowed[:, is_boxed].any(1) & np.isfinite(amodal[:, 0])
    codes[boxed] = encode_boxes(
        *(scaled(b[boxed], contract.scale) for b in (amodal, features.boxes))
    )
    samples = {"points": features.points, "cues": features.cues, "allowed": allowed, "codes": codes}
    return take(samples, known > _MIN_LABELLED_SHARE * clusters.counts)
