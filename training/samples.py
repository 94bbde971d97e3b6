"""Samples: arrays with one row a sample, holding the network's inputs by name, and the targets."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Samples = dict[str, NDArray[Any]]


def join(parts: Iterable[Samples]) -> Samples:
    listed = list(parts)
    return {key: np.concatenate([part[key] for part in listed]) for key in listed[0]}


def take(samples: Samples, rows: Any) -> Samples:
    return {key: values[rows] for key, values in samples.items()}


def hold_back(samples: Samples, groups: np.ndarray, share: float) -> tuple[Samples, Samples]:
    """Split into training and validation, keeping each group, such as a room, on one side."""
    names = np.random.default_rng(0).permutation(np.unique(groups))
    held = np.isin(groups, names[: max(1, round(share * len(names)))])
    return take(samples, ~held), take(samples, held)
