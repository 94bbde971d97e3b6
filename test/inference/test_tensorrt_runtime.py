"""Our side of running an engine, on a pretend GPU: host memory, with ONNX Runtime as its kernels.

This checks buckets, addresses, order and clean-up, and every name against the real bindings.
It cannot show that a real GPU agrees; `make gpu-check` does that.
"""

import ctypes
import gc
import hashlib
import json
import logging
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import onnx
import pytest
from cuda.bindings import runtime as real

from gbnet_ros.config import Config
from gbnet_ros.errors import ModelError
from gbnet_ros.inference import cuda, tensorrt_builder
from gbnet_ros.inference.backend import open_backend
from gbnet_ros.inference.bundle import Agreement, Bundle
from gbnet_ros.inference.check import agreement, example_inputs
from gbnet_ros.inference.onnx_runtime import OnnxRuntime
from gbnet_ros.inference.tensorrt_runtime import TensorRT

OK = real.cudaError_t.cudaSuccess
TOY_GRAPH = """
<ir_version: 8, opset_import: ["" : 17]>
toy (float[B, 2] gain, float[B, 64, 64, 2] grid)
    => (float[B, 2] mean, float[B, 2] spare, float[B, 2] scores) {
    mean = ReduceMean <axes = [1, 2], keepdims = 0> (grid)
    spare = Neg(gain)
    scores = Mul(mean, gain)
}"""
TOY_MANIFEST = {
    "format_version": 1,
    "network": "toy",
    "task": "classify",
    "classes": ["a", "b"],
    "points": 8,
    "input_shapes": {"grid": [64, 64, 2], "gain": [2]},
    "output_names": ["scores", "mean"],
}


class PretendGpu:
    """Work on a stream happens only when the stream is waited for, as it may on a GPU."""

    def __init__(self):
        self.calls, self.failing, self.memory = Counter(), set(), {}
        self.queued, self.recording = [], None
        self.status, self.driver = real.cudaError_t.cudaErrorUnknown, 13_000

    def __getattr__(self, name):
        known = getattr(real, name)
        if not callable(known) or isinstance(known, type):
            return known

        def call(*arguments):
            self.calls[name] += 1
            result = getattr(type(self), f"_{name[4:]}", lambda *_: None)(self, *arguments)
            return self.status if name in self.failing else OK, result

        return call

    def put(self, work):
        (self.queued if self.recording is None else self.recording).append(work)
        return True

    def _Malloc(self, size):
        block = np.full(size, 255, np.uint8)
        self.memory[block.ctypes.data] = block
        return block.ctypes.data

    def _Free(self, address):
        del self.memory[address]

    _MallocHost, _FreeHost = _Malloc, _Free

    def _GetDeviceProperties(self, _):
        return SimpleNamespace(name=b"Pretend", major=9, minor=0)

    def _DriverGetVersion(self):
        return self.driver

    def _StreamCreateWithFlags(self, _):
        return 1

    def _MemcpyAsync(self, target, source, size, _kind, _stream):
        assert size <= min(len(self.memory[target]), len(self.memory[source]))
        self.put(lambda: ctypes.memmove(target, source, size))

    def _StreamSynchronize(self, _):
        while self.queued:
            self.queued.pop(0)()

    def _StreamBeginCapture(self, *_):
        self.recording = []

    def _StreamEndCapture(self, _):
        graph, self.recording = self.recording, None
        return graph

    def _GraphInstantiate(self, graph, _):
        return graph

    def _GraphLaunch(self, graph, _):
        self.queued += graph


@pytest.fixture
def bundle(request, tmp_path):
    """The smallest shipped bundle, or a toy one whose manifest has these changes."""
    if not hasattr(request, "param"):
        return Bundle.load("lidar").screen()
    graph = onnx.parser.parse_model(TOY_GRAPH).SerializeToString()
    (tmp_path / "model.onnx").write_bytes(graph)
    manifest = TOY_MANIFEST | {"sha256": hashlib.sha256(graph).hexdigest()} | request.param
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    return Bundle.load(tmp_path)


