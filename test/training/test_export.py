"""Every network and head: trained, exported, built in TensorRT and served."""

import errno
import re
import shutil

import numpy as np
import pytest
import torch
from helpers import BUNDLES, ROOT, cuboid, floor, rotation

from gbnet_ros.cli import models
from gbnet_ros.cloud import Cloud
from gbnet_ros.config import load_config
from gbnet_ros.errors import ModelError, OutputError
from gbnet_ros.inference.bundle import Bundle
from gbnet_ros.inference.cluster_features import cluster_features
from gbnet_ros.inference.tensorrt_builder import build_engine
from gbnet_ros.pipeline import Pipeline
from gbnet_ros.preprocess.preprocessor import preprocess
from gbnet_training.agreement import HELD_BACK, measure_agreement
from gbnet_training.checkpoint import Checkpoint
from gbnet_training.datasets.catalogue import open_dataset
from gbnet_training.export import WEIGHTS, export, parity
from gbnet_training.graphs import Deployed, to_onnx
from gbnet_training.recipe import load_recipe
from gbnet_training.trainer import BEST, train

QUICK_LEARNER = {
    "schedule.optimiser": "adamw",
    "schedule.learning_rate": 0.02,
    "schedule.epochs": 5,
    "schedule.keep": "last",
    "network.head.dropout": 0,
    "data.sampler": "farthest",
}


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
def test_a_recipe_becomes_a_bundle_that_builds(generated, tiny, tmp_path, name, settings):
    dataset = open_dataset(generated, load_recipe(name, tiny | settings | QUICK_LEARNER))
    assert train(dataset, tmp_path / "run").test
    assert export(tmp_path / "run" / BEST, tmp_path / "bundle") < 1e-3
    bundle = Bundle.load(tmp_path / "bundle")
    assert re.search(r"\d parameters", (bundle.folder / "README.md").read_text())
    assert b"BatchNormalization" not in bundle.graph()
    assert str(ROOT).encode() not in bundle.graph()
    assert build_engine(bundle.graph(), 8)[0]
    if bundle.manifest.task == "classify":
        assert names_of_a_post_and_a_slab(bundle) == list(dataset.contract.classes[:2])


def names_of_a_post_and_a_slab(bundle):
    """The generated sets' first class is tall, and their second flat."""
    post, slab = cuboid((6, 3, -1.4), (6.5, 3.5, 1.1)), cuboid((5, -5, -1), (7, -3, -0.8))
    config = load_config(overrides={"model": str(bundle.folder), "objects.min_score": 0})
    objects = Pipeline(config).process(Cloud(np.vstack([floor(), post, slab]))).objects
    return [found.name for found in sorted(objects, key=lambda found: -found.center[1])]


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
        views = cluster_features(
            preprocess(scan @ rotation(yaw=yaw).T, config).clusters(),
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


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def earlier(tmp_path, monkeypatch):
    """A bundle. Tracing is slow, so exporting its weights again gives its graphs at once."""
    folder = shutil.copytree(ROOT / "models/lidar/screen", tmp_path / "bundle")
    graphs = {half: Bundle.load(folder).graph("fp16" if half else "float32") for half in (0, 1)}
    monkeypatch.setattr("gbnet_training.export.to_onnx", lambda *_, half=False: graphs[half])
    return folder


def test_an_earlier_bundle_is_replaced_only_on_request(earlier):
    (earlier / "notes.txt").write_text("mine")
    before = contents(earlier)
    with pytest.raises(OutputError, match="pass --overwrite"):
        export(earlier / WEIGHTS, earlier)
    assert contents(earlier) == before
    export(earlier / WEIGHTS, earlier, overwrite=True)
    assert set(before) - set(contents(earlier)) == {earlier / "model.fp16.onnx"}


@pytest.mark.parametrize("name", ["README.md", "manifest.json", "model.onnx", WEIGHTS])
def test_a_users_own_file_is_never_replaced(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(OutputError, match=f"{name} exists and gbnet did not write it"):
        export(ROOT / "models/lidar" / WEIGHTS, tmp_path, overwrite=True)
    assert contents(tmp_path) == {tmp_path / name: b"mine"}


def test_a_card_that_a_user_added_to_is_never_replaced(earlier):
    with (earlier / "README.md").open("a") as card:
        card.write("Deployed on robot 7.\n")
    with pytest.raises(OutputError, match=r"README\.md exists and gbnet did not write it"):
        export(earlier / WEIGHTS, earlier, overwrite=True)


def test_a_failed_export_leaves_the_earlier_bundle(earlier, monkeypatch):
    def disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = contents(earlier)
    monkeypatch.setattr(Checkpoint, "save", disk_full)
    with pytest.raises(OutputError, match="No space left"):
        export(earlier / WEIGHTS, earlier, overwrite=True)
    assert contents(earlier) == before


def test_labels_that_half_precision_loses_count_even_where_the_cpu_graph_keeps_them():
    bundle = Bundle.load(ROOT / "models/lidar/screen")
    model = Checkpoint.load(bundle.folder / WEIGHTS).model()
    graphs = {"float32": bundle.graph(), "fp16": bundle.graph()}
    assert measure_agreement(model, graphs, bundle.manifest, None)["fp16"].share >= 0.99
    model.logits.bias.data += 20_000  # No label changes, but FP16's steps are 16 wide there.
    assert measure_agreement(model, graphs, bundle.manifest, None)["fp16"].share < 0.9


def test_export_records_what_a_reduced_graph_loses(earlier, tmp_path, monkeypatch, capsys):
    other, own = Bundle.load("lidar").graph("fp16"), Bundle.load(earlier).graph()
    monkeypatch.setattr("gbnet_training.export.to_onnx", lambda *_, half=0: other if half else own)
    models.export(earlier / WEIGHTS, tmp_path / "out", [models.Reduced.FP16])
    manifest = Bundle.load(tmp_path / "out").manifest
    assert 0 < manifest.agreement["fp16"].share < 0.99
    assert manifest.auto_precision == "float32"
    assert re.search(r"generated shapes(.|\n)*will serve float32", capsys.readouterr().out)


def test_agreement_is_measured_on_the_runs_own_held_back_samples(
    generated, tiny, tmp_path, monkeypatch
):
    dataset = open_dataset(generated, load_recipe("parts_pae", tiny))
    train(dataset, tmp_path / "run")
    monkeypatch.setattr("gbnet_training.export.to_onnx", lambda *_, half=False: graph)
    graph = to_onnx(Checkpoint.load(tmp_path / "run" / BEST).model(), dataset.contract)

    def measured(**options):
        export(tmp_path / "run" / BEST, tmp_path / "bundle", ["fp16"], overwrite=True, **options)
        return Bundle.load(tmp_path / "bundle").manifest.agreement["fp16"]

    own = measured()
    assert (own.samples, own.labels) == ("held_back", len(dataset.validation()["points"]) * 32)
    other = load_recipe("parts_pae", tiny | {"schedule.seed": 1})
    train(open_dataset(generated, other), tmp_path / "other")
    shutil.copy(tmp_path / "other" / HELD_BACK, tmp_path / "run")
    assert measured().samples == "generated"
    assert measured(data=generated) == own


@pytest.mark.parametrize("name", BUNDLES, ids=lambda path: path.name)
def test_a_shipped_reduced_graph_was_measured_on_held_back_samples(name):
    manifest = Bundle.load(name).manifest
    measured = {precision: kept.samples for precision, kept in manifest.agreement.items()}
    assert measured == dict.fromkeys(manifest.reduced, "held_back")
