"""The one typed configuration behind presets, `--set`, ROS parameters and the docs' table."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator, model_validator

from gbnet_ros.errors import ConfigError
from gbnet_ros.utils.resources import share
from gbnet_ros.utils.settings import Section, read_settings, validate

Extent = tuple[float, float, float, float, float, float]
_MAX_GRID_WIDTH = 4000  # cells: 16 MB a message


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
        0.04, ge=0.001, le=1, description="Points up to this height above the surface are ground."
    )
    max_thickness_m: float = Field(
        0.18,
        ge=0.001,
        le=1,
        description="On a street's rough ground, that height grows with the roughness up to this.",
    )
    max_slope: float = Field(0.25, ge=0, le=1, description="Steepest ground, as rise over run.")
    max_step_m: float = Field(0.15, ge=0, le=1, description="Highest step in the ground: a kerb.")
    drop_m: float = Field(
        0.2,
        ge=0.02,
        le=10,
        description="Ground beyond a step down that is deeper than this is marked as a drop.",
    )


class NoiseConfig(Section):
    precipitation: bool = Field(
        True, description="Label a LiDAR's returns from falling snow, rain and dust as `noise`."
    )
    misses: bool = Field(
        True, description="Label as `noise` the rays that hit nothing, but were given a range."
    )


class ClusterConfig(Section):
    cell_m: float = Field(
        0.18,
        ge=0.05,
        le=2,
        description="Gap that separates objects near the sensor; it widens with range.",
    )
    min_points: int = Field(
        5,
        ge=1,
        le=10_000,
        description="A smaller cluster gets no box; its returns are still obstacles.",
    )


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
        description="A TF frame with z up, such as odom, for `velocity` to be relative to; empty "
        "means the sensor.",
    )
    deskew: bool = Field(
        True,
        description="Undo the sensor's motion within a sweep, where points have times and TF has "
        "poses. Turn it off for clouds that are deskewed already.",
    )
    publish_fixed: bool = Field(
        False, description="Publish every topic in `frames.fixed`, and not in the cloud's frame."
    )

    @model_validator(mode="after")
    def _has_a_frame(self) -> "FrameConfig":
        if self.publish_fixed and not self.fixed:
            raise ValueError("publish_fixed needs a frame: set frames.fixed, such as odom")
        return self


class GridConfig(Section):
    resolution_m: float = Field(0.1, ge=0.002, le=2, description="The side of a cell of `~/grid`.")
    size_m: float = Field(
        40.0, ge=0.5, le=600, description="The side of the grid, with the sensor in its middle."
    )
    max_gap_m: float = Field(
        3.5,
        ge=0,
        le=20,
        description="The ground between two neighbouring rings is free if they are this close.",
    )
    max_step_m: float = Field(
        0.08, ge=0.02, le=1, description="A higher step in the ground, such as a kerb, is occupied."
    )
    robot_height_m: float = Field(
        0.0,
        ge=0,
        le=300,
        description="Higher returns are left out of the grid and `~/obstacle_points`; 0 is 1.9 m, "
        "or 0.15 m over a higher sensor.",
    )

    @property
    def width(self) -> int:
        """The number of cells along a side."""
        return 2 * max(round(self.size_m / self.resolution_m / 2), 1)

    @model_validator(mode="after")
    def _is_not_huge(self) -> "GridConfig":
        if self.width > _MAX_GRID_WIDTH:
            raise ValueError(f"size_m may be at most {_MAX_GRID_WIDTH:,} times resolution_m")
        return self


class Config(Section):
    scene: Literal["street", "room", "tabletop"] = Field(
        "street",
        description="How the ground is found and objects are cut: `street`, `room` or `tabletop`.",
    )
    detector: str = Field(
        "clusters",
        description="`clusters`, named by `model`; or in a room `votes`, from `vote_model`.",
    )
    model: str = Field(
        "lidar",
        description="Classifier bundle: a shipped name, or a folder; empty calls all `unknown`.",
    )
    vote_model: str = Field("rooms_votes", description="The vote detector's bundle.")
    scene_model: str = Field(
        "",
        description="A bundle that labels each point; `auto` is the one inside `model`, if any; "
        "empty gives points their object's class.",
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
    noise: NoiseConfig = NoiseConfig()
    clusters: ClusterConfig = ClusterConfig()
    objects: ObjectConfig = ObjectConfig()
    tracking: TrackingConfig = TrackingConfig()
    frames: FrameConfig = FrameConfig()
    grid: GridConfig = GridConfig()


#: What a parameter file may say to the node or to ROS itself.
NODE_KEYS = (
    "topics",
    "autostart",
    "use_sim_time",
    "start_type_description_service",
    "qos_overrides.",
)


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
