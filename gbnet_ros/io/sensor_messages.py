"""Every kind of message that holds a sensor's view, as a cloud: for topics and bags alike."""

import time
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from gbnet_ros.cloud import Cloud
from gbnet_ros.errors import InputError
from gbnet_ros.io import compressed, depth_images, livox, pointcloud2
from gbnet_ros.io.bags import content
from gbnet_ros.io.compressed import COMPRESSED
from gbnet_ros.io.depth_images import IMAGE
from gbnet_ros.io.salvage import Record
from gbnet_ros.io.types import CLOUD


def is_readable(kind: str) -> bool:
    return kind in (CLOUD, COMPRESSED, IMAGE) or livox.is_livox(kind)


def remedy(topic: str, kind: str) -> str:
    """Say how to use a sensor's topic of a kind that is not read; empty for any other topic."""
    codec = topic.rpartition("/")[2]
    if kind.endswith("/CompressedPointCloud2") and kind != COMPRESSED:
        return compressed.codec_advice(topic, codec)
    if kind == "sensor_msgs/msg/CompressedImage" and "depth" in topic.lower():
        return f"{topic} has compressed images: decompress them with `image_transport republish`"
    return ""


def split_topics(topics: str | Iterable[str] | None) -> list[str]:
    """Return the names in `/a,/b`, `[/a, /b]` or a list of such, each once."""
    text = topics if isinstance(topics, str) else ",".join(topics or ())
    return list(dict.fromkeys(text.translate(str.maketrans(",[]'\"", " " * 5)).split()))


def sensor_topics(clouds: list[str]) -> list[str]:
    """Leave out the node's own clouds, and the truth's."""
    own = ("/labeled_points", "gbnet/obstacle_points")
    return [name for name in clouds if not name.endswith(own)]


class Cameras:
    """The latest CameraInfo on each topic."""

    def __init__(self, records: Iterable[Record] = ()) -> None:
        self._records = {record.topic: record for record in records}

    def updated(self, record: Record) -> "Cameras":
        return Cameras([*self._records.values(), record])

    def info_of(self, image: Any, topic: str) -> Any:
        """Return the CameraInfo beside the image's topic, or else one in the same frame."""
        beside, found = depth_images.info_topic_beside(topic), []
        for name in depth_images.info_topics(topic, self._records):
            info = content(self._records[name])
            if name == beside or info.header.frame_id == image.header.frame_id:
                found.append(info)
        # A depth image that is aligned to colour shares its frame, but perhaps not its size.
        sized = [i for i in found if (i.height, i.width) == (image.height, image.width)] or found
        if not sized:
            raise NoCameraInfoError(
                f"no CameraInfo for the images on {topic}: publish or record {beside}"
            )
        return sized[0]


class NoCameraInfoError(InputError):
    """A depth image has come before its camera's calibration, or without it."""


def to_cloud(record: Record, cameras: Cameras) -> Cloud:
    started = time.perf_counter()
    if record.kind == IMAGE:
        image = content(record)
        depth_images.check_encoding(image, record.topic)
        cloud = depth_images.to_cloud(image, cameras.info_of(image, record.topic), record.topic)
    else:
        cloud = pointcloud2.decode(to_pointcloud2(record, cameras))
    decode_ms = (time.perf_counter() - started) * 1e3
    return replace(cloud, decode_ms=decode_ms, arrival_ns=record.time_ns)


def to_pointcloud2(record: Record, cameras: Cameras) -> Any:
    if record.kind == IMAGE:
        return pointcloud2.encode(to_cloud(record, cameras))
    if livox.is_livox(record.kind):
        return livox.to_pointcloud2(record.raw, ros1=record.is_ros1)
    message = content(record)
    return compressed.decompress(message, record.topic) if record.kind == COMPRESSED else message
