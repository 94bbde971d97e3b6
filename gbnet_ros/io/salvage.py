"""Bag files read from the front, with no index: those cut short, and MCAP with ROS 1 messages.

rosbags needs the index at a file's end. MCAP is read by mcap's streaming reader instead; no library
does the same for a ROS 1 bag.
"""

import bz2
import io
import shutil
import sqlite3
import struct
import sys
import tempfile
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import lz4.frame
from mcap import records as mcap
from mcap.data_stream import ReadDataStream
from mcap.exceptions import EndOfFile, McapError
from mcap.opcode import Opcode
from mcap.stream_reader import StreamReader
from rosbags.typesys.msg import normalize_msgtype

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_RECORD_BYTES = 2**30
_BLOCK_BYTES = 2**20
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_MCAP_MAGIC, _ROS1_MAGIC, _SQLITE_MAGIC = b"\x89MCAP0\r\n", b"#ROSBAG V2.0\n", b"SQLite format 3"
_MCAP_PREFIX_BYTES = 9  # a record's opcode and length
# Op codes of the ROS bag format 2.0.
_ROS1_MESSAGE, _ROS1_CHUNK, _ROS1_CHUNK_INFO, _ROS1_CONNECTION = 0x02, 0x05, 0x06, 0x07
_INFLATERS: dict[bytes, Callable[[], Any]] = {
    b"zstd": zstd.ZstdDecompressor,
    b"lz4": lz4.frame.LZ4FrameDecompressor,
    b"bz2": bz2.BZ2Decompressor,
}


class Record(NamedTuple):
    topic: str
    kind: str
    time_ns: int
    raw: bytes
    is_ros1: bool


class CutShortError(Exception):
    """The file ends, or stops making sense, here. All records before were whole."""


class _ZstdUntilCut(zstd.ZstdFile):
    """Gives a short read at a cut, as a plain file does, and so keeps the bytes before it."""

    def read(self, size: int | None = -1) -> bytes:
        content, wanted = bytearray(), sys.maxsize if size is None or size < 0 else size
        with suppress(EOFError):
            while part := self.read1(min(wanted - len(content), _BLOCK_BYTES)):
                content += part
        return bytes(content)


def scan(path: Path) -> Iterator[Record]:
    """Yield a file's messages as they lie. Raise ValueError if it is not a bag file at all."""
    opener: Any = _ZstdUntilCut if path.suffix == ".zstd" else open
    with opener(path, "rb") as file:
        try:
            magic = file.read(16)
            if magic.startswith(_MCAP_MAGIC):
                file.seek(len(_MCAP_MAGIC))
                yield from _mcap(file)
            elif magic.startswith(_ROS1_MAGIC):
                file.seek(len(_ROS1_MAGIC))
                if (yield from _ros1(file, {})) != _ROS1_CHUNK_INFO:  # A whole bag ends with these.
                    raise CutShortError
            elif magic.startswith(_SQLITE_MAGIC) and path.suffix == ".zstd":
                with tempfile.NamedTemporaryFile() as plain:
                    plain.write(magic)
                    shutil.copyfileobj(file, plain)
                    plain.flush()
                    yield from _sqlite(Path(plain.name))
            elif magic.startswith(_SQLITE_MAGIC):
                yield from _sqlite(path)
            elif not magic and path.stat().st_size:  # cut within its first compressed block
                raise CutShortError
            else:
                raise ValueError(
                    "it is not an MCAP, SQLite or ROS 1 bag file" if magic else "it is empty"
                )
        except (
            McapError,
            MemoryError,  # This and the next come of a damaged length within an MCAP record.
            OverflowError,
            struct.error,
            KeyError,
            EOFError,
            RuntimeError,
            UnicodeError,
            sqlite3.Error,
            zstd.ZstdError,
        ) as error:
            raise CutShortError from error


def inflated(record: Record) -> Record:
    """Only metadata.yaml says that messages are compressed, and a bare file has none."""
    if record.raw[:4] == _ZSTD_MAGIC:
        with suppress(zstd.ZstdError):
            return record._replace(raw=zstd.decompress(record.raw))
    return record


def _take(file: BinaryIO, size: int, *, whole: bool = True) -> bytes:
    content = file.read(size) if size <= MAX_RECORD_BYTES else b""
    if whole and len(content) < size:
        raise CutShortError
    return content


