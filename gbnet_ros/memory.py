"""The memory of whole processes."""

import ctypes
import platform
import re
from contextlib import suppress
from pathlib import Path

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """Have glibc reuse large blocks, instead of returning them and faulting them in each frame.

    Our programs call this. The library leaves its host's allocator alone.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        libc.mallopt(_M_TRIM_THRESHOLD, 512 * 2**20)


def peak_mb(pid: int) -> float:
    """Return the most that a Linux process has held, or 0 if it has ended."""
    return _status_mb(pid, "VmHWM")


def resident_mb(pid: int) -> float:
    return _status_mb(pid, "VmRSS")


def _status_mb(pid: int, key: str) -> float:
    with suppress(OSError):
        if found := re.search(rf"{key}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
            return round(int(found[1]) * 1024 / 1e6, 1)
    return 0.0
