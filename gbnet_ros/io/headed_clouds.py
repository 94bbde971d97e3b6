"""PCD and PLY: a header, which is checked before anything is allocated, and then records."""

import io
import re
import struct
import warnings
from itertools import compress, islice
from pathlib import Path
from typing import Any, BinaryIO, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pypcd4.pypcd4 import Encoding, MetaData, PointCloud

from gbnet_ros.cloud import Cloud, check_size, compact

MAX_HEADER_BYTES = 65_536
_MAX_VALUES_PER_POINT = 16_384  # PCL's longest descriptors have about 2,000.
_MAX_LZF_RATIO = 100  # LZF packs at most 264 bytes into 3.
_BLOCK_BYTES = 2**20
_PLY_TYPES = {
    "char": "i1",
    "uchar": "u1",
    "short": "i2",
    "ushort": "u2",
    "int": "i4",
    "uint": "u4",
    "float": "f4",
    "double": "f8",
}


class _Element(NamedTuple):
    """One table of a PLY file, such as its vertices or faces."""

    name: str
    rows: int
    properties: list[list[str]]  # each as [TYPE, NAME] or ["list", LENGTH_TYPE, TYPE, NAME]


def read_pcd(path: Path) -> Cloud:
    with path.open("rb") as file:
        header = _pcd_header(file)
        check_size(path, max(header.points, header.width * header.height))
        if header.data == Encoding.ASCII:
            records = _text_records(file, header.build_dtype(), header.points)
        else:
            if header.data == Encoding.BINARY:
                records = _binary_records(file, header.build_dtype(), header.points)
            else:
                records = _compressed_records(file, header)
            _check_end(file, header.points)
    organised = header.height > 1 and header.width * header.height == len(records) > 0
    return Cloud(xyz_of(records), rows=header.height if organised else 1)


def read_ply(path: Path) -> Cloud:
    """Read the vertices. The usual library for this is under the GPL, and parses faces too."""
    with path.open("rb") as file:
        lines = _header(file, rb"end_header")
        form = next((words[1] for words in lines if words[0] == "format"), "")
        elements: list[_Element] = []
        for key, *words in lines:
            if key == "element":
                elements.append(_Element(words[0], int(words[1]), []))
            elif key == "property":
                types = [_PLY_TYPES.get(word, word) for word in words[:-1]]
                elements[-1].properties.append([*types, words[-1]])
        if lines[0] != ["ply"] or not elements or elements[0].name != "vertex":
            raise ValueError("it does not begin with vertices")
        if any(element.rows < 0 for element in elements):
            raise ValueError("its header has a negative count")
        vertices, *others = elements
        check_size(path, vertices.rows)
        kind = np.dtype([(name, own) for own, name in vertices.properties]).newbyteorder(
            ">" if "big" in form else "<"
        )
        if form == "ascii":
            rows_after = sum(other.rows for other in others if other.properties)
            records = _text_records(file, kind, vertices.rows, rows_after)
        else:
            records = _binary_records(file, kind, vertices.rows)
            _skip_elements(file, others, "big" if "big" in form else "little")
            _check_end(file, vertices.rows)
    return Cloud(xyz_of(records))


def xyz_of(records: NDArray[Any]) -> NDArray[Any]:
    if missing := [axis for axis in "xyz" if axis not in (records.dtype.names or ())]:
        raise ValueError(f"it has no field {missing[0]}")
    return compact(np.stack([records[axis] for axis in "xyz"], axis=-1).reshape(-1, 3))


def _header(file: BinaryIO, last_line: bytes) -> list[list[str]]:
    """Return the words of each line, and leave the file after them."""
    start = file.read(MAX_HEADER_BYTES)
    end = re.search(rb"(\r\n|\n|\r)[ \t]*" + last_line + rb"[ \t]*(?:\1|\r\n|\n|\Z)", start)
    if end is None:
        raise ValueError(
            f"no whole header in its first {MAX_HEADER_BYTES:,} bytes" if start else "it is empty"
        )
    file.seek(end.end())
    return [
        w
        for line in start[: end.end()].decode("utf-8-sig", "replace").splitlines()
        if (w := line.split())
    ]


