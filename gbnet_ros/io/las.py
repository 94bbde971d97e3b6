"""LAS and LAZ, through laspy."""

import re
import struct
from pathlib import Path
from typing import Any

import numpy as np

from gbnet_ros.cloud import Cloud, check_size, compact

_CHUNK_POINTS = 2**18  # so that the records' other fields never fill memory
_RECORD_HEADER_BYTES = 54
# GeoTIFF's keys for the horizontal and the vertical unit, and EPSG's codes for units.
_LINEAR_UNITS_KEY, _VERTICAL_UNITS_KEY = 3076, 4099
_UNITS_M = {9001: 1.0, 9002: 0.3048, 9003: 1200 / 3937}
_WKT_UNIT = re.compile(r'UNIT\["[^"]*(?:met|f[eo]+t)[^"]*",\s*([\d.]+)', re.IGNORECASE)


def read_las(path: Path) -> Cloud:
    """Read x, y and z in metres, in the file's own coordinate system."""
    import laspy  # Few runs need it, and all would wait for it.

    _check_header(path)
    with laspy.open(path, read_evlrs=False) as file:
        count = int(file.header.point_count)
        check_size(path, count)
        chunks = [np.column_stack([p.x, p.y, p.z]) for p in file.chunk_iterator(_CHUNK_POINTS)]
        units_m = _units_m(file.header)
    xyz = np.concatenate([np.empty((0, 3)), *chunks])
    if len(xyz) < count:
        raise ValueError(f"it promises {count:,} points and holds {len(xyz):,}")
    return Cloud(compact(xyz * units_m), frame_id="map")


def _check_header(path: Path) -> None:
    """laspy reads as many records before the points as the header claims."""
    with path.open("rb") as file:
        signature, points_at, records = struct.unpack("<4s92xII", file.read(104).ljust(104))
    if signature != b"LASF":
        raise ValueError("it does not begin with LASF")
    if not records * _RECORD_HEADER_BYTES <= points_at <= path.stat().st_size:
        raise ValueError("its header claims more than it holds")


def _units_m(header: Any) -> tuple[float, float, float]:
    """Return the units that the file's coordinate system names. Many surveys are in feet."""
    units_m: list[float] = []
    for record in header.vlrs:
        keys = {key.id: key.value_offset for key in getattr(record, "geo_keys", ())}
        codes = [keys.get(_LINEAR_UNITS_KEY), keys.get(_VERTICAL_UNITS_KEY)]
        found = [_UNITS_M[code] for code in codes if code in _UNITS_M]
        if wkt := getattr(record, "string", ""):
            # Each system ends with its own unit, and the vertical one comes last.
            systems = [_WKT_UNIT.findall(text) for text in re.split(r"VERT_?C", wkt)]
            found = [float(units[-1]) for units in systems if units]
        units_m = found or units_m
    across, up = (units_m[0], units_m[-1]) if units_m else (1.0, 1.0)
    return across, across, up
