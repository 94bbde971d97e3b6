"""Paper-size GBNet on the CPU, fast form beside literal form: networks.py [training|inference]."""

import sys
from functools import partial

import torch
from racing import PAPER, Contenders, literal_form, race

from gbnet_ros.inference.check import example_inputs
from gbnet_ros.inference.onnx_runtime import OnnxRuntime
from gbnet_ros.utils.memory import keep_freed_memory
from gbnet_training.graphs import quantise, to_onnx, trace
from gbnet_training.model import build_model
from gbnet_training.recipe import Network

BATCH = 8


def step(model: torch.nn.Module, optimiser: torch.optim.Optimizer, bf16: bool) -> None:
    with torch.autocast("cpu", enabled=bf16):
        (logits,) = model(torch.rand(BATCH, PAPER.points, 3))
    optimiser.zero_grad()
    torch.nn.functional.cross_entropy(logits.float(), torch.arange(BATCH)).backward()
    optimiser.step()


def training() -> None:
    fast = build_model(Network(), PAPER)
    forms = {"literal": literal_form(fast), "fast": fast}
    for name, bf16 in (("float32", False), ("bf16", True)):
        steps: Contenders = {
            form: partial(
                step, model, torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9), bf16
            )
            for form, model in forms.items()
        }
        race(
            f"A training step of {BATCH} shapes in {name}, {torch.get_num_threads()} threads",
            steps,
            rounds=3,
        )


def inference() -> None:
    torch.set_num_threads(1)
    fast, inputs = (
        build_model(Network(), PAPER).eval().requires_grad_(False),
        example_inputs(PAPER, 1),
    )
    literal, graph = literal_form(fast), to_onnx(fast, PAPER)
    graphs = {"literal": trace(literal, PAPER), "fast": graph, "fast int8": quantise(graph)}
    runs: Contenders = {"literal, PyTorch": partial(literal, torch.from_numpy(inputs["points"]))}
    runs |= {
        f"{name}, ONNX Runtime": partial(OnnxRuntime(g, 1).run, inputs)
        for name, g in graphs.items()
    }
    race("One shape on one thread", runs, rounds=15)


if __name__ == "__main__":
    keep_freed_memory()
    for part in (training, inference):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
