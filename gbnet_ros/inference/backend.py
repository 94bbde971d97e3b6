"""The interface that both back ends meet, and the choice between them."""

import logging
from collections.abc import Mapping
from typing import Protocol

from gbnet_ros.config import Config
from gbnet_ros.errors import ModelError, UnavailableError
from gbnet_ros.inference.bundle import Bundle
from gbnet_ros.inference.onnx_runtime import OnnxRuntime
from gbnet_ros.inference.tensorrt_runtime import TensorRT
from gbnet_ros.utils.arrays import Floats

_log = logging.getLogger(__name__)


class Backend(Protocol):
    name: str

    def run(self, inputs: Mapping[str, Floats]) -> list[Floats]:
        """Map the manifest's inputs, in a batch of one or more, to its outputs in order."""


def open_backend(bundle: Bundle, config: Config) -> tuple[Backend, str]:
    """Open the chosen back end, and say which it is. Only `auto` may settle for the CPU."""
    name, reason = config.backend, ""
    if name == TensorRT.name or (name == "auto" and config.precision != "int8"):
        try:
            backend = TensorRT(bundle, config.precision)
        except ModelError as error:
            if name != "auto":
                raise ModelError(f"{error}; or set backend to onnxruntime") from error
            if not isinstance(error, UnavailableError):
                _log.warning("falling back to the CPU: %s", error)
            reason = f" ({str(error).split(':')[0]})"
        else:
            return backend, f"TensorRT on {backend.device}, {backend.precision}"
    precision = "float32" if config.precision == "auto" else config.precision
    on_cpu = OnnxRuntime(bundle.graph(precision), config.threads, bundle.manifest)
    return on_cpu, f"ONNX Runtime on the CPU, {precision}{reason}"


def open_stage(stage: Bundle, config: Config) -> Backend:
    """A precision that was asked of `model` holds for a bundle inside it only if that has it."""
    if config.precision not in stage.manifest.hashes:
        fallback = "float32" if config.precision == "int8" else "auto"
        config = config.model_copy(update={"precision": fallback})
    return open_backend(stage, config)[0]
