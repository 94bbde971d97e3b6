"""The few CUDA runtime calls that an engine needs, each with its return code checked."""

import ctypes
import importlib
import weakref
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from gbnet_ros.errors import ModelError, UnavailableError

Work = Callable[[], object]
_NO_GPU = "no NVIDIA GPU is usable"


@cache
def runtime() -> Any:
    try:
        return importlib.import_module("cuda.bindings.runtime")
    except ImportError as error:
        raise UnavailableError("cuda-bindings is not installed: install the `gpu` extra") from error


def call(name: str, *arguments: object) -> Any:
    """Call a runtime function, and return its one result if it has one."""
    return _checked(runtime(), name, *arguments)


def _checked(library: Any, name: str, *arguments: object) -> Any:
    status, *results = getattr(library, name)(*arguments)
    if status != library.cudaError_t.cudaSuccess:
        raise ModelError(f"{name} gave {status.name}: check the GPU and its driver")
    return results[0] if results else None


def device_name() -> str:
    """Name the current GPU, with its compute capability."""
    library = runtime()
    try:
        status, device = library.cudaGetDevice()
        driver = library.cudaDriverGetVersion()[1]  # 1000 * major + 10 * minor, or 0 with none
    except (RuntimeError, OSError) as error:  # Some versions raise when a library is missing.
        raise UnavailableError(f"{_NO_GPU}: {error}") from error
    if status == library.cudaError_t.cudaSuccess:
        card = call("cudaGetDeviceProperties", device)
        return f"{card.name.decode().rstrip(chr(0))} (sm {card.major}.{card.minor})"
    if not driver:
        raise UnavailableError(
            f"{_NO_GPU}: no NVIDIA driver is installed ({status.name}), so install one"
        )
    if status == library.cudaError_t.cudaErrorNoDevice:
        raise UnavailableError(
            f"{_NO_GPU}: the driver shows no GPU ({status.name}), so check CUDA_VISIBLE_DEVICES"
        )
    # There is a GPU, so its owner should hear why it is not used.
    if status == library.cudaError_t.cudaErrorInsufficientDriver:
        raise ModelError(
            f"the NVIDIA driver serves CUDA {driver // 1000}.{driver % 1000 // 10}, and "
            f"cuda-bindings needs CUDA {library.CUDART_VERSION // 1000} ({status.name}): update "
            "the driver, or for CUDA 12 install the `gpu-cu12` extra in place of `gpu`"
        )
    raise ModelError(f"CUDA cannot start ({status.name}): check the GPU and its driver")


class Stream:
    """A stream of our own: work on the default one cannot be captured."""

    def __init__(self) -> None:
        self.handle = int(call("cudaStreamCreateWithFlags", runtime().cudaStreamNonBlocking))
        _release_with(self, "cudaStreamDestroy", self.handle)

    def wait(self) -> None:
        call("cudaStreamSynchronize", self.handle)

    def capture(self, work: Work) -> Work:
        """Record what `work` puts on this stream as a CUDA graph, and return its launcher."""
        call(
            "cudaStreamBeginCapture",
            self.handle,
            runtime().cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal,
        )
        try:
            try:
                work()
            finally:
                graph = call("cudaStreamEndCapture", self.handle)
                _release_with(self, "cudaGraphDestroy", graph)
            launchable = call("cudaGraphInstantiate", graph, 0)
        except ModelError:
            runtime().cudaGetLastError()  # Clears the error, which TensorRT would take for its own.
            raise
        _release_with(self, "cudaGraphExecDestroy", launchable)
        return partial(call, "cudaGraphLaunch", launchable, self.handle)


class Buffer:
    """A float32 array on the GPU, and if `pinned` its twin `host`."""

    def __init__(self, shape: tuple[int, ...], *, pinned: bool = True) -> None:
        count = int(np.prod(shape))
        self.address = int(call("cudaMalloc", 4 * count))
        _release_with(self, "cudaFree", self.address)
        if pinned:
            self._pinned = int(call("cudaMallocHost", 4 * count))
            _release_with(self, "cudaFreeHost", self._pinned)
            self.host = np.ctypeslib.as_array(
                (ctypes.c_float * count).from_address(self._pinned)
            ).reshape(shape)
            self.host[:] = 0  # The padding of a bucket is computed too, so it must be finite.

    def upload(self, rows: int, stream: Stream) -> None:
        kind = runtime().cudaMemcpyKind.cudaMemcpyHostToDevice
        call(
            "cudaMemcpyAsync",
            self.address,
            self._pinned,
            self.host[:rows].nbytes,
            kind,
            stream.handle,
        )

    def download(self, rows: int, stream: Stream) -> None:
        kind = runtime().cudaMemcpyKind.cudaMemcpyDeviceToHost
        call(
            "cudaMemcpyAsync",
            self._pinned,
            self.address,
            self.host[:rows].nbytes,
            kind,
            stream.handle,
        )


def _release_with(owner: object, name: str, handle: object) -> None:
    # At exit the driver frees everything, and may already be gone.
    weakref.finalize(owner, _checked, runtime(), name, handle).atexit = False
