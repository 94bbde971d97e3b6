"""Writes bags that stay whole when the disk fills or the user presses Ctrl-C."""

import errno
import resource
import shutil
from collections.abc import Mapping
from pathlib import Path

from rosbags.interfaces import (
    Connection,
    Qos,
    QosDurability,
    QosHistory,
    QosLiveliness,
    QosReliability,
    QosTime,
)
from rosbags.rosbag2 import StoragePlugin, Writer

from gbnet_ros.io.types import LABEL_INFO, STORE
from gbnet_ros.outputs.staging import writing

# The chunk that is still in memory, the metadata and a picture; and then the index.
_RESERVE_BYTES = 3 * 2**20
_INDEX_BYTES_PER_WRITE = 512
_NEVER = QosTime(0, 0)
_LATCHED = Qos(
    QosHistory.KEEP_LAST,
    1,
    QosReliability.RELIABLE,
    QosDurability.TRANSIENT_LOCAL,
    _NEVER,
    _NEVER,
    QosLiveliness.AUTOMATIC,
    _NEVER,
    False,
)
#: For each topic, its type and one serialised message.
Messages = Mapping[str, tuple[str, bytes]]


class BagWriter:
    """An MCAP bag. It stops while there is still room to finish the file."""

    def __init__(self, path: Path) -> None:
        self._path, self._written, self._writes = path, 0, 0
        self._topics: dict[str, Connection] = {}
        with writing(path):
            # Version 8 is the newest that Humble reads.
            self._bag = Writer(path, version=8, storage_plugin=StoragePlugin.MCAP)
            self._bag.open()

    def write(self, time_ns: int, messages: Messages) -> None:
        """Write all of one moment's messages, or none."""
        size = sum(len(raw) for _, raw in messages.values())
        needed = size + _RESERVE_BYTES + _INDEX_BYTES_PER_WRITE * self._writes
        limit = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
        with writing(self._path):
            if shutil.disk_usage(self._path).free < needed or 0 <= limit < self._written + needed:
                raise OSError(errno.ENOSPC, f"no space is left after {self._writes} frames")
            for topic, (kind, raw) in messages.items():
                if topic not in self._topics:
                    self._topics[topic] = self._bag.add_connection(
                        topic,
                        kind,
                        typestore=STORE,
                        offered_qos_profiles=[_LATCHED] * (kind == LABEL_INFO),
                    )
                self._bag.write(self._topics[topic], time_ns, raw)
            self._written, self._writes = self._written + size, self._writes + 1

    def close(self) -> None:
        with writing(self._path):
            self._bag.close()
