"""`gbnet train` and `gbnet export`."""

from pathlib import Path
from typing import Annotated

import typer

from gbnet_ros.cli.options import Overwrite, Settings, needs

_TRAIN_EXTRA = "install the `train` extra, as in pip install '.[train]'"


def train(
    recipe: Annotated[str, typer.Argument(help="A shipped recipe's name, or a YAML file.")],
    data: Annotated[Path, typer.Option(help="The folder of the data sets.")],
    out: Annotated[
        Path | None, typer.Option(help="The run's folder; runs/RECIPE by default.")
    ] = None,
    settings: Settings = None,
) -> None:
    """Train a network. The same command resumes a run that was stopped."""
    from gbnet_ros.config import parse_assignments

    with needs(_TRAIN_EXTRA):
        from gbnet_training import trainer
        from gbnet_training.datasets.catalogue import open_dataset
        from gbnet_training.recipe import load_recipe

    chosen = load_recipe(recipe, parse_assignments(settings or []))
    out = out or Path("runs") / Path(recipe).stem
    if record := trainer.train(chosen, open_dataset(data, chosen.data), out):
        for split, figures in (("Validation", record.validation), ("Test", record.test)):
            if figures:
                typer.echo(f"{split}: {', '.join(f'{k} {v:.4f}' for k, v in figures.items())}")
        typer.echo(f"Next: gbnet export {out / trainer.BEST} --out BUNDLE")


def export(
    checkpoint: Annotated[Path, typer.Argument(help="Ours (.safetensors), or the GBNet authors'.")],
    out: Annotated[Path, typer.Option(help="The bundle's folder.")],
    overwrite: Overwrite = False,
) -> None:
    """Turn a checkpoint into a model bundle, and check it against PyTorch."""
    with needs(_TRAIN_EXTRA):
        from gbnet_training import export as exporter

    difference = exporter.export(checkpoint, out, overwrite=overwrite)
    typer.echo(f"Wrote {out}; its outputs are within {difference:.1e} of PyTorch's.")
