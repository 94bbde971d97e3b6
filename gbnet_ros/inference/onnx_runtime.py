"""The CPU back end."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from gbnet_ros.errors import ModelError
from gbnet_ros.inference.bundle import Contract
from gbnet_ros.inference.tensors import check_tensors, points_per_sample
from gbnet_ros.utils.arrays import Floats

_POINTS_PER_SLICE = 1024  # Their features stay within a core's cache.
_DEFAULT_THREADS = 4  # A frame has few slices, and a robot has other work for its cores.
_FATAL_ONLY = 4  # ONNX Runtime's log level. Its errors reach us as exceptions.


class OnnxRuntime:
    """Runs slices of a batch side by side, each on one thread.

    The networks are chains of small operators. A slice stays in its core's cache from end to end,
    which beats sharing every operator among threads, and an object's result does not depend on
    the thread count.
    """

    name = "onnxruntime"

    def __init__(self, graph: bytes, threads: int = 0, contract: Contract | None = None) -> None:
        """With no `contract`, `run` gives every output, in the graph's own order."""
        # Imported late: some aarch64 wheels abort on import if a Jetson has cores switched off.
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = _FATAL_ONLY
        try:
            self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        except Exception as error:  # Its own error types share no base.
            reason = " ".join(str(error).split())[:200]
            raise ModelError(
                f"ONNX Runtime cannot load the model ({reason}): export it again"
            ) from error
        self._outputs = [tensor.name for tensor in self._session.get_outputs()]
        if contract:
            inputs = {t.name: tuple(t.shape[1:]) for t in self._session.get_inputs()}
            check_tensors(contract, inputs, self._outputs)
            self._outputs = list(contract.outputs)
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self._pool = ThreadPoolExecutor(threads or min(cores or 1, _DEFAULT_THREADS))

    def run(self, inputs: Mapping[str, Floats]) -> list[Floats]:
        batch = len(next(iter(inputs.values())))
        points = points_per_sample(values.shape[1:] for values in inputs.values())
        size = max(1, _POINTS_PER_SLICE // points)

        def run_slice(start: int) -> list[Floats]:
            feed = {name: values[start : start + size] for name, values in inputs.items()}
            return list(self._session.run(self._outputs, feed))

        slices = self._pool.map(run_slice, range(0, batch, size))
        return [np.concatenate(parts) for parts in zip(*slices, strict=True)]
