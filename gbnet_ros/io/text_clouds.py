"""Clouds as rows of numbers, as spreadsheets, scanners and scripts save them."""

import csv
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain, count, islice
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from gbnet_ros.cloud import check_size
from gbnet_ros.errors import InputError
from gbnet_ros.utils.arrays import Floats

_MAX_HEADER_LINES = 64  # the documented limit
_MAX_LINE_CHARS, _BLOCK_CHARS = 2**16, 2**22  # These bound the text that is in memory.
#: In order of precedence. None is any white space. Commas come last, since they may be decimal.
_SEPARATORS = (";", "|", "\t", None, ",")
_NUMBER = re.compile(r"[-+]?([\d.,]*\d\.?|nan|inf)(e[-+]?\d+)?", re.IGNORECASE)
#: x, "x (mm)", pos_x, rostopic's field.x, and ParaView's Points:0
_AXIS = re.compile(
    r"(?:(?:pos\w*|points?|field)[_. ])?([xyz])(?:[_ ]*[(\[]?\s*([cmk]?m|ft)[)\]]?)?"
    r"|points[:_]([012])"
)
_METRES = {"km": 1e3, "cm": 0.01, "mm": 0.001, "ft": 0.3048}
#: An empty row or a comment, after its line break. A spreadsheet's #N/A or #REF! is no comment.
_NO_POINT = re.compile(r"\n(?:[ \t,;|]*(?=\n)|[ \t]*(?:#(?!N/A|[A-Z/0]+[!?])|//|%).*)")


class _Layout(NamedTuple):
    header_lines: int
    separator: str | None
    columns: int
    axes: dict[int, float]  # the columns of x, y and z, each with its unit in metres


def read_text(path: Path) -> Floats:
    """Read the columns headed x, y and z, or with no heading the first three."""
    header_lines, separator, columns, axes = _layout(path)
    with _open(path) as file:
        check_size(path, sum(block.count("\n") for block in _blocks(file)) - header_lines)
        file.seek(0)
        rows = chain.from_iterable(_plain_rows(block, separator) for block in _blocks(file))
        line_numbers = count(header_lines)
        try:
            table = np.loadtxt(
                (
                    row
                    for row, _ in zip(islice(rows, header_lines, None), line_numbers, strict=False)
                ),
                [(str(n), "f8" if n in axes else "U1") for n in range(columns)],
                delimiter=separator,
                quotechar='"',
                comments=None,
                ndmin=1,
            )
        except ValueError as error:
            file.seek(0)
            number = next(line_numbers)
            line = next(islice(file, number - 1, None)).rstrip("\n")
            raise InputError(
                f"line {number} of {path}, {line[:60]!r}, is not {columns} cells with plain "
                "numbers for x, y and z: mend it, or copy the file again if it was cut short"
            ) from error
    return np.column_stack([table[str(n)] * metres for n, metres in axes.items()])


def holds_points(path: Path) -> bool:
    """Tell a cloud from the notes and time stamps that lie beside clouds."""
    try:
        return bool(_layout(path))
    except InputError:
        return False


def _open(path: Path) -> TextIO:
    return path.open(encoding="utf-8-sig", errors="replace")


def _blocks(file: TextIO) -> Iterator[str]:
    for block in iter(partial(file.read, _BLOCK_CHARS), ""):
        yield block + file.readline(_MAX_LINE_CHARS)


def _plain_rows(block: str, separator: str | None) -> list[str]:
    """Spell each line as `np.loadtxt` reads it. One that holds no point becomes empty."""
    text = _NO_POINT.sub("\n", "\n" + block.removesuffix("\n") + "\n")
    text = text.replace("\u2212", "-").replace("\u00a0", " ")
    if separator != ",":
        text = text.replace(",", ".")
    else:  # Between commas, a decimal comma needs quotes.
        text = re.sub(r'("[-+]?\d+),(?=\d+(?:[eE][-+]?\d+)?")', r"\1.", text)
    if separator:  # An empty cell is a missing return.
        mark = re.escape(separator)
        text = re.sub(rf"{mark}(?=[{mark}\n])", separator + "nan", text)
        text = text.replace("\n" + separator, "\nnan" + separator)
    return text.split("\n")[1:-1]


