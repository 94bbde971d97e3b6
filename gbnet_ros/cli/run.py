"""`gbnet run`."""

import statistics
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gbnet_ros.cli.options import ConfigFile, Inputs, Overwrite, Rate, Settings, Topic
from gbnet_ros.cli.progress import counted, load_pipeline
from gbnet_ros.errors import InputError

if TYPE_CHECKING:
    from gbnet_ros.result import Result


def run(
    inputs: Inputs,
    out: Annotated[Path, typer.Option(help="The folder for the bag, picture and JSON lines.")],
    preset: Annotated[str, typer.Option(help="lidar, rgbd or tabletop.")] = "lidar",
    config: ConfigFile = None,
    settings: Settings = None,
    topic: Topic = None,
    rate: Rate = None,
    overwrite: Overwrite = False,
) -> None:
    """Find the objects in bags and cloud files. It needs no ROS."""
    from gbnet_ros.config import load_config
    from gbnet_ros.io.recordings import open_recordings
    from gbnet_ros.outputs.result_folder import BAG, FILES, LINES, PREVIEW, ResultFolder
    from gbnet_ros.outputs.staging import StagedOutput
    from gbnet_ros.replay import replay
    from gbnet_ros.utils.settings import parse_assignments

    chosen = load_config(preset, config, parse_assignments(settings or []))
    recordings = open_recordings(inputs, topic, rate)
    output = StagedOutput(out, FILES, overwrite=overwrite, inputs=inputs, keep_incomplete=True)
    pipeline = load_pipeline(chosen)
    tally, expected = _Tally(), sum(recording.count for recording in recordings)
    frames = (pair for recording in recordings for pair in replay(pipeline, recording))
    try:
        with output as staging, closing(ResultFolder(staging, chosen)) as folder:
            for frame, result in counted(frames, expected):
                if isinstance(result, InputError):
                    tally.unreadable.append(str(result))
                else:
                    folder.write(result, frame.source, frame.time_ns)
                    tally.add(result)
            if failure := tally.failure():
                raise InputError(failure)
    finally:
        for warning in (text for recording in recordings for text in recording.warnings):
            typer.echo(f"Warning: {warning}", err=True)
        if (place := output.location) and tally.times_ms:
            tally.show(pipeline.backend_report)
            typer.echo(f"Picture:    {place / PREVIEW}\nResult bag: {place / BAG}")
            typer.echo(f"Objects:    {place / LINES}")
            if place != out:
                typer.echo(f"The run is incomplete, so the earlier result in {out} is kept.")


@dataclass
class _Tally:
    """What became of a run's clouds."""

    times_ms: list[float] = field(default_factory=list)
    names: Counter[str] = field(default_factory=Counter)
    warnings: Counter[str] = field(default_factory=Counter)
    blind: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)

    @property
    def total(self) -> int:
        return len(self.times_ms) + len(self.unreadable)

    def add(self, result: "Result") -> None:
        self.times_ms.append(result.timing_ms["total"])
        self.names.update(found.name for found in result.objects)
        self.warnings.update(result.warnings)
        if result.error:
            self.blind.append(result.error)

    def failure(self) -> str:
        """Give the first cause and the count of each kind of bad cloud; empty if there is none."""
        return "; ".join(
            causes[0] + f" ({len(causes)} of {self.total} clouds {fate})" * (self.total > 1)
            for causes, fate in ((self.unreadable, "skipped"), (self.blind, "are blind"))
            if causes
        )

    def show(self, backend: str) -> None:
        for warning, count in self.warnings.items():
            typer.echo(f"Warning, in {count} of {self.total} clouds: {warning}", err=True)
        median_ms = statistics.median(self.times_ms)
        typer.echo(f"Clouds:     {len(self.times_ms)}, median {median_ms:.0f} ms, {backend}")
        found = ", ".join(f"{count} {name}" for name, count in self.names.most_common())
        typer.echo(f"Detections: {found or 'none'}")
