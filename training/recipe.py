"""A recipe: the data, network and schedule of one training run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from gbnet_ros.errors import ConfigError
from gbnet_ros.utils.settings import Section, read_settings, validate

from .networks.gbnet import GBNetSize
from .networks.heads import HeadSize
from .networks.pae import PAESize
from .networks.pyramid import PyramidSize
from .networks.votes import VoteSize
from .vote_loss import VoteLoss

RECIPES = Path(__file__).parent / "recipes"


class Augmentation(Section):
    """For sets of shapes. Street scans have their own, which acts before clustering."""

    scale: float = Field(1.0, ge=1)  # each axis is stretched by between 1 / scale and scale
    shift: float = Field(0.0, ge=0)
    rotate: Literal["none", "quarters", "any"] = "none"  # about the up axis
    jitter: float = Field(0.0, ge=0)
    one_sided: float = Field(0.0, ge=0, le=1)  # the share of shapes cut to what one view sees


class Data(Section):
    #: One of `datasets.catalogue.DATASETS`.
    name: str
    #: Street and rooms: name clusters, label every point, or vote for boxes.
    #: Road users: propose them, or confirm the proposals.
    task: Literal["classify", "scene", "detect", "propose", "confirm"] = "classify"
    points: int = Field(1024, ge=16)
    #: `farthest` is the node's sampler; `random` is the papers'.
    sampler: Literal["farthest", "random"] = "farthest"
    augment: Augmentation = Augmentation()
    #: Validate and test on one-sided views at unknown headings, as the node meets shapes.
    score_one_sided: bool = False
    validation_share: float = Field(0.05, gt=0, lt=1)
    #: Street: the KITTI drives and SemanticKITTI sequences that validate and do not train.
    held_back: tuple[str, ...] = ()
    #: Street and road users: read no data set, so that the weights are free of their terms.
    simulated_only: bool = False
    #: For `confirm`: the bundle whose proposals it learns from, as `NAME/proposer` or a folder.
    proposer: str = ""
    #: Street and rooms: the scans of an epoch, and how many such epochs are made and cycled.
    scans: PositiveInt = 1000
    distinct_epochs: PositiveInt = 8
    #: Examples: filled in from the folder, so that a run is not resumed on one sorted otherwise.
    sorting: str = ""
    #: Sydney: the fold to test on, and whether intensity is a fourth channel, which the node lacks.
    fold: int = Field(0, ge=0, le=3)
    intensity: bool = False


class Network(Section):
    backbone: Literal["gbnet", "pae"] = "gbnet"
    gbnet: GBNetSize = GBNetSize()
    pae: PAESize = PAESize()
    head: HeadSize = HeadSize()
    #: For whole scenes.
    pyramid: PyramidSize = PyramidSize()
    votes: VoteSize = VoteSize()


class Schedule(Section):
    epochs: PositiveInt = 100
    batch_size: int = Field(32, ge=2)  # on each device
    optimiser: Literal["adamw", "sgd", "muon"] = "adamw"
    learning_rate: PositiveFloat = 0.002
    final_rate: float = Field(0.01, ge=0, le=1)  # as a share of learning_rate, after a cosine
    warm_up: float = Field(0.03, ge=0, lt=1)  # as a share of the run
    weight_decay: float = Field(0.05, ge=0)
    smoothing: float = Field(0.0, ge=0, lt=1)
    #: For point labels: a class weighs as its share of the batch to the power of minus this.
    balance: float = Field(0.0, ge=0, le=1)
    #: For a network that names and boxes: the weight of the box loss beside the class loss.
    box_weight: float = Field(1.5, ge=0)
    votes: VoteLoss = VoteLoss()
    #: `auto` is bf16 where the processor has it, and float32 elsewhere.
    precision: Literal["auto", "float32", "bf16", "fp16"] = "auto"
    #: The epoch that is kept: `last` suits a validation split too small to tell late epochs apart.
    keep: Literal["best", "last"] = "best"
    #: A bundle, by name or folder, whose weights replace the random ones wherever they fit.
    start_from: str = ""
    #: Parts of the network, such as `backbone`, that keep their starting weights.
    frozen: tuple[str, ...] = ()
    #: Temperature scaling: make the kept epoch's probabilities match its validation accuracy.
    calibrate: bool = False
    seed: int = Field(0, ge=0)


class Recipe(Section):
    data: Data
    network: Network = Network()
    schedule: Schedule = Schedule()


def load_recipe(name: str, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """Read a shipped recipe by its name, or any by its path."""
    shipped = {path.stem: path for path in RECIPES.glob("*.yaml")}
    path = shipped.get(name, Path(name))
    if not path.is_file():
        raise ConfigError(
            f"no recipe '{name}': give a YAML file, or one of {', '.join(sorted(shipped))}"
        )
    return validate(Recipe, read_settings(path) | dict(overrides or {}))
