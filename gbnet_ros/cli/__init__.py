"""The `gbnet` command. Each subcommand loads its libraries when it runs, so `--help` is quick."""

import logging
import signal
import sys

import typer

from gbnet_ros.cli import bench, extract, live, models, run, scoring
from gbnet_ros.errors import GbnetError
from gbnet_ros.utils.memory import keep_freed_memory

__all__ = ["main"]

app = typer.Typer(
    help="Named 3D boxes from point clouds.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_TAKES_ROS_ARGUMENTS = {"allow_extra_args": True, "ignore_unknown_options": True}
app.command()(run.run)
app.command()(scoring.convert)
app.command("eval")(scoring.evaluate)
app.command()(extract.extract)
app.command()(live.play)
app.command(context_settings=_TAKES_ROS_ARGUMENTS)(live.rviz)
app.command()(models.train)
app.command()(models.export)
app.command()(models.engine)
app.command()(bench.bench)


def main() -> None:
    keep_freed_memory()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that outputs are closed
    handler = logging.StreamHandler()
    logging.getLogger("gbnet_ros").addHandler(handler)
    try:
        app(prog_name="gbnet")
    except GbnetError as error:
        sys.exit(f"gbnet: {' '.join(str(error).splitlines())}")
    except OSError as error:
        sys.exit(f"gbnet: {error}: check the path, its permissions and the free space")
