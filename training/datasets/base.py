"""What the trainer asks of a data set."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from gbnet_ros.errors import InputError
from gbnet_ros.inference.bundle import Contract

#: Arrays with one row a sample: the network's inputs by name, and the targets.
Samples = dict[str, NDArray[Any]]


class Dataset(Protocol):
    @property
    def contract(self) -> Contract: ...

    @property
    def credit(self) -> str:
        """Who made the data, and its terms, for the model card."""

    def training(self, seed: int, epoch: int) -> Samples:
        """Return one epoch's augmented samples. The same arguments give the same samples."""

    def validation(self) -> Samples:
        """Return samples held back from the training part, on which every choice is made."""

    def test(self) -> Samples | None:
        """Return the split that is reported, if it is scored sample by sample."""


def join(parts: Iterable[Samples]) -> Samples:
    listed = list(parts)
    return {key: np.concatenate([part[key] for part in listed]) for key in listed[0]}


def take(samples: Samples, rows: Any) -> Samples:
    return {key: values[rows] for key, values in samples.items()}


def locate(data: Path, folder: str, marker: str, source: str) -> Path:
    """Find a set in `data`, which is the set's own folder or the one above it."""
    for root in (data / folder, data):
        if any(root.glob(marker)):
            return root
    raise InputError(
        f"no {folder} under {data}: get it from {source}; expected {data / folder / marker}"
    )
