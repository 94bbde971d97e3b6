"""Guards what is already in an output folder."""

from collections.abc import Iterable
from pathlib import Path

from gbnet_ros.errors import OutputError


def claim_folder(folder: Path, names: Iterable[str], *, overwrite: bool) -> None:
    """Refuse a folder in which writing `names` would replace something, unless asked."""
    if folder.exists() and not folder.is_dir():
        raise OutputError(f"{folder} is a file: name a folder for --out")
    for path in (folder / name for name in names):
        if not overwrite and (path.exists() or path.is_symlink()):
            raise OutputError(f"{path} exists: choose another --out, or pass --overwrite")
