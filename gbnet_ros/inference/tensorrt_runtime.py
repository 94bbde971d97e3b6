"""The GPU back end. Use one instance from one thread at a time."""

import weakref
from collections.abc import Mapping

import numpy as np

from gbnet_ros.arrays import Floats
from gbnet_ros.errors import ModelError
from gbnet_ros.inference import cuda, tensorrt_builder
from gbnet_ros.inference.bundle import Bundle
from gbnet_ros.inference.engine_cache import cached_engine


class TensorRT:
    name = "tensorrt"

    def __init__(self, bundle: Bundle) -> None:
        self.device = cuda.device_name()
        trt, manifest = tensorrt_builder.library(), bundle.manifest
        self._batch = tensorrt_builder.max_batch(manifest.points)
        self._runtime = trt.Runtime(tensorrt_builder.logger())
        self._engine = cached_engine(
            (manifest.sha256, trt.__name__, trt.__version__, self.device, self._batch),
            lambda: tensorrt_builder.build_engine(bundle.graph, self._batch),
            self._runtime.deserialize_cuda_engine,
        )
        self._context = self._engine.create_execution_context()
        self._require(self._context is not None, "make an execution context")
        self._stream = cuda.call("cudaStreamCreate")
        weakref.finalize(self, cuda.runtime().cudaStreamDestroy, self._stream)
        self._inputs = {name: self._bind(name) for name in manifest.inputs}
        self._outputs = [self._bind(name) for name in manifest.outputs]

    def run(self, inputs: Mapping[str, Floats]) -> list[Floats]:
        total = len(inputs["points"])
        results = [np.empty((total, *out.host.shape[1:]), np.float32) for out in self._outputs]
        for start in range(0, total, self._batch):
            rows = min(self._batch, total - start)
            for name, buffer in self._inputs.items():
                buffer.host[:rows] = inputs[name][start : start + rows]
                shape = buffer.host[:rows].shape
                self._require(self._context.set_input_shape(name, shape), f"shape {name}")
                buffer.upload(rows, self._stream)
            self._require(self._context.execute_async_v3(int(self._stream)), "run the engine")
            for buffer in self._outputs:
                buffer.download(rows, self._stream)
            cuda.call("cudaStreamSynchronize", self._stream)
            for result, buffer in zip(results, self._outputs, strict=True):
                result[start : start + rows] = buffer.host[:rows]
        return list(results)

    def _bind(self, name: str) -> cuda.Buffer:
        buffer = cuda.Buffer((self._batch, *tuple(self._engine.get_tensor_shape(name))[1:]))
        self._require(self._context.set_tensor_address(name, buffer.address), f"bind {name}")
        return buffer

    @staticmethod
    def _require(done: bool, action: str) -> None:
        if not done:
            reason = (tensorrt_builder.logger().errors or ["no reason given"])[-1]
            raise ModelError(f"TensorRT cannot {action}: {reason}")
