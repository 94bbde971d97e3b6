"""Single clouds on disk."""

from pathlib import Path

import numpy as np
from pypcd4.pypcd4 import Encoding, MetaData, PointCloud

from gbnet_ros.arrays import Floats
from gbnet_ros.cloud import MAX_POINTS, Cloud
from gbnet_ros.errors import InputError

SUFFIXES = (".bin", ".pcd")
_MAX_HEADER_LINES = 64


def read_cloud(path: Path) -> Cloud:
    try:
        if path.suffix.lower() == ".pcd":
            return _read_pcd(path)
        return Cloud(read_bin(path), frame_id="velodyne")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from error


def read_bin(path: Path) -> Floats:
    """Read x, y, z from KITTI's four floats a point, or from nuScenes' five."""
    size = path.stat().st_size
    _check_size(path, size // 20)
    values = np.fromfile(path, "<f4")
    # nuScenes names its files .pcd.bin, and its fifth float is a ring's number.
    fifth = values[4::5]
    rings = (
        size % 20 == 0
        and len(fifth) >= 32
        and bool(np.isin(fifth[:4096], np.arange(128)).all())
        and fifth.any()
    )
    floats = 5 if rings or path.name.lower().endswith(".pcd.bin") else 4
    if size % (4 * floats) or not size:
        raise InputError(
            f"{path} is not a scan of {floats} float32 a point: it is empty, cut short or in "
            "another layout; copy it again, or convert it to PCD"
        )
    _check_size(path, len(values) // floats)
    return values.reshape(-1, floats)[:, :3].copy()


def _read_pcd(path: Path) -> Cloud:
    try:
        with path.open("rb") as file:
            lines: list[str] = []
            while len(lines) < _MAX_HEADER_LINES and not (lines and lines[-1].startswith("DATA")):
                lines.append(" ".join(file.readline(4096).decode("utf-8-sig", "replace").split()))
            header = MetaData.parse_header([line for line in lines if line and line[0] != "#"])
            _check_size(path, header.points)
            if header.data == Encoding.ASCII and header.points:
                # pypcd4 would insist on single spaces.
                records = np.loadtxt(file, header.build_dtype(), ndmin=1)
            else:
                file.seek(0)
                records = PointCloud.from_fileobj(file).pc_data
        xyz = np.column_stack([records[axis].astype(np.float32) for axis in "xyz"])
    except (OSError, InputError):
        raise
    except Exception as error:  # pypcd4 passes on whatever its parsers raise.
        reason = " ".join(str(error).split())[:100]
        raise InputError(
            f"{path} is not a whole PCD file with x, y and z ({reason}): save or copy it again"
        ) from error
    if len(xyz) != header.points:
        raise InputError(
            f"{path} holds {len(xyz)} points and promises {header.points}: copy it again"
        )
    organised = header.height > 1 and header.width * header.height == len(xyz) > 0
    return Cloud(xyz, rows=header.height if organised else 1)


def _check_size(path: Path, count: int) -> None:
    if count > MAX_POINTS:
        raise InputError(
            f"{path} has {count:,} points: thin or split it to {MAX_POINTS:,} or fewer"
        )