@pytest.fixture
def gpu(bundle, monkeypatch, tmp_path):
    gpu, trt = PretendGpu(), tensorrt_builder.library()
    kernels, graph = OnnxRuntime(bundle.graph()), onnx.load_from_string(bundle.graph()).graph
    outputs = [tensor.name for tensor in graph.output]
    shapes = {
        tensor.name: tuple(axis.dim_value for axis in tensor.type.tensor_type.shape.dim[1:])
        for tensor in (*graph.input, *graph.output)
    }

    def create_context(_):
        given, addresses = {}, {}

        def execute():
            def view(name):
                return (
                    gpu.memory[addresses[name]]
                    .view(np.float32)
                    .reshape(-1, *shapes[name])[: given[graph.input[0].name][0]]
                )

            for name, values in zip(
                outputs, kernels.run({name: view(name) for name in given}), strict=True
            ):
                view(name)[:] = values

        context = Mock(spec_set=trt.IExecutionContext)
        context.set_input_shape = lambda name, shape: given.setdefault(name, shape) == shape
        context.set_tensor_address = lambda name, address: (
            addresses.setdefault(name, address) == address
        )
        context.execute_async_v3 = lambda stream: gpu.put(execute)
        return context

    engine = Mock(
        spec_set=trt.ICudaEngine,
        device_memory_size_v2=1024,
        num_io_tensors=len(shapes),
        get_tensor_name=list(shapes).__getitem__,
        get_tensor_mode=lambda name: (trt.TensorIOMode.INPUT, trt.TensorIOMode.OUTPUT)[
            name in outputs
        ],
        create_execution_context=create_context,
    )
    engine.get_tensor_shape = lambda name: (-1, *shapes[name])
    engine.create_runtime_config.return_value = Mock(spec_set=trt.IRuntimeConfig)
    loader = Mock(spec_set=trt.Runtime, deserialize_cuda_engine=lambda plan: engine)
    monkeypatch.setattr(trt, "Runtime", lambda logger: loader)
    monkeypatch.setattr(cuda, "runtime", lambda: gpu)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    yield gpu
    gpu.failing.clear()
    gc.collect()


def test_every_batch_size_runs_as_a_graph_with_no_allocation(gpu, bundle):
    backend = TensorRT(bundle)
    gpu.calls.clear()
    assert agreement(backend, bundle) == 1
    assert set(gpu.calls) == {"cudaGraphLaunch", "cudaStreamSynchronize"}
    del backend
    gc.collect()
    assert gpu.memory == {}


def test_an_engine_that_cannot_be_captured_still_runs(gpu, bundle, caplog):
    gpu.failing.add("cudaStreamEndCapture")
    assert agreement(TensorRT(bundle), bundle) == 1
    assert "no CUDA graph" in caplog.text


def test_a_failed_call_is_named(gpu, bundle):
    backend = TensorRT(bundle)
    gpu.failing.add("cudaGraphLaunch")
    with pytest.raises(ModelError, match="cudaGraphLaunch gave cudaErrorUnknown"):
        backend.run(example_inputs(bundle.manifest, 3))


@pytest.mark.parametrize(("share", "served"), [(0.995, "fp16"), (0.946, "float32"), (0, "float32")])
def test_auto_serves_fp16_only_where_it_is_known_to_keep_the_labels(gpu, bundle, share, served):
    measured = {"fp16": Agreement(share=share, labels=1000, samples="held_back")} if share else {}
    bundle = replace(bundle, manifest=bundle.manifest.model_copy(update={"agreement": measured}))
    assert open_backend(bundle, Config())[1] == f"TensorRT on Pretend (sm 9.0), {served}"


def refusals(bundle, caplog):
    """Return the error when TensorRT is asked for, and the warnings when `auto` falls back."""
    with pytest.raises(ModelError) as error:
        open_backend(bundle, Config(backend="tensorrt"))
    caplog.clear()
    assert open_backend(bundle, Config())[0].name == "onnxruntime"
    return str(error.value), " ".join(m for _, n, m in caplog.record_tuples if n >= logging.WARNING)


