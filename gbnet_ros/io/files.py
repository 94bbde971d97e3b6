"""Single clouds on disk."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from gbnet_ros.cloud import Cloud, check_size, compact
from gbnet_ros.errors import InputError
from gbnet_ros.io.headed_clouds import read_pcd, read_ply, xyz_of
from gbnet_ros.io.las import read_las
from gbnet_ros.io.text_clouds import holds_points, read_text
from gbnet_ros.utils.arrays import Floats

# A .bin file has no header, so its layout is checked on its first values.
_SAMPLE_FLOATS = 20_480  # whole points of either four or five floats
_MAX_RINGS = 128  # the most beams of a spinning LiDAR
_MIN_RING_VALUES = 32  # Fewer might all be small whole numbers by chance.
_PLAUSIBLE_M = (1e-20, 1e8)  # Most other bytes, read as float32, fall outside this.
_MAX_IMPLAUSIBLE_SHARE = 0.03  # allows for a driver's marks for missing returns
_MAX_NEGATIVE_INTENSITY_SHARE = 0.05  # Coordinates in that column are negative far more often.
_OTHER_FORMATS = (b"ply", b"# .PCD", b"VERSION", b"\x93NUMPY", b"\x89MCAP", b"#ROSBAG")
# An array of 3 or 4 rows is [3 or 4, N] if it has more columns than a point usually has fields.
_USUAL_FIELDS = 16
_MAX_FIELDS = 32  # An array with more is a range or depth image, not a row for each point.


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
    start = np.fromfile(path, "<f4", _SAMPLE_FLOATS)
    # nuScenes names its files .pcd.bin, and its fifth float is a ring's number.
    fifth = start[4::5]
    rings = (
        size % 20 == 0
        and len(fifth) >= _MIN_RING_VALUES
        and bool(np.isin(fifth, np.arange(_MAX_RINGS)).all())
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
        least, most = _PLAUSIBLE_M
        implausible = np.isfinite(sizes) & ((sizes > most) | ((sizes < least) & (sizes > 0)))
        # A column that is negative throughout is a placeholder, not a coordinate.
        misaligned = _MAX_NEGATIVE_INTENSITY_SHARE < (rows[:, 3] < 0).mean() < 1
    text = ((rows.view(np.uint8) < 127) & (rows.view(np.uint8) > 8)).all()
    headed = rows.tobytes().startswith(_OTHER_FORMATS)
    return bool(implausible.mean() < _MAX_IMPLAUSIBLE_SHARE and not (misaligned or text or headed))


def _read_npy(path: Path) -> Cloud:
    """Take [N, 3 or more], [3 or 4, N], an image [H, W, 3 or more], or records with x, y and z."""
    array = np.lib.format.open_memmap(path, "r")  # It refuses pickled objects.
    if array.offset + array.nbytes < path.stat().st_size:
        raise ValueError(f"it promises one array of shape {array.shape} and holds more")
    if array.dtype.names:
        check_size(path, array.size)
        return Cloud(xyz_of(array), rows=len(array) if array.ndim == 2 and array.size else 1)
    if array.ndim == 2 and len(array) in (3, 4) and array.shape[1] > _USUAL_FIELDS:
        array = array.T
    if (
        array.ndim not in (2, 3)
        or not 3 <= array.shape[-1] <= _MAX_FIELDS
        or array.dtype.kind not in "fiu"
    ):
        raise ValueError(f"it holds {array.dtype} of shape {array.shape}, not a row for each point")
    check_size(path, array.size // array.shape[-1])
    xyz = compact(np.array(array[..., :3]).reshape(-1, 3))
    return Cloud(xyz, rows=len(array) if array.ndim == 3 and len(xyz) else 1)


_READERS: dict[str, Callable[[Path], Cloud]] = {
    ".pcd": read_pcd,
    ".ply": read_ply,
    ".bin": lambda path: Cloud(read_bin(path), frame_id="velodyne"),
    ".npy": _read_npy,
    **dict.fromkeys((".las", ".laz"), read_las),
    **dict.fromkeys((".xyz", ".txt", ".csv"), lambda path: Cloud(compact(read_text(path)))),
}
SUFFIXES = tuple(_READERS)
