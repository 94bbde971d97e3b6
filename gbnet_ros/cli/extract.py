"""`gbnet extract`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from gbnet_ros.cli.options import ConfigFile, GuessedPreset, Rate, Settings, Topic, TruthTopic
from gbnet_ros.cli.progress import counted, load_pipeline
from gbnet_ros.errors import InputError, OutputError


def extract(
    source: Annotated[
        Path, typer.Argument(metavar="INPUT", help="A bag, a data set's folder, or cloud files.")
    ],
    out: Annotated[Path, typer.Option(help="A new folder, which gets a folder for each class.")],
    preset: GuessedPreset = None,
    config: ConfigFile = None,
    settings: Settings = None,
    topic: Topic = None,
    truth: TruthTopic = None,
    views: Annotated[int, typer.Option(min=1, max=100, help="For each track.")] = 3,
    min_points: Annotated[int, typer.Option(min=1, help="Smaller views are left out.")] = 15,
    rate: Rate = None,
    max_objects: Annotated[
        int, typer.Option(min=1, help="Keep this many: the doubtful, and some of every kind.")
    ] = 120,
) -> None:
    """Cut a recording's objects into thumbnails, to sort into classes and train on."""
    from gbnet_ros.config import load_config
    from gbnet_ros.evaluation.inputs import EvaluationInput
    from gbnet_ros.labelling.extraction import Extractor
    from gbnet_ros.outputs.staging import StagedOutput, is_leftover
    from gbnet_ros.utils.settings import parse_assignments

    output = StagedOutput(out, {}, keep_incomplete=True)
    if out.exists() and not all(map(is_leftover, out.iterdir())):  # It may hold hours of sorting.
        raise OutputError(f"{out} is not empty: choose another --out, and merge the folders after")
    subject = EvaluationInput(source, topic=topic, truth=truth, rate_hz=rate)
    # What is taught is a classifier, which sees clusters.
    overrides = parse_assignments(settings or []) | {"detector": "clusters"}
    chosen = load_config(preset or subject.preset, config, overrides)
    count, pipeline = subject.clouds().count, load_pipeline(chosen)
    limits = {"views": views, "min_points": min_points, "max_objects": max_objects}
    with output as staging, closing(Extractor(staging, chosen, **limits)) as extractor:
        for name, result, known in counted(subject.results(pipeline), count):
            extractor.add(result, name, known)
    for note in subject.notes:
        typer.echo(f"Warning: {note}", err=True)
    if not extractor.counts:
        raise InputError(
            f"{source} shows no object of {min_points} points: check --preset, or lower "
            "--min-points"
        )
    counts = extractor.counts
    typer.echo(f"Objects: {', '.join(f'{n} {name}' for name, n in counts.most_common())}")
    if left_out := extractor.seen - counts.total():
        typer.echo(f"Left out {left_out} surer, fainter or similar ones: --max-objects keeps more.")
    typer.echo(f"Next: move wrong thumbnails in {out} to the right folder, or to a new one; then")
    typer.echo(f"      gbnet train finetune --data {out}")
