"""`gbnet convert` and `gbnet eval`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

from gbnet_ros.cli import options
from gbnet_ros.cli.options import ConfigFile, Overwrite, Rate, Settings, Topic, TruthTopic
from gbnet_ros.cli.progress import counted, load_pipeline
from gbnet_ros.errors import ConfigError, GbnetError, InputError, OutputError

Split = Annotated[
    str | None, typer.Option(help="One part of a data set, such as val or 08; by default all.")
]


def convert(
    dataset: Annotated[
        Path, typer.Argument(help="KITTI, SemanticKITTI, Argoverse 1, SUN RGB-D or OSD.")
    ],
    out: Annotated[Path, typer.Option(help="The bag's folder, which must not exist.")],
    split: Split = None,
) -> None:
    """Write a labelled data set as a bag, with /points and /ground_truth."""
    from gbnet_ros.datasets.catalogue import KNOWN, open_labelled_set
    from gbnet_ros.evaluation.conversion import write_bag
    from gbnet_ros.outputs.staging import StagedOutput

    if not (labelled := open_labelled_set(dataset, split)):
        raise InputError(f"{dataset} is not a labelled data set: name the folder of {KNOWN}")
    if out.exists() or out.is_symlink():
        raise OutputError(f"{out} exists: choose another --out")
    with StagedOutput(out.parent, {}) as staging:
        write_bag(counted(labelled.frames(), labelled.count), labelled.preset, staging / out.name)
    for warning in labelled.warnings:
        typer.echo(f"Warning: {warning}", err=True)
    typer.echo(
        f"Wrote {labelled.count} frames of {labelled.name}.\nNext: gbnet eval {out} --out REPORT"
    )


def evaluate(
    source: Annotated[
        Path, typer.Argument(metavar="INPUT", help="A bag, a data set's folder, or cloud files.")
    ],
    out: Annotated[Path, typer.Option(help="The folder for report.json and report.html.")],
    preset: options.GuessedPreset = None,
    config: ConfigFile = None,
    settings: Settings = None,
    topic: Topic = None,
    truth: TruthTopic = None,
    split: Split = None,
    detections: Annotated[
        str | None,
        typer.Option(
            metavar="BAG|TOPIC", help="Score recorded detections instead of running the pipeline."
        ),
    ] = None,
    detections_topic: Annotated[
        str | None, typer.Option(help="Their topic, if that bag has several.")
    ] = None,
    rename: Annotated[
        list[str] | None,
        typer.Option(metavar="OLD=NEW", help="Read a class as another; repeatable."),
    ] = None,
    iou: Annotated[
        list[str] | None,
        typer.Option(metavar="CLASS=VALUE", help="The overlap that counts as found; repeatable."),
    ] = None,
    compare: Annotated[Path | None, typer.Option(help="An earlier report's folder.")] = None,
    require: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=VALUE", help="Fail if a figure is lower, as in ap_bev.car=0.8; repeatable."
        ),
    ] = None,
    rate: Rate = None,
    overwrite: Overwrite = False,
) -> None:
    """Score the pipeline, or any node's recorded detections, against ground truth."""
    from gbnet_ros.config import load_config
    from gbnet_ros.evaluation import report as reports
    from gbnet_ros.evaluation.inputs import EvaluationInput, answer_of
    from gbnet_ros.evaluation.scoreboard import Scoreboard
    from gbnet_ros.outputs.result_folder import LINES
    from gbnet_ros.outputs.staging import JsonLines, StagedOutput, holds
    from gbnet_ros.utils.settings import parse_assignments

    renames, min_ious = _pairs(rename, "--rename"), _overlaps(iou)
    requirements = [reports.Requirement.parse(text) for text in require or []]
    other = reports.read_report(compare) if compare else None
    subject = EvaluationInput(source, topic=topic, truth=truth, split=split, rate_hz=rate)
    recording = subject.recording_of(detections, detections_topic)
    if recording and (settings or config or preset):
        raise ConfigError(
            f"{recording[1]} was recorded, so settings cannot change it: leave them out"
        )
    files = reports.FILES | ({} if recording else {LINES: holds(b'{"source": ', b'"timing_ms": {')})
    with StagedOutput(out, files, overwrite=overwrite) as staging:
        report: reports.Report = {"input": source.absolute().name + (f", {split}" if split else "")}
        if recording:
            bag, answers_topic = recording
            board = Scoreboard((), renames, min_ious)
            for answer, known in counted(subject.answers(*recording), bag.counts[answers_topic]):
                board.add(answer, known)
            report |= {"detector": f"Recorded on {answers_topic}", **board.figures(subject.gaps)}
        else:
            chosen = load_config(
                preset or subject.preset, config, parse_assignments(settings or [])
            )
            count, pipeline = subject.clouds().count, load_pipeline(chosen)
            board = Scoreboard(pipeline.legend.labels, renames, min_ious)
            with closing(JsonLines(staging / LINES)) as lines:
                for name, result, known in counted(subject.results(pipeline), count):
                    board.add(answer_of(result, name), known)
                    lines.write(result.to_json(name))
            report |= {"detector": pipeline.backend_report, **board.figures(subject.gaps)}
            report["config"] = chosen.model_dump(mode="json")
        report["warnings"] = subject.notes + report["warnings"]
        report = reports.compared(report, other) if other else report
        reports.write_report(staging, report, board.worst, other)

    _show(report, reports.headlines(report), reports.rules(report))
    typer.echo(f"Report: {out / reports.HTML}")
    if failures := reports.failures(requirements, report):
        raise GbnetError("; ".join(failures))


def _show(report: dict[str, Any], headlines: dict[str, float], rules: dict[str, str]) -> None:
    for warning in report["warnings"]:
        typer.echo(f"Warning: {warning}", err=True)
    frames = f"{report['frames']} frame{'s' * (report['frames'] != 1)}"
    typer.echo(f"{report['detector']}: {frames}, {report['frames_with_truth']} with ground truth")
    for key, value in headlines.items():
        for start in [start for start in rules if key.startswith(start)]:
            typer.echo(f"{rules.pop(start)}:")
        change = report.get("comparison", {}).get(key)
        typer.echo(f"  {key:42}{value:8.3f}" + (f"  {change['change']:+.3f}" if change else ""))


def _pairs(words: list[str] | None, option: str) -> dict[str, str]:
    parts = [[part.strip() for part in word.rsplit("=", 1)] for word in words or []]
    if bad := [part for part in parts if len(part) != 2 or not all(part)]:
        raise ConfigError(f"cannot read {option} '{'='.join(bad[0])}': write it as NAME=VALUE")
    return dict(map(tuple, parts))  # type: ignore[arg-type]


def _overlaps(words: list[str] | None) -> dict[str, float]:
    pairs = _pairs(words, "--iou")
    for value in pairs.values():
        if not (value.replace(".", "", 1).isdecimal() and 0 < float(value) <= 1):
            raise ConfigError(
                f"cannot use --iou {value}: write a number above 0 and up to 1, as in 0.5"
            )
    return {name: float(value) for name, value in pairs.items()}
