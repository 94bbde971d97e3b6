"""`gbnet bench`."""

import itertools
import json
import os
import platform
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from gbnet_ros.cli.options import Overwrite, Settings, Topic
from gbnet_ros.errors import InputError

_REPORT = "bench.json"
# Played to and fro: enough to keep the tracker busy, and quick to simulate.
_DISTINCT_FRAMES = 10


def bench(
    inputs: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[INPUT]...", help="Your own recording; by default four simulated sensors."
        ),
    ] = None,
    out: Annotated[Path | None, typer.Option(help="A folder for bench.json.")] = None,
    frames: Annotated[
        int, typer.Option(min=2, max=10_000, help="For each sensor and interface.")
    ] = 60,
    preset: Annotated[str, typer.Option(help="For your own recording.")] = "lidar",
    settings: Settings = None,
    topic: Topic = None,
    overwrite: Overwrite = False,
) -> None:
    """Time each stage through the library, `gbnet run` and the node, beside the baselines."""
    from gbnet_ros.benchmark import interfaces, peers
    from gbnet_ros.config import load_config
    from gbnet_ros.outputs.staging import StagedOutput, holds, write_whole
    from gbnet_ros.pipeline import Pipeline
    from gbnet_ros.utils.settings import parse_assignments

    config = load_config(preset, overrides=parse_assignments(settings or []))
    if config.scene != "street" and not inputs:
        raise InputError(
            f"the simulated sensors are in a street: name a recording of a {config.scene}"
        )
    files = {_REPORT: holds(b'"machine": ', b'"sensors": {', b'"interfaces": {')}
    output = StagedOutput(out, files, overwrite=overwrite) if out else None
    drives = _drives(inputs, topic, min(frames, _DISTINCT_FRAMES))
    report: dict[str, Any] = {
        "machine": f"{platform.machine()}, {os.cpu_count()} cores",
        "model": Pipeline(config).backend_report,  # This also warms the caches.
        "sensors": {},
    }
    typer.echo(f"{report['machine']}; {report['model']}")
    ways = {"library": interfaces.through_library, "gbnet run": interfaces.through_command}
    with ExitStack() as stack:
        staging = stack.enter_context(output) if output else None
        try:
            from gbnet_ros.ros.load import private_ros, through_node
        except ModuleNotFoundError:
            typer.echo("The node is not timed: source ROS 2 for that.")
        else:
            stack.enter_context(private_ros())
            ways["node"] = through_node
        if len(baselines := peers.installed(config.scene)) < 2:
            typer.echo("Some baselines are not timed: install the `bench` extra, libusb and libGL.")
        for sensor, load in drives.items():
            clouds = load()
            measured = {name: way(clouds, frames, config) for name, way in ways.items()}
            measured |= {
                name: interfaces.through_peer(clouds, frames, peer)
                for name, peer in baselines.items()
            }
            columns = {name: measurement.summary() for name, measurement in measured.items()}
            report["sensors"][sensor] = {"points": len(clouds[0].xyz), "interfaces": columns}
            _show(f"{sensor}, {len(clouds[0].xyz):,} points: p50 / p99 in ms", columns)
        if staging:
            write_whole(staging / _REPORT, json.dumps(report, indent=1).encode() + b"\n")


def _drives(
    inputs: list[Path] | None, topic: list[str] | None, frames: int
) -> dict[str, Callable[[], Any]]:
    from gbnet_ros.io.recordings import TransformEvent, open_recordings
    from gbnet_training.simulation.sensors import SENSORS, sensor_clouds

    if not inputs:
        return {f"simulated {sensor}": partial(sensor_clouds, sensor, frames) for sensor in SENSORS}
    events = itertools.chain.from_iterable(
        recording.events() for recording in open_recordings(inputs, topic)
    )
    clouds = list(
        itertools.islice((e.cloud() for e in events if not isinstance(e, TransformEvent)), frames)
    )
    return {"your recording": lambda: clouds}


def _show(title: str, columns: dict[str, Any]) -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table("", *columns, box=None)
    for stage in dict.fromkeys(stage for column in columns.values() for stage in column["ms"]):
        cells = (column["ms"].get(stage) for column in columns.values())
        table.add_row(
            stage, *(f"{cell['p50']:.1f} / {cell['p99']:.1f}" if cell else "" for cell in cells)
        )
    table.add_row(
        "peak MB",
        *(f"{column['peak_mb']:.0f}" if column["peak_mb"] else "" for column in columns.values()),
    )
    Console(width=120).print(title, table, "", sep="\n", highlight=False)
