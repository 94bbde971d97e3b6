"""Single clouds on disk."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from gbnet_ros.arrays import Floats
from gbnet_ros.cloud import Cloud, check_size, compact
from gbnet_ros.errors import InputError
from gbnet_ros.io.headed_clouds import read_pcd, read_ply, xyz_of
from gbnet_ros.io.text_clouds import holds_points, read_text


def read_cloud(path: Path) -> Cloud:
    suffix = path.suffix.lower()
    if suffix not in _READERS:
        raise InputError(f"{path} is of no known kind: name a {', '.join(_READERS)} file")
    try:
        return _READERS[suffix](path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from error
    except InputError:
        raise
    except Exception as error:  # The parsers pass on whatever they meet.
        reason = " ".join(str(error).split())[:120].rstrip(".")
        raise InputError(
            f"{path} is not a whole {suffix} file with x, y and z ({reason}): save or copy it again"
        ) from error


def clouds_in(folder: Path) -> list[Path]:
    """List a folder's cloud files. Beside others, a table counts only if it holds points."""
    found = [
        path
        for path in folder.iterdir()
        if path.suffix.lower() in _READERS and not path.name.startswith(".") and not path.is_dir()
    ]
    return [
        p for p in found if p.suffix.lower() not in (".txt", ".csv") or holds_points(p)
    ] or found


def read_bin(path: Path) -> Floats:
    """Read x, y, z from KITTI's four floats a point, or from nuScenes' five."""
    size = path.stat().st_size
    start = np.fromfile(path, "<f4", 20_480)
    # nuScenes names its files .pcd.bin, and its fifth float is a ring's number.
    fifth = start[4::5]
    rings = (
        size % 20 == 0
        and len(fifth) >= 32
        and bool(np.isin(fifth, np.arange(128)).all())
        and fifth.any()
    )
    floats = 5 if rings or path.name.lower().endswith(".pcd.bin") else 4
    check_size(path, size // (4 * floats))
    if size % (4 * floats) or not size or not _is_scan(start.reshape(-1, floats)):
        raise InputError(
            f"{path} is not a scan of {floats} float32 a point: it is empty, cut short or in "
            "another layout; copy it again, or convert it to PCD"
        )
    return np.array(np.memmap(path, "<f4", "r").reshape(-1, floats)[:, :3])


def _is_scan(rows: Floats) -> bool:
    """Other bytes read as absurd numbers, and other strides put coordinates among intensities."""
    with np.errstate(invalid="ignore"):
        sizes = np.abs(rows[:, :3])
        absurd = np.isfinite(sizes) & ((sizes > 1e8) | ((sizes < 1e-20) & (sizes > 0)))
        signed = rows[:, 3] < 0
    text = ((rows.view(np.uint8) < 127) & (rows.view(np.uint8) > 8)).all()
    headed = rows.tobytes().startswith(
        (b"ply", b"# .PCD", b"VERSION", b"\x93NUMPY", b"\x89MCAP", b"#ROSBAG")
    )
    return bool(absurd.mean() < 0.03 and not (0.05 < signed.mean() < 1 or text or headed))


def _read_npy(path: Path) -> Cloud:
    """Take [N, 3 or more], [3 or 4, N], an image [H, W, 3 or more], or records with x, y and z."""
    array = np.lib.format.open_memmap(path, "r")  # It refuses pickled objects.
    if array.offset + array.nbytes < path.stat().st_size:
        raise ValueError(f"it promises one array of shape {array.shape} and holds more")
    if array.dtype.names:
        check_size(path, array.size)
        return Cloud(xyz_of(array), rows=len(array) if array.ndim == 2 and array.size else 1)
    if array.ndim == 2 and len(array) in (3, 4) and array.shape[1] > 16:
        array = array.T
    if array.ndim not in (2, 3) or not 3 <= array.shape[-1] <= 32 or array.dtype.kind not in "fiu":
        raise ValueError(f"it holds {array.dtype} of shape {array.shape}, not a row for each point")
    check_size(path, array.size // array.shape[-1])
    xyz = compact(np.array(array[..., :3]).reshape(-1, 3))
    return Cloud(xyz, rows=len(array) if array.ndim == 3 and len(xyz) else 1)


_READERS: dict[str, Callable[[Path], Cloud]] = {
    ".pcd": read_pcd,
    ".ply": read_ply,
    ".bin": lambda path: Cloud(read_bin(path), frame_id="velodyne"),
    ".npy": _read_npy,
    **dict.fromkeys((".xyz", ".txt", ".csv"), lambda path: Cloud(compact(read_text(path)))),
}
SUFFIXES = tuple(_READERS)
