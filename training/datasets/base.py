"""What the trainer asks of a data set."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar

from gbnet_ros.errors import InputError
from gbnet_ros.inference.bundle import Contract

from ..objectives import Objective
from ..recipe import Recipe
from ..samples import Samples


class Dataset(ABC):
    """A training data set. To add one, subclass this and list it in `catalogue.DATASETS`."""

    #: What a recipe gives as `data.name`.
    name: ClassVar[str]
    #: Whether `gbnet train` ends by exporting a bundle into the run's folder.
    exports_bundle: ClassVar[bool] = False
    #: The task, the classes and the network's inputs.
    contract: Contract
    #: Who made the data, and its terms, for the model card.
    credit: str
    #: The loss, and the figures that pick the checkpoint.
    objective: Objective

    def __init__(self, data: Path, recipe: Recipe) -> None:
        """Open the set in the folder `data`. A set may complete the `recipe` that is trained."""
        self.data, self.recipe = data, recipe

    @abstractmethod
    def training(self, seed: int, epoch: int) -> Samples:
        """Return one epoch's augmented samples. The same arguments give the same samples."""

    @abstractmethod
    def validation(self) -> Samples:
        """Return samples held back from the training part, on which every choice is made."""

    def test(self) -> Samples | None:
        """Return the split that is reported; None where `gbnet eval` scores whole frames."""
        return None

    def companions(self) -> list[Path]:
        """Return the files of the bundles, each a folder, that go inside the exported one."""
        return []


def locate(data: Path, folder: str, marker: str, source: str) -> Path:
    """Find a set in `data`, which is the set's own folder or the one above it."""
    for root in (data / folder, data):
        if any(root.glob(marker)):
            return root
    raise InputError(
        f"no {folder} under {data}: get it from {source}; expected {data / folder / marker}"
    )
