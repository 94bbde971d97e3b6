"""The folder that `gbnet run` writes."""

from contextlib import ExitStack, closing
from pathlib import Path

import yaml

from gbnet_ros.config import Config
from gbnet_ros.io.bags import BagReader
from gbnet_ros.io.pointcloud2 import header_of
from gbnet_ros.io.types import LABEL_INFO
from gbnet_ros.outputs import messages
from gbnet_ros.outputs.bag_writer import BagWriter
from gbnet_ros.outputs.staging import JsonLines, Recogniser, holds, writing
from gbnet_ros.result import Result

BAG, PREVIEW, LINES, SETTINGS = "bag", "preview.png", "detections.jsonl", "resolved_config.yaml"
_NAMESPACE = "/gbnet/"
_holds_results = holds(b'{"source": ', b'"objects": [', b'"timing_ms": {')
_is_our_settings = holds(b"\nbackend: ", b"\nprecision: ", b"\ncrop:", b"\ntracking:")


def is_our_lines(path: Path) -> bool:
    """Recognise a `detections.jsonl`. A run that was killed may have left it empty."""
    return not path.stat().st_size or _holds_results(path)


def _is_our_bag(path: Path) -> bool:
    """A recording has a sensor's topics too, and `ros2 bag record` numbers its files."""
    return not path.stat().st_size or all(
        topic.startswith(_NAMESPACE) for topic in BagReader(path).kinds
    )


def _is_our_metadata(path: Path) -> bool:
    return holds(b"- bag.mcap\n")(path) and _is_our_bag(path.with_name("bag.mcap"))


def _is_our_preview(path: Path) -> bool:
    return holds(b"Matplotlib")(path) and any(
        other.is_file() and FILES[other.name](other)
        for other in map(path.with_name, (LINES, SETTINGS))
    )


#: What `gbnet run` writes, and how to tell each file from a user's of the same name.
FILES: dict[str, Recogniser] = {
    LINES: is_our_lines,
    f"{BAG}/bag.mcap": _is_our_bag,
    f"{BAG}/metadata.yaml": _is_our_metadata,
    PREVIEW: _is_our_preview,
    SETTINGS: _is_our_settings,
}


class ResultFolder:
    """Fills an empty folder from the first result on. `close` leaves whole files after an error."""

    def __init__(self, folder: Path, config: Config) -> None:
        self._folder, self._config = folder, config
        self._stack = ExitStack()
        self._outputs = messages.sequence_outputs()
        self._is_open = False
        self._pictured: tuple[tuple[int, int], Result, str] | None = None

    def write(self, result: Result, source: str, time_ns: int) -> None:
        topics = {name: (out.kind, out.serialise(result)) for name, out in self._outputs.items()}
        interest = (
            sum(found.name in result.legend.salient for found in result.objects),
            len(result.objects),
        )
        with writing(self._folder):
            if not self._is_open:
                self._open()
                header, threshold = header_of(result.cloud), self._config.objects.min_score
                legends = messages.legends(result.legend, header, threshold)
                topics = {name: (LABEL_INFO, raw) for name, raw in legends.items()} | topics
            self._bag.write(time_ns, {_NAMESPACE + name: entry for name, entry in topics.items()})
            self._lines.write(result.to_json(source))
            if self._pictured is None or interest > self._pictured[0]:
                self._pictured = interest, result, source

    def close(self) -> None:
        """Finish the files, and draw the frame with the most named objects."""
        with writing(self._folder):
            self._stack.close()
            if self._pictured:
                from gbnet_ros.outputs.preview import draw_preview

                draw_preview(*self._pictured[1:], self._folder / PREVIEW)

    def _open(self) -> None:
        settings = yaml.safe_dump(
            self._config.model_dump(mode="json"), sort_keys=False, default_flow_style=None
        )
        (self._folder / SETTINGS).write_text(settings, encoding="utf-8")
        self._lines = self._stack.enter_context(closing(JsonLines(self._folder / LINES)))
        self._bag = self._stack.enter_context(closing(BagWriter(self._folder / BAG)))
        self._is_open = True
