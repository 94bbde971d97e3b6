"""The memory of whole processes."""

import ctypes
import platform
import threading

import psutil

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
_LARGEST_REUSED_BYTES = 32 * 2**20  # The most that glibc allows.
_KEPT_FREE_BYTES = 512 * 2**20  # More than any frame frees.
_SAMPLE_PERIOD_S = 0.01  # Several samples a frame.


def keep_freed_memory() -> None:
    """Have glibc reuse large blocks, instead of returning them and faulting them in each frame.

    Our programs call this. The library leaves its host's allocator alone.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_REUSED_BYTES)
        libc.mallopt(_M_TRIM_THRESHOLD, _KEPT_FREE_BYTES)


def resident_mb(pid: int) -> float:
    """Return a process's resident set size, or 0 if it has ended."""
    try:
        return round(psutil.Process(pid).memory_info().rss / 1e6, 1)
    except psutil.NoSuchProcess:
        return 0.0


class PeakMemory:
    """Samples another process's resident set size until `close`; `mb` is the largest so far.

    `getrusage` will not do: a child's peak starts from that of its parent.
    """

    def __init__(self, pid: int) -> None:
        self.mb = resident_mb(pid)
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._sample, args=(pid,), daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._thread.join()

    def _sample(self, pid: int) -> None:
        while not self._closed.wait(_SAMPLE_PERIOD_S):
            self.mb = max(self.mb, resident_mb(pid))
