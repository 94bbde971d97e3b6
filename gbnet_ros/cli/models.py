"""`gbnet train`, `gbnet export` and `gbnet engine`."""

from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from gbnet_ros.cli.options import Overwrite, Settings, needs

_TRAIN_EXTRA = "install the `train` extra, as in pip install '.[train]'"


class Reduced(str, Enum):
    FP16 = "fp16"
    INT8 = "int8"


def train(
    recipe: Annotated[str, typer.Argument(help="A shipped recipe's name, or a YAML file.")],
    data: Annotated[Path, typer.Option(help="The folder of the data sets, or of your examples.")],
    out: Annotated[
        Path | None, typer.Option(help="The run's folder; runs/RECIPE by default.")
    ] = None,
    settings: Settings = None,
) -> None:
    """Train a network. The same command resumes a run that was stopped."""
    from gbnet_ros.utils.settings import parse_assignments

    with needs(_TRAIN_EXTRA):
        from gbnet_training import trainer, transfer
        from gbnet_training.datasets.catalogue import open_dataset
        from gbnet_training.recipe import load_recipe

    dataset = open_dataset(data, load_recipe(recipe, parse_assignments(settings or [])))
    out = out or Path("runs") / Path(recipe).stem
    if record := trainer.train(dataset, out):
        for split, figures in (("Validation", record.validation), ("Test", record.test)):
            if figures:
                typer.echo(f"{split}: {', '.join(f'{k} {v:.4f}' for k, v in figures.items())}")
        if dataset.exports_bundle:
            export(out / trainer.BEST, out / "bundle", overwrite=True)
            transfer.copy_companions(dataset.companions(), out / "bundle")
            in_room = " --set detector=clusters" * (record.contract.scale == 2)
            typer.echo(f"Use it with: --set model={out / 'bundle'}{in_room}")
        else:
            typer.echo(f"Next: gbnet export {out / trainer.BEST} --out BUNDLE")


def export(
    checkpoint: Annotated[Path, typer.Argument(help="Ours (.safetensors), or the GBNet authors'.")],
    out: Annotated[Path, typer.Option(help="The bundle's folder.")],
    precision: Annotated[
        list[Reduced] | None, typer.Option(help="Add a graph in this precision; repeatable.")
    ] = None,
    overwrite: Overwrite = False,
    data: Annotated[
        Path | None,
        typer.Option(help="The training data, to check --precision outside the run's folder."),
    ] = None,
) -> None:
    """Turn a checkpoint into a model bundle, and check it against PyTorch."""
    from gbnet_ros.inference.bundle import Bundle

    with needs(_TRAIN_EXTRA):
        from gbnet_training import export as exporter

    difference = exporter.export(
        checkpoint, out, [p.value for p in precision or []], overwrite=overwrite, data=data
    )
    typer.echo(f"Wrote {out}; its outputs are within {difference:.1e} of PyTorch's.")
    manifest = Bundle.load(out.absolute()).manifest
    for name, kept in manifest.agreement.items():
        samples = "held-back samples" if kept.samples == "held_back" else "generated shapes"
        typer.echo(f"On {samples}, {name} keeps {kept.share:.2%} of {kept.labels} float32 labels.")
    if "fp16" in manifest.reduced:
        typer.echo(f"On a GPU, `precision: auto` will serve {manifest.auto_precision}.")


def engine(
    bundles: Annotated[
        list[str] | None,
        typer.Argument(metavar="[BUNDLE]...", help="Names or folders; by default all shipped."),
    ] = None,
    settings: Settings = None,
) -> None:
    """Build TensorRT engines into the cache, and check them against ONNX Runtime."""
    from gbnet_ros.config import load_config
    from gbnet_ros.inference.bundle import Bundle, shipped
    from gbnet_ros.inference.check import check_engine
    from gbnet_ros.utils.settings import parse_assignments

    config = load_config(overrides=parse_assignments(settings or []))
    for bundle in [Bundle.load(name) for name in bundles or shipped()]:
        for stage in bundle.stages():
            typer.echo(
                f"{stage.folder.absolute().relative_to(bundle.folder.absolute().parent)}: "
                f"{check_engine(stage, config.precision)}"
            )
