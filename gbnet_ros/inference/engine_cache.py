"""Built engines on disk. An engine is executable code, so the cache is private to its user."""

import fcntl
import hashlib
import logging
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from gbnet_ros.errors import ModelError, OutputError
from gbnet_ros.outputs.staging import write_whole

_log = logging.getLogger(__name__)
_Engine = TypeVar("_Engine")
_DIGEST_BYTES = 32
#: Takes the timing cache, empty at first; returns the engine and the timing cache to keep.
Build = Callable[[bytes], tuple[bytes, bytes]]


def cached_engine(
    machine: Sequence[object],
    model: Sequence[object],
    build: Build,
    load: Callable[[bytes], _Engine],
) -> _Engine:
    """Load the engine for `model` on `machine`; build it if there is none, or if it does not load.

    `load` raises `ModelError` for a plan that it cannot use. Builds take turns: two at once would
    spoil each other's timings, and the second often finds its engine made.
    """
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gbnet_ros/engines"
    path, timings = folder / f"{_name(machine, model)}.engine", folder / f"{_name(machine)}.timings"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if folder.stat().st_uid != os.getuid() or folder.stat().st_mode & 0o022:
            raise ModelError(f"others can write to the engine cache: remove {folder}")
        if folder.stat().st_mode & 0o077:
            folder.chmod(0o700)  # The files follow the umask, so the folder must keep others out.
        if stored := _read(path):
            with suppress(ModelError):
                return load(stored)
        _log.warning("building a TensorRT engine, once for this model and GPU; it can take minutes")
        with (folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if (newer := _read(path)) and newer != stored:
                with suppress(ModelError):
                    return load(newer)
            plan, measured = build(_read(timings))
            engine = load(plan)
            _write(path, plan)
            _write(timings, measured)
    except (OSError, OutputError) as error:
        raise ModelError(
            f"the engine cache is not writable: {error.__cause__ or error}; set XDG_CACHE_HOME"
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
    write_whole(path, hashlib.sha256(content).digest() + content)
