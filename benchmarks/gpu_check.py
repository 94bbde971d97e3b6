"""Build every shipped bundle and the paper-size GBNet in TensorRT, check them, and time them.

The yardstick is the literal form in PyTorch on the same card, with the same copies in and out.
`gpu_check.py onnxruntime` rehearses the same steps on the CPU.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import torch
from racing import PAPER, Contenders, literal_form, race

from gbnet_ros.config import Config
from gbnet_ros.errors import GbnetError
from gbnet_ros.inference import cuda
from gbnet_ros.inference.backend import open_backend
from gbnet_ros.inference.bundle import MIN_AGREEMENT, Bundle, shipped
from gbnet_ros.inference.check import agreement, example_inputs
from gbnet_ros.utils.arrays import Floats
from gbnet_training.checkpoint import Checkpoint, Record
from gbnet_training.export import WEIGHTS, export
from gbnet_training.model import build_model
from gbnet_training.recipe import load_recipe


def paper_bundle(folder: Path) -> Bundle:
    """Seeded weights, with attention switched on. Its timings mean more than its labels."""
    torch.manual_seed(0)
    record = Record(recipe=load_recipe("modelnet40_gbnet"), contract=PAPER, credit="Untrained.")
    model = build_model(record.recipe.network, PAPER).requires_grad_(False)
    for name, module in model.named_modules():
        if name.endswith("attention"):
            module.alpha.fill_(0.5)
    Checkpoint(record, model.state_dict()).save(folder / WEIGHTS)
    export(folder / WEIGHTS, folder / "paper_gbnet", ["fp16"])
    return Bundle.load(folder / "paper_gbnet")


@torch.no_grad()
def in_pytorch(model: torch.nn.Module, device: str, inputs: dict[str, Floats]) -> object:
    return [
        output.cpu() for output in model(*(torch.from_numpy(v).to(device) for v in inputs.values()))
    ]


def check(bundle: Bundle, backend: str, device: str) -> bool:
    literal = literal_form(Checkpoint.load(bundle.folder / WEIGHTS).model()).to(device)
    engines, passed = {}, True
    for precision in bundle.manifest.hashes:
        engine, report = open_backend(
            bundle, Config.model_validate({"backend": backend, "precision": precision})
        )
        engines[f"{backend}, {precision}"], share = engine, agreement(engine, bundle)
        passed &= share >= MIN_AGREEMENT
        print(f"{bundle.folder.name}: {report}; {share:.1%} of labels agree")
    for batch in (1, 32):
        inputs = example_inputs(bundle.manifest, batch)
        runs: Contenders = {"literal, PyTorch": partial(in_pytorch, literal, device, inputs)}
        runs |= {name: partial(engine.run, inputs) for name, engine in engines.items()}
        race(f"{bundle.folder.name}, batch {batch}", runs, rounds=30 if device == "cuda" else 1)
    return passed


def main() -> None:
    backend, device = (
        ("onnxruntime", "cpu") if sys.argv[1:] == ["onnxruntime"] else ("tensorrt", "cuda")
    )
    if device == "cuda":
        print(cuda.device_name())
        if not torch.cuda.is_available():
            sys.exit("this PyTorch has no CUDA, so there is no yardstick: install a CUDA build")
    bundles = [stage for name in shipped() for stage in Bundle.load(name).stages()]
    with tempfile.TemporaryDirectory() as folder:
        passed = [check(bundle, backend, device) for bundle in bundles]
        passed.append(check(paper_bundle(Path(folder)), backend, device))
    print("PASSED" if all(passed) else f"FAILED: under {MIN_AGREEMENT:.0%} of labels agree")
    sys.exit(not all(passed))


if __name__ == "__main__":
    try:
        main()
    except GbnetError as error:
        sys.exit(f"gpu_check: {error}")
