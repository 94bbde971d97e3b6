"""From a checkpoint to a bundle."""

import copy
import hashlib
import logging
import warnings
from pathlib import Path

import numpy as np
import torch
import yaml
from torch import nn

from gbnet_ros.arrays import Floats
from gbnet_ros.errors import ModelError
from gbnet_ros.geometry.sampling import to_unit_sphere
from gbnet_ros.inference import bundle
from gbnet_ros.inference.bundle import Contract, Manifest
from gbnet_ros.inference.onnx_runtime import OnnxRuntime
from gbnet_ros.io.output import claim_folder

from .authors import load_authors
from .checkpoint import Checkpoint, Record
from .networks.layers import Dense

WEIGHTS = "weights.safetensors"
CARD = "README.md"
_OPSET = 18
_TOLERANCE = 0.02


def export(source: Path, out: Path, *, overwrite: bool = False) -> float:
    """Write a bundle, and return how far its outputs are from PyTorch's."""
    checkpoint = (
        Checkpoint.load(source) if source.suffix == ".safetensors" else load_authors(source)
    )
    record, model = checkpoint.record, checkpoint.model()
    files = (bundle.GRAPH, WEIGHTS, CARD, bundle.MANIFEST)
    claim_folder(out, files, overwrite=overwrite)
    graph = to_onnx(model, record.contract)
    difference = parity(model, graph, record.contract)
    if not difference <= _TOLERANCE:
        raise ModelError(
            f"the ONNX graph differs from PyTorch by {difference:.3g}, so nothing was written: "
            "check "
            f"{source} for NaN or diverged weights"
        )
    manifest = Manifest(
        **record.contract.model_dump(),
        format_version=bundle.FORMAT_VERSION,
        network=record.recipe.network.backbone,
        sha256=hashlib.sha256(graph).hexdigest(),
    )
    out.mkdir(parents=True, exist_ok=True)
    (out / bundle.GRAPH).write_bytes(graph)
    Checkpoint(record, model.state_dict()).save(out / WEIGHTS)
    (out / CARD).write_text(_card(out.resolve().name, record, model), encoding="utf-8")
    (out / bundle.MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")
    return difference


def to_onnx(model: nn.Module, contract: Contract) -> bytes:
    """Return the graph with BatchNorm folded and a dynamic batch."""
    folded = copy.deepcopy(model).eval()
    for layer in folded.modules():
        if isinstance(layer, Dense):
            layer.fold()
    folded.requires_grad_(False)
    inputs = tuple(map(torch.from_numpy, example_inputs(contract, 2).values()))
    batch = torch.export.Dim("batch")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The exporter warns about its own internals.
        program = torch.onnx.export(
            folded,
            inputs,
            input_names=list(contract.inputs),
            output_names=contract.outputs,
            dynamic_shapes=[{0: batch}] * len(inputs),
            opset_version=_OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    proto = program.model_proto
    # The exporter's notes hold stack traces, with the paths of the machine that ran it.
    graph = proto.graph
    for part in (
        graph,
        *graph.node,
        *graph.input,
        *graph.output,
        *graph.value_info,
        *graph.initializer,
    ):
        del part.metadata_props[:]
    proto.ir_version = 8  # the oldest with this opset, for older run times
    return bytes(proto.SerializeToString())


def example_inputs(contract: Contract, batch: int) -> dict[str, Floats]:
    rng = np.random.default_rng(0)
    inputs = {
        name: rng.uniform(0, 1, (batch, *shape)).astype(np.float32)
        for name, shape in contract.inputs.items()
    }
    return inputs | {"points": to_unit_sphere(inputs["points"])}


@torch.no_grad()
def parity(model: nn.Module, graph: bytes, contract: Contract) -> float:
    """Return the median over five clouds of the largest difference in any output.

    Rounding can swap two neighbours and move one cloud's outputs; a wrong graph moves them all.
    """
    inputs = example_inputs(contract, 5)
    expected = model(*map(torch.from_numpy, inputs.values()))
    actual = OnnxRuntime(graph).run(inputs)
    gaps = [
        np.abs(a - e.numpy()).reshape(len(a), -1).max(1)
        for a, e in zip(actual, expected, strict=True)
    ]
    return float(np.median(np.max(gaps, axis=0)))


def _card(name: str, record: Record, model: nn.Module) -> str:
    contract = record.contract
    rows = {
        "Network": f"{record.recipe.network.backbone}, "
        "{sum(p.numel() for p in model.parameters()):,} parameters",
        "Task": f"{contract.task}, on {contract.points} points, {contract.up_axis} up",
        "Classes": ", ".join(contract.categories or contract.classes),
        "Data and terms": record.credit,
    }
    if record.epoch:
        rows["Training"] = f"{record.epoch} epochs, {record.seconds / 60:.0f} minutes"
    for split, figures in (
        ("Held-back training data", record.validation),
        ("Test split", record.test),
    ):
        if figures:
            rows[split] = ", ".join(f"{key} {value:.3f}" for key, value in figures.items())
    table = "".join(f"| {key} | {value} |\n" for key, value in rows.items())
    recipe = yaml.safe_dump(
        record.recipe.model_dump(mode="json", exclude_defaults=True),
        sort_keys=False,
        default_flow_style=None,
    )
    return (
        f"# Model card: {name}\n\n| | |\n|---|---|\n{table}\n"
        "The figures describe this data only; `docs/models.md` in gbnet_ros gives whole-frame "
        "results\n"
        "and limits. The model is not made for safety functions.\n\n"
        f"## Recipe\n\n```yaml\n{recipe}```\n"
    )
