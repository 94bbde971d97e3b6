"""A small perceptron that weighs the candidates for the ground against each other."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

import numpy as np

from gbnet_ros.utils.arrays import Floats

WEIGHTS = Path(__file__).with_name("plane_ranker.npz")


@cache
def _shipped() -> dict[str, Floats]:
    with np.load(WEIGHTS) as stored:
        return dict(stored)


def rank_planes(features: Floats, weights: Mapping[str, Floats] | None = None) -> Floats:
    """Return the log-odds [C] of each plane being the ground, against no ground being in view.

    With h = relu(W2 relu(W1 features)), and g the maximum of h over the candidates, they are
    w4 . relu(W3 h + U g): each plane is judged beside the best of its rivals.
    """
    layers = weights or _shipped()

    def dense(name: str, inputs: Floats) -> Floats:
        return inputs @ layers[f"{name}.weight"].T + layers[f"{name}.bias"]

    own = np.maximum(dense("second", np.maximum(dense("first", features), 0)), 0)
    return dense("odds", np.maximum(dense("own", own) + dense("rivals", own.max(0)), 0))[:, 0]
