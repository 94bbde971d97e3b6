"""The GBNet authors' released checkpoints, read into our layout."""

import pickle
from pathlib import Path

import torch
from torch import Tensor

from gbnet_ros.errors import ModelError
from gbnet_ros.inference.bundle import Contract

from .checkpoint import Checkpoint, Record
from .datasets.hdf5 import MODELNET40, SCANOBJECTNN, ModelNet40, ScanObjectNN
from .recipe import Data, Recipe

_NORM_KEYS = ("weight", "bias", "running_mean", "running_var")
_CREDIT = (
    "Weights by the GBNet authors (Qiu, Anwar and Barnes), under their terms and those of their "
    "training data."
)


def load_authors(path: Path) -> Checkpoint:
    """Read a `.t7`, `.pth` or `.pt` file of tensors. Pickled code is refused, not run."""
    try:
        stored = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise ModelError(
            f"{path} is damaged, or holds pickled code that will not be run: save only the "
            "state dict"
        ) from error
    except Exception as error:  # torch passes on whatever its readers raise.
        raise ModelError(
            f"{path} is missing, cut short or not a checkpoint: copy it again"
        ) from error
    try:
        theirs = {key.removeprefix("module."): value for key, value in stored.items()}
        modelnet = len(theirs["linear3.weight"]) == len(MODELNET40)
        names = MODELNET40 if modelnet else SCANOBJECTNN
        record = Record(
            recipe=Recipe(data=Data(name=(ModelNet40 if modelnet else ScanObjectNN).name)),
            contract=Contract(task="classify", classes=tuple(names), points=1024, up_axis="y"),
            credit=_CREDIT,
        )
        checkpoint = Checkpoint(record, convert(theirs))
        checkpoint.model()
    except (AttributeError, KeyError, RuntimeError) as error:
        raise ModelError(
            f"{path} is not the authors' ModelNet40 or ScanObjectNN classifier: name one of those, "
            "or a checkpoint from `gbnet train`"
        ) from error
    return checkpoint


def convert(theirs: dict[str, Tensor]) -> dict[str, Tensor]:
    ours = {f"logits.{key}": theirs[f"linear3.{key}"] for key in ("weight", "bias")}

    def dense(name: str, linear: str, norm: str) -> None:
        # Their kernels are [out, in, 1, slots]; ours put the slot before the channel.
        weight = theirs[f"{linear}.weight"]
        ours[f"{name}.weight"] = weight.reshape(*weight.shape[:2], -1).mT.flatten(1)
        ours.update({f"{name}.norm.{key}": theirs[f"{norm}.{key}"] for key in _NORM_KEYS})
        if (bias := theirs.get(f"{linear}.bias")) is not None:
            ours[f"{name}.norm.running_mean"] = theirs[f"{norm}.running_mean"] - bias

    def attention(name: str, source: str) -> None:
        ours[f"{name}.alpha"] = theirs[f"{source}.alpha"]
        for part in ("query", "key", "value"):
            dense(f"{name}.{part}", f"{source}.{part}_conv.0", f"{source}.{part}_conv.1")

    for number in range(4):
        block, source = f"backbone.blocks.{number}", f"abem{number + 1}"
        for i, layer in enumerate(("project", "restore", "correct", "detail"), 1):
            dense(f"{block}.{layer}", f"{source}.conv{i}.0", f"{source}.conv{i}.1")
        attention(f"{block}.prominent_attention", f"{source}.caa1")
        attention(f"{block}.fine_attention", f"{source}.caa2")
    dense("backbone.embed", "conv.0", "conv.1")
    attention("backbone.attention", "caa")
    dense("hidden.0", "linear1", "bn_linear1")
    dense("hidden.2", "linear2", "bn_linear2")
    return ours
