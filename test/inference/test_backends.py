import hashlib
import json
import shutil

import numpy as np
import onnx
import pytest
from helpers import BUNDLES, ROOT, gbnet

from gbnet_ros.config import Config
from gbnet_ros.errors import ModelError
from gbnet_ros.inference import cuda, tensorrt_builder
from gbnet_ros.inference.backend import open_backend
from gbnet_ros.inference.bundle import MIN_AGREEMENT, Bundle
from gbnet_ros.inference.check import agreement, example_inputs
from gbnet_ros.pipeline import Pipeline
from gbnet_training.checkpoint import Checkpoint
from gbnet_training.export import WEIGHTS
from gbnet_training.graphs import to_onnx

every_bundle = pytest.mark.parametrize("name", BUNDLES, ids=lambda path: path.name)


def has_gpu():
    try:
        return bool(cuda.device_name())
    except ModelError:
        return False


@every_bundle
@pytest.mark.parametrize("precision", ["float32", "fp16"])
def test_tensorrt_builds_every_shipped_graph(name, precision):
    bundle = Bundle.load(name)
    if precision in bundle.manifest.hashes:
        graph = bundle.graph(precision)
    else:
        graph = to_onnx(Checkpoint.load(name / WEIGHTS).model(), bundle.manifest, half=True)
    engine, _ = tensorrt_builder.build_engine(
        graph, tensorrt_builder.buckets(bundle.manifest.points)[-1]
    )
    assert len(engine) > len(graph) / 2


def test_tensorrt_says_why_it_refuses_a_graph():
    with pytest.raises(ModelError, match="cannot parse"):
        tensorrt_builder.build_engine(b"not onnx", 4)


@pytest.mark.skipif(not has_gpu(), reason="running an engine needs a GPU")
@every_bundle
@pytest.mark.parametrize("precision", ["float32", "auto"])
def test_an_engine_agrees_with_onnx_runtime(name, precision):
    bundle = Bundle.load(name)
    engine, _ = open_backend(bundle, Config(backend="tensorrt", precision=precision))
    assert agreement(engine, bundle) >= MIN_AGREEMENT


@pytest.mark.parametrize(
    "name", [p for p in BUNDLES if (p / "model.fp16.onnx").exists()], ids=lambda path: path.name
)
def test_an_fp16_graph_agrees_with_its_float32_one(name):
    bundle = Bundle.load(name)
    backend, _ = open_backend(bundle, Config(backend="onnxruntime", precision="fp16"))
    assert agreement(backend, bundle) >= MIN_AGREEMENT


@pytest.mark.skipif(has_gpu(), reason="this is about machines with no GPU")
def test_only_auto_falls_back_and_it_says_why():
    bundle = Bundle.load("lidar")
    assert (
        open_backend(bundle, Config())[1]
        == "ONNX Runtime on the CPU, float32 (no NVIDIA GPU is usable)"
    )
    with pytest.raises(ModelError, match=r"no NVIDIA GPU.*onnxruntime"):
        open_backend(bundle, Config(backend="tensorrt"))
    assert "not cached or checked, as no NVIDIA GPU" in gbnet("engine", "parts_pae").stdout


def test_a_precision_that_the_bundle_lacks_is_refused():
    with pytest.raises(ModelError, match="--precision int8"):
        open_backend(Bundle.load("lidar"), Config(precision="int8"))


def test_results_do_not_depend_on_the_thread_count():
    bundle = Bundle.load("lidar")
    inputs = example_inputs(bundle.manifest, 70)
    one, three = (
        open_backend(bundle, Config(backend="onnxruntime", threads=n))[0].run(inputs)
        for n in (1, 3)
    )
    assert all(np.array_equal(a, b) for a, b in zip(one, three, strict=True))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"sha256": "0"}, "hash"),
        ({"format_version": 99}, "newer"),
        ({"points": "many"}, "damaged"),
        ({"classes": ["a"]}, "other classes"),
    ],
)
def test_a_bundle_that_cannot_be_trusted_is_refused(tmp_path, change, cause):
    manifest = shutil.copytree(ROOT / "models/lidar", tmp_path / "b") / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(ModelError, match=cause):
        Pipeline(Config(model=str(manifest.parent), backend="onnxruntime"))


@pytest.mark.parametrize("name", ["model.onnx", "screen"])
def test_a_link_that_leaves_a_bundle_is_refused(tmp_path, name):
    folder = shutil.copytree(ROOT / "models/lidar", tmp_path / "b")
    outside = (folder / name).rename(tmp_path / name)
    (folder / name).symlink_to(outside)
    with pytest.raises(ModelError, match="leaves its bundle"):
        Pipeline(Config(model=str(folder), backend="onnxruntime"))


def test_a_graph_cannot_read_weights_from_other_files(tmp_path, monkeypatch):
    folder = shutil.copytree(ROOT / "models/lidar/screen", tmp_path / "b")
    monkeypatch.chdir(folder)
    onnx.save(onnx.load("model.onnx"), "split.onnx", save_as_external_data=True, location="other")
    graph = (folder / "split.onnx").rename(folder / "model.onnx").read_bytes()
    manifest = json.loads((folder / "manifest.json").read_text())
    (folder / "manifest.json").write_text(
        json.dumps(manifest | {"sha256": hashlib.sha256(graph).hexdigest()})
    )
    with pytest.raises(ModelError, match="outside its graph"):
        Pipeline(Config(model=str(folder), backend="onnxruntime"))
