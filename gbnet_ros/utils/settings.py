"""Typed settings under dotted keys, from YAML files and command lines."""

import difflib
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.fields import FieldInfo

from gbnet_ros.errors import ConfigError

_Settings = TypeVar("_Settings", bound=BaseModel)


class Section(BaseModel):
    """Settings that are checked when made and never change."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, protected_namespaces=()
    )


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which PyYAML would keep the last and drop the rest in silence."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.YAMLError(
                    f"it has '{key.value}' twice (line {key.start_mark.line + 1}); join the two"
                )
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_settings(path: Path, node: str | None = None) -> dict[str, Any]:
    """Read a YAML file as dotted keys.

    Of a ROS parameter file, take the sections for `node`, a full name; with none, for any `gbnet`.
    """
    try:
        tree = yaml.load(path.read_bytes(), _Loader) or {}
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}; check the path") from error
    except yaml.YAMLError as error:
        raise ConfigError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(tree, dict):
        raise ConfigError(f"{path} holds no settings: write them as 'key: value' lines")
    sections: dict[str, dict[str, Any]] = {}
    for key, value in flatten(tree).items():
        heading, _, name = key.rpartition(".ros__parameters.")
        if value is not None:  # A heading whose lines are all commented out has no value.
            sections.setdefault(heading.replace(".", "/").strip("/"), {})[name] = value
    name = (node or "gbnet").strip("/")
    general = [
        h for h in sections if h in ("", "*", "**") or ("*" in h and fnmatchcase(f"/{name}", h))
    ]
    exact = [
        h
        for h in sections
        if h not in general
        and (f"/{name}".endswith(f"/{h}") or (not node and h.endswith("/gbnet")))
    ]
    if len(exact) > 1 and not node:
        raise ConfigError(f"{path} has settings for several nodes ({', '.join(exact)}): keep one")
    if sections and not general + exact:
        raise ConfigError(f"{path} has no settings for /{name}: head them with '/**:'")
    return {
        key: value
        for heading in general + sorted(exact, key=len)
        for key, value in sections[heading].items()
    }


def parse_assignments(assignments: list[str]) -> dict[str, Any]:
    """Read `KEY=VALUE` words, whose values are YAML."""
    settings = {}
    for assignment in assignments:
        try:
            key, value = assignment.split("=", 1)
            settings[key.strip()] = yaml.safe_load(value)
        except (ValueError, yaml.YAMLError) as error:
            raise ConfigError(f"cannot read '{assignment}': write it as KEY=VALUE") from error
    return settings


def flatten(tree: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in tree.items():
        name = f"{prefix}{key}"
        flat.update(flatten(value, f"{name}.") if isinstance(value, Mapping) else {name: value})
    return flat


def fields(schema: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Yield the dotted key and the definition of every setting."""
    for name, field in schema.model_fields.items():
        kind = field.annotation
        if not get_args(kind) and isinstance(kind, type) and issubclass(kind, BaseModel):
            yield from fields(kind, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", field


def bounds(field: FieldInfo) -> tuple[float, float] | None:
    """Return the least and the greatest value of a number."""
    limits = [
        getattr(rule, name)
        for name in ("ge", "le")
        for rule in field.metadata
        if hasattr(rule, name)
    ]
    return (limits[0], limits[1]) if len(limits) == 2 else None


def validate(schema: type[_Settings], settings: Mapping[str, Any]) -> _Settings:
    """Build `schema` from dotted keys, or say which key is wrong and why."""
    known = dict(fields(schema))
    tree: dict[str, Any] = {}
    for key, value in settings.items():
        if key not in known:
            nearest = difflib.get_close_matches(key, known, n=1, cutoff=0)[0]
            raise ConfigError(f"unknown setting '{key}': did you mean '{nearest}'?")
        if isinstance(value, bool) and known[key].annotation in (int, float):
            raise ConfigError(f"bad setting '{key}': write a number, not {value}")
        *sections, name = key.split(".")
        branch = tree
        for section in sections:
            branch = branch.setdefault(section, {})
        branch[name] = value
    try:
        return schema.model_validate(tree)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        given = "" if isinstance(first["input"], dict) else f", not {first['input']!r}"
        reason = first["msg"].removeprefix("Value error, ")
        raise ConfigError(f"bad setting{f' {key!r}' if key else ''}: {reason}{given}") from error
