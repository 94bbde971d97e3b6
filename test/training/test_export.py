"""Every network and head: trained, exported, built in TensorRT and served."""

import re

import pytest
import torch
from helpers import BUNDLES, ROOT, rotation

from gbnet_ros.cloud import Cloud
from gbnet_ros.config import load_config
from gbnet_ros.errors import ModelError, OutputError
from gbnet_ros.geometry.survey import Survey
from gbnet_ros.geometry.views import view_clusters
from gbnet_ros.inference.bundle import Bundle
from gbnet_ros.inference.tensorrt_builder import build_engine
from gbnet_ros.pipeline import Pipeline
from gbnet_training.checkpoint import Checkpoint
from gbnet_training.datasets.catalogue import open_dataset
from gbnet_training.export import WEIGHTS, export, parity
from gbnet_training.graphs import Deployed
from gbnet_training.recipe import load_recipe
from gbnet_training.trainer import BEST, train


# The shipped bundles cover the part heads, and the box head.
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("scanobjectnn_gbnet", {}),
        ("modelnet40_pae", {}),
        ("modelnet40_pae", {"network.pae.reference": "printed"}),
        ("shapenet_pae", {"network.pae.reference": "printed"}),
        ("s3dis_pae", {}),
        ("s3dis_pae", {"network.backbone": "gbnet"}),
    ],
    ids=str,
)
def test_a_recipe_becomes_a_bundle_that_builds(generated, tiny, tmp_path, scan, name, settings):
    recipe = load_recipe(name, tiny | settings)
    assert train(open_dataset(generated, recipe), tmp_path / "run").test
    assert export(tmp_path / "run" / BEST, tmp_path / "bundle") < 1e-3
    bundle = Bundle.load(tmp_path / "bundle")
    assert re.search(r"\d parameters", (bundle.folder / "README.md").read_text())
    assert b"BatchNormalization" not in bundle.graph()
    assert str(ROOT).encode() not in bundle.graph()
    assert build_engine(bundle.graph(), 8)[0]
    if bundle.manifest.task == "classify":
        config = load_config(overrides={"model": str(bundle.folder), "objects.min_score": 0})
        names = {found.name for found in Pipeline(config).process(Cloud(scan)).objects}
        assert names & set(bundle.manifest.classes)


@pytest.mark.parametrize("name", BUNDLES, ids=lambda path: path.name)
def test_a_shipped_bundles_weights_give_its_graph(name):
    bundle = Bundle.load(name)
    assert (
        parity(Checkpoint.load(bundle.folder / WEIGHTS).model(), bundle.graph(), bundle.manifest)
        < 1e-3
    )


@pytest.mark.parametrize("name", ["lidar", "lidar/screen"])
def test_true_half_precision_keeps_99_percent_of_the_labels_of_street_clusters(name, scan):
    """ONNX Runtime's CPU kernels widen FP16, so PyTorch does the rounding here."""
    checkpoint, config = Checkpoint.load(ROOT / "models" / name / WEIGHTS), load_config()
    batches = []
    for yaw in range(0, 360, 45):
        views = view_clusters(
            Survey.of(scan @ rotation(yaw=yaw).T, config).clusters(),
            checkpoint.record.contract.points,
            1.7,
        )
        batches.append((torch.from_numpy(views.points), torch.from_numpy(views.cues)))
    inputs = list(map(torch.cat, zip(*batches, strict=True)))
    full, half = (
        Deployed(checkpoint.model(), half=half)(*inputs)[0].argmax(1) for half in (False, True)
    )
    assert (full == half).float().mean() >= 0.99


@pytest.mark.parametrize("suffix", [".safetensors", ".t7"])
def test_a_cut_checkpoint_is_refused(tmp_path, suffix):
    (tmp_path / f"cut{suffix}").write_bytes((ROOT / "models/lidar" / WEIGHTS).read_bytes()[:5000])
    with pytest.raises(ModelError, match=r"cut short|damaged"):
        export(tmp_path / f"cut{suffix}", tmp_path / "bundle")
    assert not (tmp_path / "bundle").exists()


def test_an_existing_bundle_is_kept(tmp_path):
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(OutputError, match="--overwrite"):
        export(ROOT / "models/lidar" / WEIGHTS, tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
