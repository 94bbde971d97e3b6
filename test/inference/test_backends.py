import json
import shutil

import numpy as np
import pytest
from helpers import BUNDLES, ROOT

from gbnet_ros.errors import ModelError, UnavailableError
from gbnet_ros.inference import cuda, tensorrt_builder
from gbnet_ros.inference.backend import open_backend
from gbnet_ros.inference.bundle import Bundle
from gbnet_ros.inference.engine_cache import cached_engine
from gbnet_training.export import example_inputs


def has_gpu():
    try:
        return bool(cuda.device_name())
    except UnavailableError:
        return False


@pytest.mark.parametrize("name", BUNDLES)
def test_tensorrt_builds_every_shipped_graph(name):
    bundle = Bundle.load(name)
    engine = tensorrt_builder.build_engine(
        bundle.graph, tensorrt_builder.max_batch(bundle.manifest.points)
    )
    assert len(engine) > len(bundle.graph) / 2


def test_tensorrt_says_why_it_refuses_a_graph():
    with pytest.raises(ModelError, match="cannot parse"):
        tensorrt_builder.build_engine(b"not onnx", 4)


@pytest.mark.skipif(not has_gpu(), reason="running an engine needs a GPU")
@pytest.mark.parametrize("name", BUNDLES)
def test_an_engine_agrees_with_onnx_runtime(name):
    bundle = Bundle.load(name)
    inputs = example_inputs(bundle.manifest, tensorrt_builder.max_batch(bundle.manifest.points) + 3)
    gpu, cpu = (
        open_backend(bundle, kind)[0].run(inputs)[0] for kind in ("tensorrt", "onnxruntime")
    )
    assert np.mean(gpu.argmax(-1) == cpu.argmax(-1)) >= 0.99


@pytest.mark.skipif(has_gpu(), reason="this is about machines with no GPU")
def test_only_auto_falls_back_and_it_says_why():
    bundle = Bundle.load("lidar")
    assert open_backend(bundle)[1] == "ONNX Runtime on the CPU (no NVIDIA GPU is usable)"
    with pytest.raises(ModelError, match=r"no NVIDIA GPU.*onnxruntime"):
        open_backend(bundle, "tensorrt")


def test_results_do_not_depend_on_the_thread_count():
    bundle = Bundle.load("lidar")
    inputs = example_inputs(bundle.manifest, 70)
    one, three = (open_backend(bundle, "onnxruntime", threads)[0].run(inputs) for threads in (1, 3))
    assert all(np.array_equal(a, b) for a, b in zip(one, three, strict=True))


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"sha256": "0"}, "hash"), ({"format_version": 99}, "newer"), ({"points": "many"}, "damaged")],
)
def test_a_bundle_that_cannot_be_trusted_is_refused(tmp_path, change, cause):
    manifest = shutil.copytree(ROOT / "models/lidar", tmp_path / "b") / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(ModelError, match=cause):
        Bundle.load(manifest.parent)


def test_the_cache_builds_once_for_a_key_and_again_when_a_load_fails(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    builds = []

    def engine(*key):
        return cached_engine(
            key,
            lambda: builds.append(key) or b"plan",
            lambda plan: plan if plan == b"plan" else None,
        )

    assert engine("hash", "gpu") == engine("hash", "gpu") == b"plan"
    (stored,) = tmp_path.rglob("*.engine")
    stored.write_bytes(b"stale")
    engine("hash", "gpu")
    engine("hash", "another gpu")
    assert len(builds) == caplog.text.count("building a TensorRT engine") == 3
    stored.parent.chmod(0o777)
    with pytest.raises(ModelError, match="others can write"):
        engine("hash", "gpu")
