"""How many of float32's labels a reduced graph keeps, and the samples that this is measured on."""

import json
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save
from torch import nn

from gbnet_ros.errors import ModelError
from gbnet_ros.inference.bundle import Agreement, Contract
from gbnet_ros.inference.check import example_inputs
from gbnet_ros.inference.onnx_runtime import OnnxRuntime
from gbnet_ros.outputs.staging import write_whole
from gbnet_ros.utils.arrays import Floats, Ints

from .checkpoint import Record
from .graphs import Deployed
from .samples import Samples, take

HELD_BACK = "held_back.safetensors"
_KEY = "gbnet_held_back"
# Bounds the time of an export: 256 shapes at the papers' size, or 5,461 street clusters.
_MAX_POINTS = 2**18
# Generated shapes are much alike, so more of them would tell little more.
_GENERATED_SETS, _GENERATED_SCENES = 128, 16
_POINTS_PER_BATCH = 8192


def save_held_back(path: Path, record: Record, samples: Samples) -> None:
    """Keep the inputs of a run's validation samples, so that an export needs no data set."""
    run = record.model_dump_json(include={"recipe", "contract", "credit"})
    write_whole(path, save(_inputs(record.contract, samples), {_KEY: run}))


def load_held_back(path: Path, record: Record) -> Samples | None:
    """Return the samples in `path`, if it is there and is of the run that made `record`."""
    if not path.is_file():
        return None
    try:
        with safe_open(path, "np") as file:
            run = Record.model_validate(json.loads(file.metadata()[_KEY]))
            if (run.recipe, run.contract) != (record.recipe, record.contract):
                return None
            return {name: file.get_tensor(name) for name in record.contract.inputs}
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise ModelError(f"{path} is damaged: remove it, and pass --data") from error


def measure_agreement(
    model: nn.Module, graphs: dict[str, bytes], contract: Contract, held_back: Samples | None
) -> dict[str, Agreement]:
    """Compare each of `graphs`, by precision, with the float32 one.

    ONNX Runtime's CPU kernels widen FP16 and so hide most of a GPU's rounding. An FP16 label
    therefore counts as kept only if PyTorch, computing in half precision, keeps it too.
    """
    count = _GENERATED_SETS if contract.task == "classify" else _GENERATED_SCENES
    inputs = _inputs(contract, held_back) if held_back else example_inputs(contract, count)
    labels = {name: _labels(OnnxRuntime(graph).run(inputs)) for name, graph in graphs.items()}
    expected = labels.pop("float32")
    kept = {name: (own == expected) & (own >= 0) for name, own in labels.items()}
    if "fp16" in kept:
        kept["fp16"] &= _labels_in_half(model, contract, inputs) == expected
    return {
        name: Agreement(
            share=float(mask.mean()),
            labels=mask.size,
            samples="held_back" if held_back else "generated",
        )
        for name, mask in kept.items()
    }


def _inputs(contract: Contract, samples: Samples) -> Samples:
    """Return the network's inputs, of a seeded choice of the samples if there are too many."""
    inputs = {name: samples[name] for name in contract.inputs}
    order = np.random.default_rng(0).permutation(len(samples["points"]))
    return take(inputs, order[: _MAX_POINTS // contract.points])


def _labels(outputs: list[Floats]) -> Ints:
    """Return the most likely classes, and -1 throughout a sample with an output that overflowed."""
    labels = np.asarray(outputs[0].argmax(-1))
    for output in outputs:
        labels[~np.isfinite(output).reshape(len(output), -1).all(1)] = -1
    return labels


@torch.no_grad()
def _labels_in_half(model: nn.Module, contract: Contract, inputs: Samples) -> Ints:
    network, size = Deployed(model, half=True), max(1, _POINTS_PER_BATCH // contract.points)
    batches = zip(
        *(torch.from_numpy(values).split(size) for values in inputs.values()), strict=True
    )
    return np.concatenate([_labels([out.numpy() for out in network(*batch)]) for batch in batches])
