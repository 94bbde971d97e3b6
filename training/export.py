"""From a checkpoint to a bundle."""

import copy
import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import nn

from gbnet_ros.errors import InputError, ModelError
from gbnet_ros.inference import bundle
from gbnet_ros.inference.bundle import Contract, Manifest
from gbnet_ros.inference.check import example_inputs
from gbnet_ros.inference.onnx_runtime import OnnxRuntime
from gbnet_ros.outputs.staging import Recogniser, StagedOutput, holds, writing

from .agreement import HELD_BACK, load_held_back, measure_agreement
from .authors import load_authors
from .card import model_card
from .checkpoint import WEIGHTS, Checkpoint, Record
from .datasets.catalogue import open_dataset
from .graphs import quantise, to_onnx
from .samples import Samples

CARD = "README.md"
_TOLERANCE = 0.02  # in logits and box codes; rounding moves those of the paper's GBNet by 0.007
_ROUNDING_FACTOR = 3
_CLOUDS = 5


def export(
    source: Path,
    out: Path,
    reduced: Sequence[str] = (),
    *,
    overwrite: bool = False,
    data: Path | None = None,
) -> float:
    """Write a bundle, with further graphs in the `reduced` precisions, `fp16` and `int8`.

    Their agreement with float32 is measured on the held-back samples of the set in `data`, or
    else on those that the run left beside `source`, or else on generated shapes.
    Return how far the float32 graph's outputs are from PyTorch's.
    """
    checkpoint = (
        Checkpoint.load(source) if source.suffix == ".safetensors" else load_authors(source)
    )
    record, model = checkpoint.record, checkpoint.model()
    output = StagedOutput(out, _BUNDLE_FILES, overwrite=overwrite)
    held_back = _held_back(source, record, data) if reduced else None
    graphs = {"float32": to_onnx(model, record.contract)}
    difference = parity(model, graphs["float32"], record.contract)
    # Among a thousand points some neighbours always swap, and a network may be sensitive to that.
    if not (
        difference <= _TOLERANCE
        or difference <= _ROUNDING_FACTOR * _own_rounding(model, record.contract)
    ):
        raise ModelError(
            f"the ONNX graph differs from PyTorch by {difference:.3g}, so nothing was written: "
            "check "
            f"{source} for NaN or diverged weights"
        )
    if "fp16" in reduced:
        graphs["fp16"] = to_onnx(model, record.contract, half=True)
    if "int8" in reduced:
        graphs["int8"] = quantise(graphs["float32"])
    agreement = measure_agreement(model, graphs, record.contract, held_back) if reduced else {}
    hashes = {precision: hashlib.sha256(graph).hexdigest() for precision, graph in graphs.items()}
    manifest = Manifest.model_validate(
        record.contract.model_dump()
        | {"format_version": bundle.FORMAT_VERSION, "network": record.recipe.network.backbone}
        | {"sha256": hashes.pop("float32"), "reduced": hashes, "agreement": agreement}
    )
    with output as staging, writing(out):
        for precision, graph in graphs.items():
            (staging / bundle.graph_file(precision)).write_bytes(graph)
        Checkpoint(record, model.state_dict()).save(staging / WEIGHTS)
        (staging / CARD).write_text(model_card(out.resolve().name, record, model), "utf-8")
        (staging / bundle.MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n", "utf-8")
    return difference


def _held_back(source: Path, record: Record, data: Path | None) -> Samples | None:
    if data is None:
        return load_held_back(source.with_name(HELD_BACK), record)
    dataset = open_dataset(data, record.recipe)
    if dataset.contract.inputs != record.contract.inputs:
        raise InputError(f"{data} does not give the inputs that {source} takes: leave out --data")
    samples = dataset.validation()
    if record.contract.up_axis != dataset.contract.up_axis:  # The authors' networks are y up.
        samples = samples | {"points": record.contract.upright(samples["points"])}
    return samples


def _is_our_graph(path: Path) -> bool:
    listed = holds(hashlib.sha256(path.read_bytes()).hexdigest().encode())
    return listed(path.with_name(bundle.MANIFEST))


def _is_our_card(path: Path) -> bool:
    """A card is ours while, below its title, it says just what the weights beside it give."""
    checkpoint = Checkpoint.load(path.with_name(WEIGHTS))
    cards = (path.read_text("utf-8"), model_card("", checkpoint.record, checkpoint.model()))
    found, ours = (card.partition("\n")[2].split() for card in cards)
    return found == ours


_BUNDLE_FILES: dict[str, Recogniser] = {
    bundle.MANIFEST: holds(b'"format_version"', b'"network"', b'"sha256"'),
    **{bundle.graph_file(name): _is_our_graph for name in ("float32", "fp16", "int8")},
    WEIGHTS: lambda path: bool(Checkpoint.load(path)),
    CARD: _is_our_card,
}


@torch.no_grad()
def parity(model: nn.Module, graph: bytes, contract: Contract) -> float:
    """Return the median over five clouds of the largest difference in any output.

    Rounding can swap two neighbours and move one cloud's outputs; a wrong graph moves them all.
    """
    inputs = example_inputs(contract, _CLOUDS)
    return _gap(OnnxRuntime(graph).run(inputs), model(*map(torch.from_numpy, inputs.values())))


@torch.no_grad()
def _own_rounding(model: nn.Module, contract: Contract) -> float:
    """Return the same figure for the network itself, in float32 against float64."""
    inputs = list(map(torch.from_numpy, example_inputs(contract, _CLOUDS).values()))
    exact = copy.deepcopy(model).double()(*(tensor.double() for tensor in inputs))
    return _gap([output.numpy() for output in model(*inputs)], exact)


def _gap(actual: Sequence[np.ndarray], expected: Sequence[torch.Tensor]) -> float:
    pairs = zip(actual, expected, strict=False)
    gaps = [np.abs(a - e.numpy()).reshape(len(a), -1).max(1) for a, e in pairs]
    return float(np.median(np.max(gaps, axis=0)))