def _left(file: BinaryIO) -> int:
    here, end = file.tell(), file.seek(0, io.SEEK_END)
    return end - file.seek(here)


def _pcd_header(file: BinaryIO) -> MetaData:
    entries = {key: words for key, *words in _header(file, rb"DATA[ \t]+\w+") if key[0] != "#"}
    counts = [int(word) for word in entries.get("COUNT", ())]
    if sum(counts) > _MAX_VALUES_PER_POINT:
        raise ValueError("its points are too large")
    if 0 in counts:  # PCL writes padding fields of no bytes, which pypcd4 refuses.
        for key in ("FIELDS", "SIZE", "TYPE", "COUNT"):
            entries[key] = list(compress(entries[key], counts))
    return MetaData.parse_header([" ".join([key, *words]) for key, words in entries.items()])


def _check_room(file: BinaryIO, count: int, needed_bytes: int) -> None:
    if needed_bytes > _left(file):
        raise ValueError(f"it is too short for the {count:,} points that it promises")


def _check_end(file: BinaryIO, count: int) -> None:
    """Refuse data beyond what the header declares. PCL pads a file with a page of zeros."""
    while block := file.read(_BLOCK_BYTES):
        if block.strip(b"\0\r\n\t "):
            raise ValueError(f"it promises {count:,} points and holds more")


def _binary_records(file: BinaryIO, kind: np.dtype[Any], count: int) -> NDArray[Any]:
    _check_room(file, count, count * kind.itemsize)
    return np.fromfile(file, kind, count)


def _compressed_records(file: BinaryIO, header: MetaData) -> NDArray[Any]:
    kind = header.build_dtype()
    sizes = file.read(8)
    packed, size = struct.unpack("<II", sizes.ljust(8, b"\0"))  # An empty cloud may have none.
    if size != header.points * kind.itemsize and len(sizes) == 8:
        raise ValueError(
            f"it promises {header.points:,} points and holds {size // kind.itemsize:,}"
        )
    if not header.points * kind.itemsize / _MAX_LZF_RATIO <= packed <= _left(file):
        raise ValueError("it is cut short, or its sizes disagree")
    content: Any = io.BytesIO(header.compose_header().encode() + sizes + file.read(packed))
    return PointCloud.from_fileobj(content).pc_data


def _text_records(
    file: BinaryIO, kind: np.dtype[Any], count: int, rows_after: int = 0
) -> NDArray[Any]:
    """Read `count` lines, which must be followed by `rows_after` lines of other tables."""
    # As float64, since text may hold more digits than the type that it declares.
    wide = np.dtype([(name, "f8") for name in kind.names or ()])
    _check_room(
        file, count, 2 * len(wide.names or ()) * count - 1
    )  # a digit and a space for each value
    with io.TextIOWrapper(file, "utf-8", "replace") as text:
        rows = (row for row in text if row.lstrip("\0\n\t ")[:1] not in ("", "#"))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # It remarks on an empty cloud.
            records = np.loadtxt(islice(rows, count), wide, ndmin=1)
        held = len(records) + sum(1 for _ in rows) - rows_after
    if held != count:
        raise ValueError(
            f"it promises {count + rows_after:,} {'rows' if rows_after else 'points'} and holds "
            f"{held + rows_after:,}"
        )
    return records


def _skip_elements(
    file: BinaryIO, elements: list[_Element], order: Literal["big", "little"]
) -> None:
    """Pass over binary tables, to learn whether the file ends where its header says."""
    start, content, at = file.tell(), file.read(), 0
    for name, rows, properties in elements:
        # For each property: the bytes of a list's length, or 0; and the bytes of one value.
        sizes = [
            (np.dtype(words[1]).itemsize if words[0] == "list" else 0, np.dtype(words[-2]).itemsize)
            for words in properties
        ]
        for _ in range(rows if any(map(sum, sizes)) else 0):
            for prefix, size in sizes:
                length = int.from_bytes(content[at : at + prefix], order) if prefix else 1
                at += prefix + length * size
            if at > len(content):
                raise ValueError(f"it does not hold the vertex and {name} counts of its header")
    file.seek(start + at)
