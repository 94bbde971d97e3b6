"""Samples for a classifier: the clusters that the pipeline cuts, labelled by the points in them."""

import numpy as np

from gbnet_ros.arrays import Floats, Ints, Mask
from gbnet_ros.geometry.boxes import scaled
from gbnet_ros.geometry.survey import Survey
from gbnet_ros.geometry.views import BOX_CODES, encode_boxes, view_clusters
from gbnet_ros.inference.bundle import Contract
from gbnet_ros.result import UNKNOWN

from ..samples import Samples, take


def cut_samples(
    survey: Survey,
    contract: Contract,
    things: Ints,
    classes: Mask,
    boxes: Floats,
    left_out: Mask | bool = False,
) -> Samples:
    """Input point i belongs to `things[i]`, and things have `classes` and levelled `boxes`."""
    scene, is_boxed = survey.scene, np.isin(contract.classes, contract.boxed)
    clusters = survey.clusters(left_out)
    views = view_clusters(clusters, contract.points, scene.level.height_m, contract.scale)
    owners = len(classes)
    pairs = np.repeat(np.arange(len(clusters)), clusters.counts) * owners
    pairs += scene.gather(things)[clusters.rows]
    tally = np.bincount(pairs, minlength=len(clusters) * owners).reshape(-1, owners).astype(float)

    known = tally @ classes.any(1)
    shares = tally @ classes / known.clip(1)[:, None]
    # A boxed thing is named only by a cluster that is mostly it, and more than a scrap of it.
    owner = tally.argmax(1)
    scrap = tally.max(1) < 0.25 * tally.max(0, initial=0)[owner]
    shares[:, is_boxed] *= (shares[:, is_boxed] > 0.55) & ~scrap[:, None]
    allowed = (shares >= 0.8 * shares.max(1, keepdims=True)) & (shares > 0.2)
    allowed[~allowed.any(1)] = np.array(contract.classes) == UNKNOWN

    whole = boxes[owner]
    codes = np.full((len(clusters), BOX_CODES), np.nan, np.float32)
    boxed = allowed[:, is_boxed].any(1) & np.isfinite(whole[:, 0])
    codes[boxed] = encode_boxes(*(scaled(b[boxed], contract.scale) for b in (whole, views.boxes)))
    samples = {"points": views.points, "cues": views.cues, "allowed": allowed, "codes": codes}
    return take(samples, known > 0.6 * clusters.counts)
