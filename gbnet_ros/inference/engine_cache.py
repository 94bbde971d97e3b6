"""Built engines on disk. An engine is executable code, so the cache is private to its user."""

import fcntl
import hashlib
import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from gbnet_ros.errors import ModelError

_log = logging.getLogger(__name__)
_Engine = TypeVar("_Engine")
_DIGEST_BYTES = 32
#: Takes the timing cache, empty at first; returns the engine and the timing cache to keep.
Build = Callable[[bytes], tuple[bytes, bytes]]


def cached_engine(
    machine: Sequence[object],
    model: Sequence[object],
    build: Build,
    load: Callable[[bytes], _Engine | None],
) -> _Engine:
    """Load the engine for `model` on `machine`; build it if there is none, or if it does not load.

    Builds take turns. Two at once would spoil each other's timings, and the second often finds
    its engine made.
    """
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gbnet_ros/engines"
    path, timings = folder / f"{_name(machine, model)}.engine", folder / f"{_name(machine)}.timings"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if folder.stat().st_uid != os.getuid() or folder.stat().st_mode & 0o022:
            raise ModelError(f"others can write to the engine cache: remove {folder}")
        stored = _read(path)
        if stored and (engine := load(stored)) is not None:
            return engine
        _log.warning("building a TensorRT engine, once for this model and GPU; it can take minutes")
        with (folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if (newer := _read(path)) != stored and newer and (engine := load(newer)) is not None:
                return engine
            plan, measured = build(_read(timings))
            if (engine := load(plan)) is None:
                raise ModelError(
                    "TensorRT cannot load the engine that it built: check the GPU driver"
                )
            _write(path, plan)
            _write(timings, measured)
    except OSError as error:
        raise ModelError(
            f"the engine cache is not writable: {error}; set XDG_CACHE_HOME"
        ) from error
    return engine


def _name(*keys: Sequence[object]) -> str:
    return hashlib.sha256(repr([tuple(key) for key in keys]).encode()).hexdigest()[:32]


def _read(path: Path) -> bytes:
    """Return nothing for a missing or damaged file: TensorRT may crash on a damaged engine."""
    stored = path.read_bytes() if path.is_file() else b""
    content = stored[_DIGEST_BYTES:]
    return content if hashlib.sha256(content).digest() == stored[:_DIGEST_BYTES] else b""


def _write(path: Path, content: bytes) -> None:
    partial = path.with_suffix(".partial")
    partial.write_bytes(hashlib.sha256(content).digest() + content)
    partial.replace(path)
