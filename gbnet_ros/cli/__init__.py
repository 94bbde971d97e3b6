"""The `gbnet` command. Each subcommand loads its libraries when it runs, so `--help` is quick."""

import logging
import sys

import typer

from gbnet_ros.cli import live, models, run
from gbnet_ros.errors import GbnetError

app = typer.Typer(
    help="Named 3D boxes from point clouds.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_TAKES_ROS_ARGUMENTS = {"allow_extra_args": True, "ignore_unknown_options": True}
app.command()(run.run)
app.command()(live.play)
app.command(context_settings=_TAKES_ROS_ARGUMENTS)(live.rviz)
app.command()(models.train)
app.command()(models.export)


def main() -> None:
    handler = logging.StreamHandler()
    logging.getLogger("gbnet_ros").addHandler(handler)
    try:
        app(prog_name="gbnet")
    except GbnetError as error:
        sys.exit(f"gbnet: {' '.join(str(error).splitlines())}")
