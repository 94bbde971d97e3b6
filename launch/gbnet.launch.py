"""Start the node, and if asked a bag and RViz."""

import re
from pathlib import Path

from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, ExecuteProcess, OpaqueFunction, Shutdown
from launch.utilities import perform_substitutions
from launch_ros.actions import Node
from launch_ros.substitutions import ExecutableInPackage

ARGUMENTS = {
    "topic": ("", "The sensor's topic, or several with commas. By default `points`, or a bag's."),
    "preset": ("", "lidar (the default), rgbd or tabletop."),
    "backend": ("", "auto (the default), tensorrt or onnxruntime."),
    "params_file": ("", "A YAML file of parameters. `preset` and `backend` win over it."),
    "namespace": ("", "The node's namespace."),
    "bag": ("", "A bag or folder of clouds, replayed with sim time once the node is ready."),
    "rviz": ("false", "Open RViz in the sensor's frame."),
    "loop": ("", "Replay the bag without end; by default, whenever RViz is open."),
}


def _start(context: LaunchContext) -> list[Action]:
    given = {name: context.launch_configurations[name] for name in ARGUMENTS}
    namespace = given["namespace"].strip("/")
    named = re.findall(r"[^\s,'\"\[\]]+", given["topic"])
    prefix = f"/{namespace}/" if namespace else "/"
    topics = [name if name.startswith("/") else prefix + name for name in named or ["points"]]
    rviz = _is_true(given["rviz"])
    sim_time = {"use_sim_time": True} if given["bag"] else {}
    overrides = {name: given[name] for name in ("preset", "backend") if given[name]} | sim_time
    if named or given["bag"]:
        overrides |= {"topics": ",".join(topics)}
    if given["params_file"]:
        overrides = {"params_file": str(Path(given["params_file"]).expanduser())} | overrides
    common = {"package": "gbnet_ros", "namespace": namespace, "output": "screen"}
    actions = [
        Node(
            executable="gbnet_node",
            parameters=[overrides],
            on_exit=Shutdown(),
            **common,
        )
    ]
    if given["bag"]:
        program = perform_substitutions(context, [ExecutableInPackage("gbnet", "gbnet_ros")])
        command = [program, "play", str(Path(given["bag"]).expanduser()), "--clock"]
        command += ["--to", ",".join(topics), *(["--topic", ",".join(named)] if named else [])]
        command += ["--loop"] if (_is_true(given["loop"]) if given["loop"] else rviz) else []
        actions.append(
            ExecuteProcess(
                cmd=command, name="gbnet_play", output="screen", on_exit=_stop_on_failure
            )
        )
    if rviz:
        actions.append(
            Node(executable="gbnet", arguments=["rviz"], parameters=[sim_time], **common)
        )
    return actions


def _is_true(word: str) -> bool:
    return word.lower() in ("true", "1", "yes", "on")


def _stop_on_failure(event: object, _: LaunchContext) -> Action | None:
    return Shutdown() if getattr(event, "returncode", 0) else None


def generate_launch_description() -> LaunchDescription:
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in ARGUMENTS.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=_start)])
