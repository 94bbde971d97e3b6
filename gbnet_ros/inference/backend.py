"""The interface that both back ends meet, and the choice between them."""

import logging
from collections.abc import Mapping
from typing import Protocol

from gbnet_ros.arrays import Floats
from gbnet_ros.errors import ModelError, UnavailableError
from gbnet_ros.inference.bundle import Bundle
from gbnet_ros.inference.onnx_runtime import OnnxRuntime
from gbnet_ros.inference.tensorrt_runtime import TensorRT

_log = logging.getLogger(__name__)


class Backend(Protocol):
    name: str

    def run(self, inputs: Mapping[str, Floats]) -> list[Floats]:
        """Map float32 inputs, with a batch of one or more, to the graph's outputs in order."""


def open_backend(bundle: Bundle, name: str = "auto", threads: int = 0) -> tuple[Backend, str]:
    """Open the back end called `name`, and say which it is. Only `auto` may settle for the CPU."""
    reason = ""
    if name != OnnxRuntime.name:
        try:
            backend = TensorRT(bundle)
        except ModelError as error:
            if name != "auto":
                raise ModelError(f"{error}; or set backend to onnxruntime") from error
            if not isinstance(error, UnavailableError):
                _log.warning("falling back to the CPU: %s", error)
            reason = f" ({str(error).split(':')[0]})"
        else:
            return backend, f"TensorRT on {backend.device}"
    return OnnxRuntime(bundle.graph, threads), f"ONNX Runtime on the CPU{reason}"