def _sized(file: BinaryIO) -> bytes:
    return _take(file, *struct.unpack("<I", file.read(4)))


def _inflate(content: bytes, method: bytes) -> BinaryIO:
    """Return as much of a chunk as its bytes hold."""
    if method not in (b"", b"none"):
        content = _INFLATERS[method]().decompress(content, MAX_RECORD_BYTES)
    return io.BytesIO(content)


def _mcap(file: BinaryIO) -> Iterator[Record]:
    schemas: dict[int, str] = {}
    channels: dict[int, mcap.Channel] = {}
    for record in _mcap_records(file, in_chunk=False):
        if isinstance(record, mcap.Schema):
            schemas[record.id] = normalize_msgtype(record.name)
        elif isinstance(record, mcap.Channel):
            channels[record.id] = record
        elif isinstance(record, mcap.Message):
            channel = channels[record.channel_id]
            kind, is_ros1 = schemas.get(channel.schema_id, ""), channel.message_encoding == "ros1"
            yield Record(channel.topic, kind, record.log_time, record.data, is_ros1)


def _mcap_records(file: BinaryIO, *, in_chunk: bool) -> Iterator[mcap.McapRecord]:
    """Yield the records of a file's data section, or of a chunk.

    Chunks are opened here, since the library neither bounds their size nor opens one that is cut.
    """
    reader = StreamReader(
        file, skip_magic=True, emit_chunks=True, record_size_limit=MAX_RECORD_BYTES
    )
    whole_until = file.tell()
    with suppress(EndOfFile):
        for record in reader.records:
            if isinstance(record, mcap.DataEnd | mcap.Footer):
                return
            is_chunk = isinstance(record, mcap.Chunk) and not in_chunk
            yield from _mcap_chunk(record) if is_chunk else [record]
            whole_until = file.tell()
    file.seek(whole_until)
    prefix = file.read(_MCAP_PREFIX_BYTES)
    if in_chunk and not prefix:
        return
    if not in_chunk and prefix and prefix[0] == Opcode.CHUNK:
        yield from _mcap_chunk(mcap.Chunk.read(ReadDataStream(file)))
    raise CutShortError


def _mcap_chunk(chunk: Any) -> Iterator[mcap.McapRecord]:
    return _mcap_records(_inflate(chunk.data, chunk.compression.encode()), in_chunk=True)


def _ros1_fields(header: bytes) -> dict[bytes, bytes]:
    file, fields = io.BytesIO(header), {}
    while file.tell() < len(header):
        name, _, value = _sized(file).partition(b"=")
        fields[name] = value
    return fields


def _ros1(
    file: BinaryIO, connections: dict[bytes, tuple[str, str]]
) -> Generator[Record, None, int]:
    """Return the kind of the last record."""
    code = 0
    while opening := file.read(4):
        fields = _ros1_fields(_take(file, *struct.unpack("<I", opening)))
        (size,), (code,) = struct.unpack("<I", file.read(4)), struct.unpack("B", fields[b"op"])
        if code == _ROS1_CHUNK:
            # The chunk that was open has a size of 0, and runs to the end of the file.
            content = _take(file, size or MAX_RECORD_BYTES, whole=False)
            yield from _ros1(_inflate(content, fields[b"compression"]), connections)
            continue
        content = _take(file, size)
        if code == _ROS1_CONNECTION:
            kind = normalize_msgtype(_ros1_fields(content)[b"type"].decode())
            connections[fields[b"conn"]] = fields[b"topic"].decode(), kind
        elif code == _ROS1_MESSAGE:
            seconds, nanoseconds = struct.unpack("<II", fields[b"time"])
            yield Record(
                *connections[fields[b"conn"]], seconds * 10**9 + nanoseconds, content, True
            )
    return code


def _sqlite(path: Path) -> Iterator[Record]:
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
        database.execute("PRAGMA writable_schema = ON")  # It then bears a file that is too short.
        topics = {row[0]: row[1:] for row in database.execute("SELECT id, name, type FROM topics")}
        # Row by row, since a cursor reads ahead and would fail one message early.
        last, query = (
            -1,
            "SELECT id, topic_id, timestamp, data FROM messages WHERE id > ? ORDER BY id LIMIT 1",
        )
        while row := database.execute(query, (last,)).fetchone():
            last, (topic, kind) = row[0], topics[row[1]]
            yield Record(topic, kind, row[2], row[3], False)