@pytest.mark.parametrize(
    ("status", "driver", "cause", "warns"),
    [
        ("cudaErrorInsufficientDriver", 0, "no NVIDIA driver is installed", False),
        ("cudaErrorNoDevice", 13_000, "the driver shows no GPU", False),
        ("cudaErrorInsufficientDriver", 12_040, "serves CUDA 12.4", True),
        ("cudaErrorInsufficientDriver", 12_040, "`gpu-cu12` extra", True),
        ("cudaErrorSystemDriverMismatch", 13_000, "CUDA cannot start", True),
    ],
)
def test_cudas_own_status_is_named(gpu, bundle, caplog, status, driver, cause, warns):
    gpu.failing.add("cudaGetDevice")
    gpu.status, gpu.driver = getattr(real.cudaError_t, status), driver
    error, warnings = refusals(bundle, caplog)
    assert cause in error
    assert status in error
    assert (cause in warnings) == warns


@pytest.mark.parametrize("factory", ["Runtime", "Builder"])
def test_tensorrts_type_error_lets_auto_fall_back(gpu, bundle, monkeypatch, caplog, factory):
    trt = tensorrt_builder.library()

    def no_cuda(logger):
        logger.log(trt.ILogger.WARNING, "CUDA initialization failure with error: 35.")
        raise TypeError("pybind11::init(): factory function returned nullptr")

    monkeypatch.setattr(trt, factory, no_cuda)
    for message in refusals(bundle, caplog):
        assert "TensorRT cannot start: CUDA initialization failure with error: 35" in message


def test_the_reason_that_an_engine_does_not_load_is_passed_on(gpu, bundle, monkeypatch, caplog):
    trt = tensorrt_builder.library()

    def refuse(_):
        for line in ("compute capability 9.0 is not supported", "a later, vaguer error"):
            tensorrt_builder.logger().log(trt.ILogger.ERROR, line)

    monkeypatch.setattr(trt, "Runtime", lambda _: SimpleNamespace(deserialize_cuda_engine=refuse))
    for message in refusals(bundle, caplog):
        assert "cannot load an engine: compute capability 9.0 is not supported" in message
        assert "driver" not in message


def test_onnx_runtime_is_not_imported_when_tensorrt_serves():
    program = """
import sys
from gbnet_ros.inference import backend
class Served:
    name, device, precision = "tensorrt", "Pretend", "fp16"
    def __init__(self, *_): pass
backend.TensorRT = Served
import gbnet_ros.cli, gbnet_ros.pipeline
from gbnet_ros.config import Config
from gbnet_ros.inference.bundle import Bundle
print(backend.open_backend(Bundle.load("lidar"), Config())[0].name, "onnxruntime" in sys.modules)
"""
    said = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert said.split() == ["tensorrt", "False"]


@pytest.mark.parametrize("bundle", [{}], indirect=True)
@pytest.mark.parametrize("name", ["tensorrt", "onnxruntime"])
def test_a_back_end_takes_its_tensors_from_the_manifest(gpu, bundle, name):
    rng = np.random.default_rng(0)
    grid, gain = rng.random((19, 64, 64, 2), np.float32), rng.random((19, 2), np.float32)
    scores, mean = open_backend(bundle, Config(backend=name))[0].run({"grid": grid, "gain": gain})
    assert mean == pytest.approx(grid.mean((1, 2)), abs=1e-4)
    assert scores == pytest.approx(mean * gain)


@pytest.mark.parametrize(
    "bundle",
    [
        {"input_shapes": {}},
        {"input_shapes": {"grid": [32, 64, 2], "gain": [2]}},
        {"output_names": ["logits"]},
    ],
    indirect=True,
)
@pytest.mark.parametrize("name", ["tensorrt", "onnxruntime"])
def test_a_graph_that_its_manifest_misdescribes_is_refused(gpu, bundle, name):
    with pytest.raises(ModelError, match="but its manifest declares"):
        open_backend(bundle, Config(backend=name))
