"""The one typed configuration behind presets, `--set`, ROS parameters and the docs' table."""

import difflib
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator
from pydantic.fields import FieldInfo

from gbnet_ros.errors import ConfigError
from gbnet_ros.resources import share


class Section(BaseModel):
    """Settings that are checked when made and never change."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, protected_namespaces=()
    )


Extent = tuple[float, float, float, float, float, float]


class CropConfig(Section):
    """Lengths are in the levelled frame: origin on the ground under the sensor, z up."""

    min_range_m: float = Field(0.3, ge=0, le=50, description="Nearer returns are ignored.")
    max_range_m: float = Field(100.0, ge=1, le=300, description="Farther returns are ignored.")

    box_m: Extent = Field(
        (-300.0, 300.0, -300.0, 300.0, -300.0, 300.0),
        description="Only points inside this box make objects: x, y and z, each from and to.",
    )
    body_m: Extent = Field(
        (0.0, 0.0, 0.0, 0.0, 0.0, 0.0),
        description="Points inside this box are the robot's own body: x, y and z, each from "
        "and to.",
    )
    find_body: bool = Field(
        True,
        description="Also leave out a level roof around the sensor, and parts that stay fixed to "
        "it while the robot moves.",
    )

    @model_validator(mode="after")
    def _is_not_empty(self) -> "CropConfig":
        for name, box in (("box_m", self.box_m), ("body_m", self.body_m)):
            if any(low > high for low, high in zip(box[::2], box[1::2], strict=True)):
                raise ValueError(f"{name} is x from, x to, y from, y to, z from, z to, each rising")
        if self.min_range_m >= self.max_range_m:
            raise ValueError("min_range_m must be below max_range_m")
        return self


class GroundConfig(Section):
    thickness_m: float = Field(
        0.18, ge=0.001, le=1, description="Points up to this height above the surface are ground."
    )
    max_slope: float = Field(0.15, ge=0, le=1, description="Steepest ground, as rise over run.")
    max_step_m: float = Field(0.12, ge=0, le=1, description="Highest step in the ground: a kerb.")


class ClusterConfig(Section):
    cell_m: float = Field(
        0.18,
        ge=0.05,
        le=2,
        description="Gap that separates objects near the sensor; it widens with range.",
    )
    min_points: int = Field(5, ge=1, le=10_000, description="Smaller clusters are noise.")


class ObjectConfig(Section):
    min_score: float = Field(
        0.3, ge=0, le=1, description="An object that scores less is published as `unknown`."
    )
    max_named: int = Field(
        500,
        ge=1,
        le=10_000,
        description="The network sees this many clusters a frame, nearest first; the rest are "
        "`unknown`.",
    )
    screen: bool = Field(
        True, description="Let the bundle's cheap first stage name small, plain scenery."
    )
    classes: tuple[str, ...] = Field(
        (), description="Publish only objects of these classes; none listed means all."
    )

    @field_validator("classes", mode="before")
    @classmethod
    def _accept_words(cls, value: object) -> object:
        """`car` and `car,truck` are lists too, and ROS reads `[]` as no value."""
        return value.replace(",", " ").split() if isinstance(value, str) else value or ()


class TrackingConfig(Section):
    enabled: bool = Field(True, description="Follow objects from cloud to cloud.")
    max_gap_s: float = Field(
        0.7, ge=0.01, le=10, description="A track outlives its object by this long, or two clouds."
    )


class FrameConfig(Section):
    level: str = Field(
        "",
        description="A TF frame whose z is up; empty tries base_footprint, base_link, odom and "
        "map.",
    )
    fixed: str = Field(
        "",
        description="A TF frame to track in, with z up, such as odom; empty tracks relative to "
        "the sensor.",
    )


class Config(Section):
    scene: Literal["street", "room", "tabletop"] = Field(
        "street",
        description="How the ground is found and objects are cut: `street`, `room` or `tabletop`.",
    )
    detector: Literal["clusters", "votes"] = Field(
        "clusters",
        description="`clusters`, named by `model`; or in a room `votes`, from `vote_model`.",
    )
    model: str = Field(
        "lidar",
        description="Classifier bundle: a shipped name, or a folder; empty calls all `unknown`.",
    )
    vote_model: str = Field("rooms_votes", description="The vote detector's bundle.")
    scene_model: str = Field(
        "", description="A bundle that labels each point; empty gives points their object's class."
    )
    part_model: str = Field(
        "", description="Part bundle, such as `parts_gbnet`; empty for no part labels."
    )
    backend: Literal["auto", "tensorrt", "onnxruntime"] = Field(
        "auto",
        description="`tensorrt`, `onnxruntime`, or `auto`, which takes TensorRT where it and a "
        "GPU are present.",
    )
    precision: Literal["auto", "float32", "fp16", "int8"] = Field(
        "auto",
        description="Which of the bundle's graphs runs: `float32`, `fp16`, `int8`, or `auto`, "
        "which is `fp16` in TensorRT.",
    )
    threads: int = Field(0, ge=0, le=256, description="CPU threads for the network; 0 is up to 4.")
    crop: CropConfig = CropConfig()
    ground: GroundConfig = GroundConfig()
    clusters: ClusterConfig = ClusterConfig()
    objects: ObjectConfig = ObjectConfig()
    tracking: TrackingConfig = TrackingConfig()
    frames: FrameConfig = FrameConfig()

    @model_validator(mode="after")
    def _votes_are_indoors(self) -> "Config":
        if self.detector == "votes" and self.scene != "room":
            raise ValueError("detector `votes` is for rooms: start from the preset `rgbd`")
        return self

    @property
    def voxel_m(self) -> float:
        """The width, at the sensor, of the voxels in which surfaces are found."""
        return {"street": 0.12, "room": 0.03, "tabletop": 0.0048}[self.scene]

    @property
    def scale(self) -> float:
        """How many times smaller than a street's the objects and their motions are."""
        return {"street": 1.0, "room": 2.0, "tabletop": 10.0}[self.scene]


#: What a parameter file may say to the node or to ROS itself.
NODE_KEYS = ("autostart", "use_sim_time", "start_type_description_service", "qos_overrides.")
_Settings = TypeVar("_Settings", bound=BaseModel)


def load_config(
    preset: str = "lidar", file: Path | None = None, overrides: Mapping[str, Any] | None = None
) -> Config:
    """Lay a YAML file, and then dotted keys such as `ground.max_slope`, over a preset."""
    presets = {path.stem: path for path in share("config").glob("*.yaml")}
    given = (read_settings(file) if file else {}) | dict(overrides or {})
    preset = str(given.pop("preset", preset))
    if preset not in presets:
        raise ConfigError(f"no preset '{preset}': choose from {', '.join(sorted(presets))}")
    ours = {key: value for key, value in given.items() if not key.startswith(NODE_KEYS)}
    return validate(Config, read_settings(presets[preset]) | ours)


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