def _cells(line: str, separator: str | None) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator), []) if separator else line.split()
    return [cell.strip().strip('"') for cell in cells]


def _layout(path: Path) -> _Layout:
    """Find the heading, if there is one, and the first row of three numbers."""
    with _open(path) as file:
        lines = [file.readline(_MAX_LINE_CHARS).rstrip("\n") for _ in range(_MAX_HEADER_LINES)]
    lines = [line.replace("\u2212", "-") for line in lines]
    if any("\0" in line for line in lines):
        raise InputError(
            f"{path} is UTF-16 or binary, not UTF-8 text: save it as UTF-8, or rename it"
        )
    if lines[0].strip() == "ply" or any(line.startswith("FIELDS ") for line in lines):
        raise InputError(f"{path} is a PLY or PCD file: give it that suffix")
    heading: list[re.Match[str] | None] = []
    for number, line in enumerate(lines):
        # Without a leading comment sign, and without the space before a unit.
        titles = re.sub(r"^\s*[#/%]+\s*|\s+(?=[(\[])", "", line.lower())
        for separator in _SEPARATORS:
            axes = [_AXIS.fullmatch(cell) for cell in _cells(titles, separator)]
            if sum(map(bool, axes)) >= 3:
                heading = axes
                break
            numeric = [bool(_NUMBER.fullmatch(cell)) for cell in _cells(line, separator)]
            # Under a heading, a row with one bad cell is a point to refuse, not a title to skip.
            is_point = len(numeric) >= 3 and (sum(numeric) >= 2 if heading else all(numeric[:3]))
            if is_point and not _NO_POINT.match("\n" + line):
                rows = [_cells(row, separator) for row in lines[number:] if row.strip()]
                found = (
                    _headed(path, heading, rows[0], separator)
                    if heading
                    else _unheaded(path, rows, separator)
                )
                return _Layout(number, separator, max(len(rows[0]), max(found) + 1), found)
    raise InputError(
        f"{path} has no row of three numbers in its first {_MAX_HEADER_LINES} lines: write x, y "
        "and z for one point on each line"
    )


def _headed(
    path: Path, heading: list[re.Match[str] | None], row: list[str], separator: str | None
) -> dict[int, float]:
    found = sorted((m[1] or "xyz"[int(m[3])], n, m[2]) for n, m in enumerate(heading) if m)
    if [axis for axis, _, _ in found] != list("xyz"):
        raise InputError(f"{path} must have one column each headed x, y and z: rename the others")
    if separator and (any(row[len(heading) :]) or len(heading) > len(row) + 1):
        raise InputError(
            f"{path} has {len(heading)} headings over {len(row)} columns: head each column, and "
            "with decimal commas separate by semicolons"
        )
    return {column: _METRES.get(unit, 1.0) for _, column, unit in found}


def _unheaded(path: Path, rows: list[list[str]], separator: str | None) -> dict[int, float]:
    """Take the first three columns, unless the table could mean something else."""
    leading = [row[0] for row in rows]
    is_numbered = any(leading == [str(n + start) for n in range(len(rows))] for start in (0, 1))
    if is_numbered and min(len(rows), len(rows[0])) > 3:
        raise InputError(
            f"the first column of {path} may be a row number: head the columns x, y and z"
        )
    if separator == "," and len(rows[0]) >= 6 and "." not in "".join(chain(*rows)):
        raise InputError(
            f"{path} may have decimal commas between commas: head the columns x, y and z, or "
            "separate by semicolons"
        )
    return dict.fromkeys(range(3), 1.0)
