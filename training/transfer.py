"""Changes to weights outside the training loop: taking over a bundle's, and calibration."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import product
from pathlib import Path

import torch
from torch import Tensor, nn

from gbnet_ros.errors import ModelError
from gbnet_ros.inference.bundle import Contract
from gbnet_ros.outputs.staging import write_whole, writing

from .checkpoint import Checkpoint
from .samples import Samples

_LOGITS = ("logits.weight", "logits.bias")
_MIN_ADOPTED_SHARE = 0.2  # With fewer of the weights in common, it is another network.
# The grid that calibration searches: gains from 0.2 to 3.2, and offsets of the logits.
_GAINS = torch.logspace(-0.7, 0.5, 49).tolist()
_SHIFTS = torch.linspace(-3, 3, 25).tolist()


@torch.no_grad()
def adopt(model: nn.Module, contract: Contract, source: Checkpoint) -> None:
    """Copy the weights whose names and shapes fit. Classes are matched by name."""
    own, adopted = model.state_dict(), 0
    for key in own.keys() & source.weights.keys():
        if key in _LOGITS and own[key].shape[1:] == source.weights[key].shape[1:]:
            own[key].zero_()  # A new class starts with no opinion.
            for row, name in enumerate(source.record.contract.classes):
                if name in contract.classes:
                    own[key][contract.classes.index(name)] = source.weights[key][row]
        elif own[key].shape == source.weights[key].shape:
            own[key].copy_(source.weights[key])
            adopted += own[key].numel()
    if adopted < _MIN_ADOPTED_SHARE * sum(tensor.numel() for tensor in own.values()):
        raise ModelError("schedule.start_from names a bundle of another network: give its sizes")


def copy_companions(files: Iterable[Path], bundle: Path) -> None:
    """Copy each file into the bundle's folder that is named like its own. What is there stays."""
    with writing(bundle):
        for path in files:
            target = bundle / path.parent.name / path.name
            target.parent.mkdir(exist_ok=True)
            if not target.exists():
                write_whole(target, path.read_bytes())


def calibrate(checkpoint: Checkpoint, logits: Tensor, samples: Samples) -> Checkpoint:
    """Fit the last layer's temperature, and an offset for the boxed classes, to the samples.

    Training sees those classes more often than a sensor does, which inflates their probabilities.
    """
    if "allowed" in samples:
        allowed = torch.from_numpy(samples["allowed"])
    else:
        allowed = torch.from_numpy(samples["labels"])[..., None] == torch.arange(logits.shape[-1])
    logits, allowed = logits[allowed.any(-1)].float(), allowed[allowed.any(-1)]
    contract = checkpoint.record.contract
    boxed = torch.tensor([name in contract.boxed for name in contract.classes])

    def likelihood(choice: tuple[float, float]) -> float:
        probabilities = (choice[0] * logits + choice[1] * boxed).softmax(-1)
        return float(probabilities.mul(allowed).sum(-1).log().mean())

    gain, shift = max(product(_GAINS, _SHIFTS if boxed.any() else [0.0]), key=likelihood)
    weight, bias = (checkpoint.weights[key] * gain for key in _LOGITS)
    fitted = dict(zip(_LOGITS, (weight, bias + shift * boxed), strict=True))
    return replace(checkpoint, weights=checkpoint.weights | fitted)
