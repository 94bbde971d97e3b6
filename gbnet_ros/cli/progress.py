"""What a terminal shows while a command works."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

if TYPE_CHECKING:
    from gbnet_ros.config import Config
    from gbnet_ros.pipeline import Pipeline

_Item = TypeVar("_Item")


def counted(frames: Iterable[_Item], total: int) -> Iterator[_Item]:
    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        yield from bar.track(frames, total, description="Clouds")


def load_pipeline(config: "Config") -> "Pipeline":
    from gbnet_ros.pipeline import Pipeline

    with Console(stderr=True).status(
        "Loading the model (the first run compiles for about a minute)"
    ):
        return Pipeline(config)
