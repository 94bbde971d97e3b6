"""ONNX to a serialised engine, by one path for TensorRT 10.3 and later and for TensorRT-RTX."""

import importlib
from functools import cache
from typing import Any

from gbnet_ros.errors import ModelError, UnavailableError

#: The largest batch holds 32 of the papers' 1,024-point shapes. More only takes GPU memory.
_POINTS_PER_BATCH = 32_768


@cache
def library() -> Any:
    for name in ("tensorrt", "tensorrt_rtx"):
        try:
            return importlib.import_module(name)
        except ImportError:
            continue
    raise UnavailableError(
        "TensorRT is not installed: install the `gpu` extra, or JetPack's TensorRT"
    )


@cache
def logger() -> Any:
    """Return the one logger that TensorRT keeps for a process. See `explain`."""
    trt = library()

    class Recorder(trt.ILogger):  # type: ignore[name-defined,misc]
        def __init__(self) -> None:
            super().__init__()
            self.clear()

        def clear(self) -> None:
            self.error = self.warning = ""

        def log(self, severity: Any, message: str) -> None:
            if severity in (trt.ILogger.ERROR, trt.ILogger.INTERNAL_ERROR):
                # One failure logs a cascade of errors, of which the first is the cause.
                self.error = self.error or " ".join(message.split())
            elif severity == trt.ILogger.WARNING:
                self.warning = " ".join(message.split())

    return Recorder()


def explain(action: str) -> ModelError:
    """Return the error for a failed call, with what TensorRT logged since the last `clear`."""
    log = logger()
    # Some versions log a failure to start CUDA as a mere warning.
    reason = log.error or log.warning or "no reason given"
    return ModelError(f"TensorRT cannot {action}: {reason}")


def create(name: str) -> Any:
    """Make a `Builder` or a `Runtime`."""
    logger().clear()
    try:
        return getattr(library(), name)(logger())
    except TypeError as error:  # pybind11's word for a factory that returned null.
        raise explain("start") from error


def load_engine(runtime: Any, plan: bytes) -> Any:
    logger().clear()
    engine = runtime.deserialize_cuda_engine(plan)
    if engine is not None:
        return engine
    error = explain("load an engine")
    if library().__name__ == "tensorrt_rtx":
        raise ModelError(f"{error}; the `gpu` extra serves cards that TensorRT-RTX does not")
    raise error


def buckets(points: int) -> list[int]:
    """Return the batch sizes at which sets of `points` run: powers of two, from 1."""
    return [2**power for power in range(max(1, _POINTS_PER_BATCH // points).bit_length())]


def build_engine(graph: bytes, batch: int, timings: bytes = b"") -> tuple[bytes, bytes]:
    """Build an engine for batches of 1 to `batch`; return it, and the timing cache as it now is.

    Precision is the graph's own. TensorRT-RTX needs no GPU for this.
    """
    trt, log = library(), logger()
    builder = create("Builder")
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, log)
    if not parser.parse(graph):
        reason = " ".join(parser.get_error(0).desc().split())
        raise ModelError(f"TensorRT cannot parse the model: {reason}; export it again")
    config = builder.create_builder_config()
    if hasattr(trt.BuilderFlag, "TF32"):
        config.clear_flag(trt.BuilderFlag.TF32)  # Its rounding would reorder neighbours.
    profile = builder.create_optimization_profile()
    for tensor in map(network.get_input, range(network.num_inputs)):
        rest = tuple(tensor.shape)[1:]
        # Kernels are tuned for a quarter of the largest batch, as most frames fill less than all.
        profile.set_shape(tensor.name, (1, *rest), (max(1, batch // 4), *rest), (batch, *rest))
    if config.add_optimization_profile(profile) < 0:
        raise ModelError(f"TensorRT refuses batches of 1 to {batch}: export with a dynamic batch")
    timing_cache = config.create_timing_cache(timings)
    if timing_cache is None or not config.set_timing_cache(timing_cache, False):
        timing_cache = None  # It only saves time, and TensorRT-RTX times nothing.
    engine = builder.build_serialized_network(network, config)
    if engine is None:
        raise explain("build the model")
    measured = None if timing_cache is None else timing_cache.serialize()
    return bytes(engine), b"" if measured is None else bytes(measured)
