"""The folder that `gbnet run` writes."""

import json
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import yaml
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

from gbnet_ros.config import Config
from gbnet_ros.errors import OutputError
from gbnet_ros.io import messages
from gbnet_ros.io.output import claim_folder
from gbnet_ros.io.pointcloud2 import header_of
from gbnet_ros.io.types import STORE
from gbnet_ros.result import Result

BAG, PREVIEW, LINES, SETTINGS = NAMES = (
    "bag",
    "preview.png",
    "detections.jsonl",
    "resolved_config.yaml",
)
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


class ResultFolder:
    """Nothing is touched until the first result, and `close` leaves whole files after any error."""

    def __init__(self, folder: Path, config: Config, *, overwrite: bool = False) -> None:
        claim_folder(folder, NAMES, overwrite=overwrite)
        self._folder, self._config = folder, config
        self._stack = ExitStack()
        self._topics: dict[str, Connection] = {}
        self._pictured: tuple[tuple[int, int], Result, str] | None = None

    def write(self, result: Result, source: str, time_ns: int) -> None:
        with self._writing():
            if not self._topics:
                self._open(result, time_ns)
            self._lines.write(json.dumps(result.to_json(source)) + "\n")
            for name, output in messages.OUTPUTS.items():
                self._bag.write(self._topics[name], time_ns, output.serialise(result))
        interest = (
            sum(found.name in result.legend.salient for found in result.objects),
            len(result.objects),
        )
        if self._pictured is None or interest > self._pictured[0]:
            self._pictured = interest, result, source

    def close(self) -> None:
        """Finish the files, and draw the frame with the most road users."""
        with self._writing():
            self._stack.close()
            if self._pictured:
                from gbnet_ros.io.preview import draw_preview  # Matplotlib is slow to load.

                draw_preview(*self._pictured[1:], self._folder / PREVIEW)

    def _open(self, first: Result, time_ns: int) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        for path in (self._folder / name for name in NAMES):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            path.unlink(missing_ok=True)
        settings = yaml.safe_dump(
            self._config.model_dump(mode="json"), sort_keys=False, default_flow_style=None
        )
        (self._folder / SETTINGS).write_text(settings, encoding="utf-8")
        self._lines = self._stack.enter_context((self._folder / LINES).open("w", encoding="utf-8"))
        # Version 8 is the newest that Humble reads.
        self._bag = self._stack.enter_context(
            Writer(self._folder / BAG, version=8, storage_plugin=StoragePlugin.MCAP)
        )
        for name, output in messages.OUTPUTS.items():
            self._topics[name] = self._bag.add_connection(
                f"/gbnet/{name}", output.kind, typestore=STORE
            )
        for name, raw in messages.legends(
            first.legend, header_of(first.cloud), self._config.objects.min_score
        ).items():
            topic = self._bag.add_connection(
                f"/gbnet/{name}",
                messages.LABEL_INFO,
                typestore=STORE,
                offered_qos_profiles=[_LATCHED],
            )
            self._bag.write(topic, time_ns, raw)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OutputError(
                f"cannot write to {self._folder}: {error.strerror}; free space, or choose "
                "another --out"
            ) from error
