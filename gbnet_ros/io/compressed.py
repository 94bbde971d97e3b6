"""point_cloud_transport's CompressedPointCloud2, with the codecs zstd and zlib."""

import sys
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from gbnet_ros.cloud import check_size
from gbnet_ros.errors import InputError
from gbnet_ros.io.salvage import MAX_RECORD_BYTES
from gbnet_ros.io.types import msg

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

COMPRESSED = "point_cloud_interfaces/msg/CompressedPointCloud2"
_CODECS: dict[str, Callable[[], Any]] = {
    "zstd": zstd.ZstdDecompressor,
    "zlib": lambda: zlib.decompressobj(zlib.MAX_WBITS + 32),  # with a zlib or a gzip header
}


def codec_advice(topic: str, codec: str) -> str:
    return (
        f"{topic} is compressed with {codec[:32]!r}, and only zstd and zlib are read: decompress "
        "it with `ros2 run point_cloud_transport republish`"
    )


def codec_of(message: Any, topic: str) -> str:
    codec = str(message.format or topic.rpartition("/")[2])
    if codec not in _CODECS:
        raise InputError(codec_advice(topic, codec))
    return codec


def decompress(message: Any, topic: str) -> Any:
    """Return the PointCloud2. No more is inflated than its layout declares."""
    codec = codec_of(message, topic)
    rows, columns = int(message.height), int(message.width)
    check_size("the cloud", rows * columns)
    size = rows * max(int(message.row_step), columns * int(message.point_step))
    if size > MAX_RECORD_BYTES:
        raise InputError(f"the cloud claims {size:,} bytes: send {MAX_RECORD_BYTES:,} or fewer")
    inflater, data = _CODECS[codec](), b""
    if size:
        try:
            data = inflater.decompress(memoryview(message.compressed_data), size + 1)
        except (zlib.error, zstd.ZstdError) as error:
            raise InputError(f"the cloud's {codec} data is damaged: check its publisher") from error
        if len(data) > size or not inflater.eof:
            raise InputError(
                f"the cloud's {codec} data does not end within the {size:,} bytes that it "
                "declares: check its publisher"
            )
    return msg.PointCloud2(
        header=message.header,
        height=rows,
        width=columns,
        fields=message.fields,
        is_bigendian=message.is_bigendian,
        point_step=message.point_step,
        row_step=message.row_step,
        data=np.frombuffer(data, np.uint8),
        is_dense=message.is_dense,
    )
