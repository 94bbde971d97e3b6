"""A CDR writer for the two messages that repeat a nested record hundreds of times a frame.

Building those as objects for rosbags to serialise takes a fifth as long as the whole pipeline.
"""

import struct
from functools import lru_cache

from gbnet_ros.cloud import Cloud

_COUNT = struct.Struct("<I")


@lru_cache(4096)
def string(text: str) -> bytes:
    """Return a string field, padded so that any field of up to four bytes may follow."""
    content = text.encode() + b"\0"
    return _COUNT.pack(len(content)) + content + bytes(-len(content) % 4)


def count(number: int) -> bytes:
    """Return a uint32, such as a sequence's length."""
    return _COUNT.pack(number)


def header(cloud: Cloud) -> bytes:
    return struct.pack("<iI", *divmod(cloud.stamp_ns, 10**9)) + string(cloud.frame_id)


class Message(bytearray):
    """Little-endian CDR. Append whole multiples of four bytes, and float64 fields by `doubles`."""

    def __init__(self) -> None:
        super().__init__(b"\0\1\0\0")

    def doubles(self, packed: bytes) -> None:
        # Alignment counts from after the first four bytes.
        self.extend(packed if len(self) % 8 else b"\0\0\0\0" + packed)
