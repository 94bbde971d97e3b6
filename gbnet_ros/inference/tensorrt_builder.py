"""ONNX to a serialised engine, by one path for TensorRT 10.3 and later and for TensorRT-RTX."""

import importlib
from functools import cache
from typing import Any

from gbnet_ros.errors import ModelError, UnavailableError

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
    """Return the one logger that TensorRT keeps for a process. It records `errors`."""
    trt = library()

    class Recorder(trt.ILogger):  # type: ignore[name-defined,misc]
        def __init__(self) -> None:
            super().__init__()
            self.errors: list[str] = []

        def log(self, severity: Any, message: str) -> None:
            if severity in (trt.ILogger.ERROR, trt.ILogger.INTERNAL_ERROR):
                self.errors = [*self.errors[:15], " ".join(message.split())]

    return Recorder()


def max_batch(points: int) -> int:
    """Return how many sets of `points` an engine takes at once."""
    return max(1, _POINTS_PER_BATCH // points)


def build_engine(graph: bytes, batch: int) -> bytes:
    """Build an engine for batches of 1 to `batch`. TensorRT-RTX needs no GPU for this."""
    trt, log = library(), logger()
    log.errors.clear()
    builder = trt.Builder(log)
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
        profile.set_shape(tensor.name, (1, *rest), (max(1, batch // 4), *rest), (batch, *rest))
    if config.add_optimization_profile(profile) < 0:
        raise ModelError(f"TensorRT refuses batches of 1 to {batch}: export with a dynamic batch")
    engine = builder.build_serialized_network(network, config)
    if engine is None:
        raise ModelError(
            f"TensorRT cannot build the model: {(log.errors or ['no reason given'])[0]}"
        )
    return bytes(engine)
