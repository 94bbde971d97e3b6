"""Steady names: a running mean of the class probabilities, and hysteresis on the name."""

import numpy as np

from gbnet_ros.detection.candidates import ClassMap
from gbnet_ros.tracking.state import Tracks

_MEMORY = 0.9  # the weight that the past keeps at each frame
_RIVAL = 1.5  # how many times as probable another class must be to take a track over
# As shares of `objects.min_score`: what keeps a name, and what names a track that had none.
_KEEP, _GAIN = 0.7, 1.2


def name_new(tracks: Tracks, class_map: ClassMap, min_score: float) -> None:
    """Name tracks by their first cloud alone."""
    classes, tracks["score"] = class_map.decide(
        tracks["class_probs"], tracks["box_quality"], min_score
    )
    tracks["class"], tracks["amodal"] = classes, class_map.amodal[classes]
    tracks["class_weight"] = tracks["class_probs"].max(1) ** 2


def rename(old: Tracks, new: Tracks, class_map: ClassMap, min_score: float) -> None:
    """Give `new` the names that its evidence and that of `old` come to."""
    weight = _MEMORY * old["class_weight"] + new["class_weight"]
    share, probs, quality = new["class_weight"] / weight, old["class_probs"], old["box_quality"]
    new["class_probs"] = probs = probs + share[:, None] * (new["class_probs"] - probs)
    new["box_quality"] = quality = quality + share * (new["box_quality"] - quality)
    new["class_weight"] = weight

    held, unknown = old["class"], class_map.unknown
    classes, scores = class_map.decide(probs, quality, min_score)
    own = probs * (np.arange(len(unknown)) == held[:, None])
    own_scores = class_map.decide(own, quality, 0)[1]
    keeps = np.where(
        unknown[held],
        scores < min(_GAIN * min_score, (1 + min_score) / 2),
        (own_scores >= _KEEP * min_score) & (_RIVAL * own.max(1) >= probs.max(1)),
    )
    new["class"] = classes = np.where(keeps, held, classes)
    new["score"] = np.where(keeps & ~unknown[held], own_scores.clip(min_score), scores)
    new["amodal"] = class_map.amodal[classes]
