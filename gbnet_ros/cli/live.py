"""`gbnet play` and `gbnet rviz`: the commands that need ROS."""

from typing import Annotated

import typer

from gbnet_ros.cli.options import Inputs, Topic, needs
from gbnet_ros.errors import ConfigError

_SOURCE_ROS = "source your ROS 2 installation"


def play(
    inputs: Inputs,
    topic: Topic = None,
    to: Annotated[
        list[str] | None,
        typer.Option(
            help="Publish on this topic, or on one for each --topic; by default the bag's own, "
            "or /points."
        ),
    ] = None,
    rate: Annotated[float, typer.Option(min=0.01, max=1000, help="For cloud files, in Hz.")] = 10.0,
    speed: Annotated[
        float, typer.Option(min=0.001, max=1000, help="Times as fast as recorded.")
    ] = 1.0,
    offset: Annotated[float, typer.Option(min=0, help="Seconds to skip.")] = 0.0,
    loop: Annotated[bool, typer.Option("--loop", help="Start again at the end.")] = False,
    clock: Annotated[bool, typer.Option("--clock", help="Publish /clock, for sim time.")] = False,
    wait: Annotated[bool, typer.Option(help="Start when someone subscribes.")] = True,
) -> None:
    """Publish the clouds and transforms of a bag, or a folder of clouds."""
    from gbnet_ros.io.recordings import open_recordings, topics_of
    from gbnet_ros.io.sensor_messages import split_topics

    with needs(_SOURCE_ROS):
        from gbnet_ros.ros.player import Player
        from gbnet_ros.ros.process import ros_process

    recordings = open_recordings(inputs, topic, rate)
    own = list(topics_of(recordings[0]))
    targets = split_topics(to) or own
    if len(targets) not in (1, len(own)):
        raise ConfigError(
            f"--to names {len(targets)} topics for {', '.join(own)}: name one, or one for each"
        )
    with ros_process([]) as stop:
        player = Player(targets, stop, speed=speed, clock=clock)
        if wait:
            player.wait_for_subscriber()
        count = player.play(recordings, offset, loop=loop)
    typer.echo(f"Published {count} clouds.")


def rviz(context: typer.Context) -> None:
    """Open RViz on a running node's outputs, upright and in view. It takes --ros-args."""
    with needs(_SOURCE_ROS):
        from gbnet_ros.ros.viewer import open_rviz

    raise typer.Exit(open_rviz(context.args))
