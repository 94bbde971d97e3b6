"""What earlier releases wrote opens whole, and gives the outputs that it gave then.

Each archive in `stored` was written by the code of the commit in its name, and is never made again.
It holds bundles of small seeded networks, a run on generated shapes that was stopped after its
first epoch, and from e924d92 examples of a simulated street. A `recorded.npz` beside each has
the inputs and outputs of that code.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors import safe_open

from gbnet_ros.cloud import Cloud
from gbnet_ros.config import load_config
from gbnet_ros.inference.bundle import Bundle
from gbnet_ros.inference.onnx_runtime import OnnxRuntime
from gbnet_ros.labelling.example import Example
from gbnet_ros.pipeline import Pipeline
from gbnet_training.checkpoint import WEIGHTS, Checkpoint
from gbnet_training.datasets.catalogue import open_dataset
from gbnet_training.export import export
from gbnet_training.recipe import load_recipe
from gbnet_training.trainer import BEST, LAST, train

COMMITS = ["611fb16", "e924d92"]
BUNDLES = [
    "611fb16/classifier",
    "611fb16/classifier/screen",
    "611fb16/parts",
    "e924d92/classifier",
    "e924d92/scene",
    "e924d92/votes",
]


@pytest.fixture
def stored(tmp_path):
    for commit in COMMITS:
        shutil.unpack_archive(Path(__file__).parent / f"stored/{commit}.zip", tmp_path / commit)
    return tmp_path


def assert_holds(opened, written):
    """Every field that was written is still there with its value; newer fields may join them."""
    if isinstance(written, dict):
        for key, value in written.items():
            assert_holds(opened[key], value)
    else:
        assert opened == written


def assert_as_recorded(run, folder, contract, tolerance=1e-4):
    with np.load(folder / "recorded.npz") as recorded:
        outputs = run({name: recorded[name] for name in contract.inputs})
        assert len(recorded) == len(contract.inputs) + len(contract.outputs)
        for number in range(len(contract.outputs)):
            np.testing.assert_allclose(outputs[number], recorded[f"output{number}"], atol=tolerance)


@pytest.mark.parametrize("name", BUNDLES)
def test_a_bundle_opens_whole_and_gives_the_same_outputs(stored, name):
    bundle = Bundle.load(stored / name)
    written = json.loads((bundle.folder / "manifest.json").read_text())
    assert_holds(bundle.manifest.model_dump(mode="json"), written)
    assert_as_recorded(OnnxRuntime(bundle.graph()).run, bundle.folder, bundle.manifest)
    for precision in written["reduced"]:
        assert_as_recorded(
            OnnxRuntime(bundle.graph(precision)).run, bundle.folder, bundle.manifest, 0.05
        )
    assert bundle.manifest.auto_precision == "float32"  # None has a record of agreement.


@pytest.mark.parametrize(
    "name",
    [f"{bundle}/{WEIGHTS}" for bundle in BUNDLES]
    + [f"{commit}/run/{file}" for commit in COMMITS for file in (BEST, LAST)],
)
def test_a_checkpoint_opens_whole_and_gives_the_same_outputs(stored, name):
    checkpoint = Checkpoint.load(stored / name)
    with safe_open(stored / name, "pt") as file:
        written = json.loads(file.metadata()["gbnet"])
        assert len(checkpoint.weights) + len(checkpoint.state) == len(file.keys())
    assert_holds(checkpoint.record.model_dump(mode="json"), written)
    model = checkpoint.model().requires_grad_(False)
    assert_as_recorded(
        lambda inputs: model(*map(torch.from_numpy, inputs.values())),
        (stored / name).parent,
        checkpoint.record.contract,
    )


def test_an_old_bundle_and_its_screen_serve_a_scan(stored, simulated):
    bundle = Bundle.load(stored / "611fb16/classifier")
    assert bundle.screen().manifest.network == "pae"
    settings = {"model": str(bundle.folder), "objects.min_score": 0}
    objects = Pipeline(load_config(overrides=settings)).process(Cloud(simulated[1].xyz)).objects
    # With no network, or one that did not run, every object would be `unknown` with a score of 1.
    assert sum(found.score < 1 for found in objects) > 20


@pytest.mark.parametrize("commit", COMMITS)
def test_a_stopped_run_resumes_with_its_optimiser(stored, generated, commit):
    run = stored / commit / "run"
    before = Checkpoint.load(run / LAST)
    assert train(open_dataset(generated, before.record.recipe), run).epoch == 2
    assert Checkpoint.load(run / LAST).state["0/0/step"] == 2 * before.state["0/0/step"] > 0


@pytest.mark.parametrize("name", ["611fb16/classifier", "e924d92/scene"])
def test_export_knows_an_old_bundle_as_its_own(stored, name, monkeypatch):
    graph = Bundle.load(stored / name).graph()
    monkeypatch.setattr("gbnet_training.export.to_onnx", lambda *_: graph)  # Tracing is slow.
    export(stored / name / WEIGHTS, stored / name, overwrite=True)
    assert not (stored / name / "model.fp16.onnx").exists()
    assert (stored / name / "recorded.npz").exists()
    assert Bundle.load(stored / name).graph() == graph


def test_examples_open_whole_and_give_the_same_samples(stored):
    folder = stored / "e924d92/examples"
    paths = list(folder.glob("*/*.png"))
    assert len(paths) == 4
    for path in paths:
        with Image.open(path) as image:
            written = json.loads(image.info["gbnet_example"])
        assert_holds(Example.load(path).model_dump(mode="json"), written)
    dataset = open_dataset(folder, load_recipe("finetune"))
    samples = dataset._samples(np.arange(len(paths)), None)
    with np.load(folder / "recorded.npz") as recorded:
        assert dataset.contract.taught["cone"] == pytest.approx(recorded["cone_size"], abs=2e-3)
        for name in ("points", "cues"):
            np.testing.assert_allclose(samples[name], recorded[name], atol=1e-4)
