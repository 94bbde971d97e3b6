"""The typed configuration as ROS parameters."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from pydantic.fields import FieldInfo
from rcl_interfaces.msg import (
    FloatingPointRange,
    IntegerRange,
    ParameterDescriptor,
    SetParametersResult,
)
from rclpy.node import Node
from rclpy.parameter import Parameter

from gbnet_ros.config import NODE_KEYS, Config, load_config
from gbnet_ros.errors import ConfigError
from gbnet_ros.io.sensor_messages import split_topics
from gbnet_ros.ros.intake import check_topic_name
from gbnet_ros.utils.settings import bounds, fields, flatten, read_settings, validate


class Parameters:
    """Declares every setting, and hands each valid change to `apply`, which may refuse it."""

    def __init__(self, node: Node, apply: Callable[[Config], None]) -> None:
        self._apply = apply
        # Overrides have no public reader, and a misspelt one must not pass in silence.
        given = _settings(list(node._parameter_overrides.values()))
        params_file = str(given.pop("params_file", ""))
        given = (
            read_settings(Path(params_file), node.get_fully_qualified_name()) if params_file else {}
        ) | given
        preset, self.autostart = str(given.get("preset", "lidar")), given.get("autostart", True)
        if not isinstance(self.autostart, bool):
            raise ConfigError(
                f"bad setting 'autostart': write true or false, not {self.autostart!r}"
            )
        self.topics = _topics(given.get("topics"))
        self.config = load_config(preset, overrides=given)

        for name, value, description in (
            ("preset", preset, "The settings that the other parameters start from."),
            ("params_file", params_file, "A YAML file of settings, plain or in ROS's form."),
            ("topics", self.topics, "The sensors' topics. Results are in the first one's frame."),
            ("autostart", self.autostart, "Configure and activate with no lifecycle manager."),
        ):
            node.declare_parameter(
                name, value, ParameterDescriptor(description=description, read_only=True), True
            )
        if given.get("use_sim_time") is True:
            node.set_parameters([Parameter("use_sim_time", value=True)])
        values = flatten(self.config.model_dump(mode="json"))
        for key, field in fields(Config):
            node.declare_parameter(key, values[key], _descriptor(field), True)
            if values[key] == []:  # rclpy takes an empty list for bytes.
                node.set_parameters([Parameter(key, Parameter.Type.STRING_ARRAY, [])])
        node.add_on_set_parameters_callback(self._on_set)

    def _on_set(self, parameters: list[Parameter]) -> SetParametersResult:
        try:
            changes = _settings([p for p in parameters if not p.name.startswith(NODE_KEYS)])
            config = validate(Config, flatten(self.config.model_dump()) | changes)
            self._apply(config)
        except ConfigError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self.config = config
        return SetParametersResult(successful=True)


def _topics(given: object) -> list[str]:
    listed = given if isinstance(given, list) else [given or ""]
    if not all(isinstance(name, str) for name in listed):
        raise ConfigError(f"bad setting 'topics': write a list of topic names, not {given!r}")
    names = split_topics(map(str, listed)) or ["points"]
    for name in names:
        check_topic_name(name)
    return names


def _settings(parameters: Sequence[Parameter]) -> dict[str, Any]:
    def plain(parameter: Parameter) -> Any:
        listed = parameter.type_.name.endswith("ARRAY")
        return list(parameter.value) if listed else parameter.value

    return {p.name: plain(p) for p in parameters}


def _descriptor(field: FieldInfo) -> ParameterDescriptor:
    # Dynamic typing lets `50` stand for 50.0; the configuration checks the types.
    descriptor = ParameterDescriptor(description=field.description or "", dynamic_typing=True)
    if (limits := bounds(field)) and field.annotation is int:
        descriptor.integer_range = [
            IntegerRange(from_value=int(limits[0]), to_value=int(limits[1]))
        ]
    elif limits:
        descriptor.floating_point_range = [
            FloatingPointRange(from_value=float(limits[0]), to_value=float(limits[1]))
        ]
    return descriptor
