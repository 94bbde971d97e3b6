"""Built engines on disk. An engine is executable code, so the cache is private to its user."""

import hashlib
import logging
import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from gbnet_ros.errors import ModelError

_log = logging.getLogger(__name__)
_Engine = TypeVar("_Engine")


def cached_engine(
    key: Sequence[object], build: Callable[[], bytes], load: Callable[[bytes], _Engine | None]
) -> _Engine:
    """Load the engine stored under `key`; build it if there is none, or if it does not load."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gbnet_ros/engines"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if folder.stat().st_uid != os.getuid() or folder.stat().st_mode & 0o022:
            raise ModelError(f"others can write to the engine cache: remove {folder}")
        path = folder / f"{hashlib.sha256(repr(tuple(key)).encode()).hexdigest()[:32]}.engine"
        if path.is_file() and (engine := load(path.read_bytes())) is not None:
            return engine
        _log.warning("building a TensorRT engine, once for this model and GPU; it can take minutes")
        plan = build()
        if (engine := load(plan)) is None:
            raise ModelError("TensorRT cannot load the engine that it built: check the GPU driver")
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as partial:
            partial.write(plan)
        Path(partial.name).replace(path)
    except OSError as error:
        raise ModelError(
            f"the engine cache is not writable: {error}; set XDG_CACHE_HOME"
        ) from error
    return engine
