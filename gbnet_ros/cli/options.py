"""Options and checks that several commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from gbnet_ros.errors import ConfigError

Inputs = Annotated[
    list[Path],
    typer.Argument(metavar="INPUT...", help="A bag, a cloud file or a folder of cloud files."),
]
Topic = Annotated[
    list[str] | None,
    typer.Option(help="The bag's topic, if it has several; repeat it to merge sensors."),
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change one setting; repeatable."),
]
ConfigFile = Annotated[Path | None, typer.Option(help="A YAML file of settings.")]
GuessedPreset = Annotated[
    str | None, typer.Option(help="The settings to start from; by default a data set's, or lidar.")
]
TruthTopic = Annotated[
    str | None, typer.Option(help="The topic of true boxes, if it is not /ground_truth.")
]
Rate = Annotated[
    float | None,
    typer.Option(min=0.01, max=1000, help="Treat files as a sequence at this rate, in Hz."),
]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace the output of an earlier run.")
]


@contextmanager
def needs(remedy: str) -> Iterator[None]:
    """Turn a missing optional package into one line."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ConfigError(f"this command needs {error.name}: {remedy}") from error
