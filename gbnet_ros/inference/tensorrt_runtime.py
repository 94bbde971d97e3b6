"""The GPU back end. Use one instance from one thread at a time."""

import logging
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from gbnet_ros.errors import ModelError
from gbnet_ros.inference import cuda, tensorrt_builder
from gbnet_ros.inference.bundle import Bundle
from gbnet_ros.inference.engine_cache import cached_engine
from gbnet_ros.inference.tensors import check_tensors, points_per_sample
from gbnet_ros.utils.arrays import Floats

_log = logging.getLogger(__name__)


class TensorRT:
    """A batch is padded to the next bucket, which is one CUDA graph: copy, run, copy back.

    All device and pinned memory is allocated here, once.
    """

    name = "tensorrt"

    def __init__(self, bundle: Bundle, precision: str = "auto") -> None:
        self.device = cuda.device_name()
        trt, manifest = tensorrt_builder.library(), bundle.manifest
        if precision == "int8":
            raise ModelError("int8 graphs are for the CPU: set precision to fp16 or float32")
        self.precision = manifest.auto_precision if precision == "auto" else precision
        graph = bundle.graph(self.precision)
        sizes = tensorrt_builder.buckets(points_per_sample(manifest.inputs.values()))
        self._runtime = tensorrt_builder.create("Runtime")
        self._engine = cached_engine(
            (trt.__name__, trt.__version__, self.device),
            (manifest.hashes[self.precision], self.precision, sizes),
            partial(tensorrt_builder.build_engine, graph, sizes[-1]),
            partial(tensorrt_builder.load_engine, self._runtime),
        )
        inputs, outputs = (
            self._shapes(mode) for mode in (trt.TensorIOMode.INPUT, trt.TensorIOMode.OUTPUT)
        )
        check_tensors(manifest, inputs, outputs)
        self._stream = cuda.Stream()
        self._inputs, self._outputs = (
            {name: cuda.Buffer((sizes[-1], *shape)) for name, shape in shapes.items()}
            for shapes in (inputs, outputs)
        )
        self._wanted = [self._outputs[name] for name in manifest.outputs]
        self._options = self._runtime_options(trt)
        # A graph is valid only while its context keeps its shapes, so each bucket has its own.
        # They never run together, so they share their working memory.
        self._scratch = cuda.Buffer((self._engine.device_memory_size_v2 // 4 + 1,), pinned=False)
        self._contexts = {size: self._context(size) for size in sizes}
        self._launch = {size: self._capture(size) for size in sizes}

    def run(self, inputs: Mapping[str, Floats]) -> list[Floats]:
        total, largest = len(next(iter(inputs.values()))), max(self._launch)
        results: list[Floats] = [
            np.empty((total, *out.host.shape[1:]), np.float32) for out in self._wanted
        ]
        for start in range(0, total, largest):
            rows = min(largest, total - start)
            for name, buffer in self._inputs.items():
                buffer.host[:rows] = inputs[name][start : start + rows]
            self._launch[min(size for size in self._launch if size >= rows)]()
            self._stream.wait()
            for result, buffer in zip(results, self._wanted, strict=True):
                result[start : start + rows] = buffer.host[:rows]
        return results

    def _shapes(self, mode: Any) -> dict[str, tuple[int, ...]]:
        """Return the engine's inputs or outputs, with their shapes after the batch axis."""
        engine = self._engine
        return {
            name: tuple(engine.get_tensor_shape(name))[1:]
            for name in map(engine.get_tensor_name, range(engine.num_io_tensors))
            if engine.get_tensor_mode(name) == mode
        }

    def _runtime_options(self, trt: Any) -> Any:
        """TensorRT-RTX compiles kernels for each shape, by default too late for a capture."""
        strategy = trt.ExecutionContextAllocationStrategy.USER_MANAGED
        if not hasattr(trt, "DynamicShapesKernelSpecializationStrategy"):
            return strategy
        options = self._engine.create_runtime_config()
        options.set_execution_context_allocation_strategy(strategy)
        options.dynamic_shapes_kernel_specialization_strategy = (
            trt.DynamicShapesKernelSpecializationStrategy.EAGER
        )
        return options

    def _context(self, size: int) -> Any:
        context = self._engine.create_execution_context(self._options)
        _require(context is not None, "make an execution context")
        context.set_device_memory(self._scratch.address, self._engine.device_memory_size_v2)
        for name, buffer in self._inputs.items():
            _require(context.set_input_shape(name, buffer.host[:size].shape), f"shape {name}")
        for name, buffer in (self._inputs | self._outputs).items():
            _require(context.set_tensor_address(name, buffer.address), f"bind {name}")
        return context

    def _enqueue(self, size: int) -> None:
        tensorrt_builder.logger().clear()
        for buffer in self._inputs.values():
            buffer.upload(size, self._stream)
        _require(self._contexts[size].execute_async_v3(self._stream.handle), "run the engine")
        for buffer in self._wanted:
            buffer.download(size, self._stream)

    def _capture(self, size: int) -> cuda.Work:
        plain = partial(self._enqueue, size)
        plain()  # TensorRT does its deferred set-up in the first run, which cannot be captured.
        self._stream.wait()
        try:
            return self._stream.capture(plain)
        except ModelError as error:
            _log.warning("batches of %d run with no CUDA graph, a little slower: %s", size, error)
            return plain


def _require(done: bool, action: str) -> None:
    if not done:
        raise tensorrt_builder.explain(action)
