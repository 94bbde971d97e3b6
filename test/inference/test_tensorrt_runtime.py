"""Our side of running an engine, on a pretend GPU: host memory, with ONNX Runtime as its kernels.

This checks buckets, addresses, order and clean-up, and every name against the real bindings.
It cannot show that a real GPU agrees; `make gpu-check` does that.
"""

import ctypes
import gc
from collections import Counter
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from cuda.bindings import runtime as real

from gbnet_ros.errors import ModelError
from gbnet_ros.inference import cuda, tensorrt_builder
from gbnet_ros.inference.bundle import Bundle
from gbnet_ros.inference.check import agreement, example_inputs
from gbnet_ros.inference.onnx_runtime import OnnxRuntime
from gbnet_ros.inference.tensorrt_runtime import TensorRT

OK = real.cudaError_t.cudaSuccess


class PretendGpu:
    """Work on a stream happens only when the stream is waited for, as it may on a GPU."""

    def __init__(self):
        self.calls, self.failing, self.memory = Counter(), set(), {}
        self.queued, self.recording = [], None

    def __getattr__(self, name):
        known = getattr(real, name)
        if not callable(known) or isinstance(known, type):
            return known

        def call(*arguments):
            self.calls[name] += 1
            result = getattr(type(self), f"_{name[4:]}", lambda *_: None)(self, *arguments)
            return real.cudaError_t.cudaErrorUnknown if name in self.failing else OK, result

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
def bundle():
    return Bundle.load("lidar").screen()


@pytest.fixture
def gpu(bundle, monkeypatch, tmp_path):
    gpu, trt, manifest = PretendGpu(), tensorrt_builder.library(), bundle.manifest
    kernels = OnnxRuntime(bundle.graph())
    shapes = manifest.inputs | {"logits": (len(manifest.classes),), "boxes": (9,)}

    def create_context(_):
        given, addresses = {}, {}

        def execute():
            def view(name):
                return (
                    gpu.memory[addresses[name]]
                    .view(np.float32)
                    .reshape(-1, *shapes[name])[: given["points"][0]]
                )

            for name, values in zip(
                manifest.outputs, kernels.run({name: view(name) for name in given}), strict=True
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
    assert backend.precision == "fp16"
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
