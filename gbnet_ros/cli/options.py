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
Topic = Annotated[str | None, typer.Option(help="The bag's cloud topic, if it has several.")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change one setting; repeatable."),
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
