"""The few CUDA runtime calls that an engine needs, each with its return code checked."""

import ctypes
import importlib
import weakref
from functools import cache
from typing import Any

import numpy as np

from gbnet_ros.errors import ModelError, UnavailableError


@cache
def runtime() -> Any:
    try:
        return importlib.import_module("cuda.bindings.runtime")
    except ImportError as error:
        raise UnavailableError("cuda-bindings is not installed: install the `gpu` extra") from error


def call(name: str, *arguments: object) -> Any:
    """Call a runtime function, and return its one result if it has one."""
    status, *results = getattr(runtime(), name)(*arguments)
    if status != runtime().cudaError_t.cudaSuccess:
        raise ModelError(f"{name} gave {status.name}: check the GPU and its driver")
    return results[0] if results else None


def device_name() -> str:
    """Name the current GPU, with its compute capability."""
    runtime()
    try:
        properties = call("cudaGetDeviceProperties", call("cudaGetDevice"))
    except (ModelError, RuntimeError, OSError) as error:  # The last two: no driver library.
        raise UnavailableError("no NVIDIA GPU is usable: check `nvidia-smi`") from error
    return f"{properties.name.decode().rstrip(chr(0))} (sm {properties.major}.{properties.minor})"


class Buffer:
    """A float32 array in pinned memory, and its twin on the GPU."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        count = int(np.prod(shape))
        self._pinned = int(call("cudaMallocHost", 4 * count))
        weakref.finalize(self, runtime().cudaFreeHost, self._pinned)
        self.address = int(call("cudaMalloc", 4 * count))
        weakref.finalize(self, runtime().cudaFree, self.address)
        self.host = np.ctypeslib.as_array(
            (ctypes.c_float * count).from_address(self._pinned)
        ).reshape(shape)

    def upload(self, rows: int, stream: Any) -> None:
        kind = runtime().cudaMemcpyKind.cudaMemcpyHostToDevice
        call("cudaMemcpyAsync", self.address, self._pinned, self.host[:rows].nbytes, kind, stream)

    def download(self, rows: int, stream: Any) -> None:
        kind = runtime().cudaMemcpyKind.cudaMemcpyDeviceToHost
        call("cudaMemcpyAsync", self._pinned, self.address, self.host[:rows].nbytes, kind, stream)
