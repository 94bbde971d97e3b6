"""Model bundles: a folder with an ONNX graph, and a manifest that says how to feed it."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field, PositiveInt

from gbnet_ros.errors import ModelError
from gbnet_ros.inference.cluster_features import CUES
from gbnet_ros.inference.crops import BINS, cue_count
from gbnet_ros.inference.scene_input import CHANNELS
from gbnet_ros.inference.segment_input import FEATURES
from gbnet_ros.utils.arrays import Floats
from gbnet_ros.utils.resources import share
from gbnet_ros.utils.settings import Section

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
SCREEN, PROPOSER, CONFIRMER, LABELLER = "screen", "proposer", "confirmer", "labeller"
#: The share of float32's labels that a graph or an engine must keep to be served unasked.
MIN_AGREEMENT = 0.99
_MIN_LABELS = 100  # Fewer cannot show a loss of one in a hundred.
# How a tensor's entry `location`, which names any file to read, begins in an ONNX graph.
_EXTERNAL_DATA = b"\x0a\x08location\x12"
_AGAIN = "export or copy the bundle again"
Task = Literal["classify", "parts", "scene", "detect", "propose", "confirm"]
_KINDS = {
    "classify": "a classifier",
    "parts": "a part bundle",
    "scene": "a scene bundle",
    "detect": "a vote detector",
    "propose": "a proposer",
    "confirm": "a confirmer",
}
_CHANNELS = {"levelled": CHANNELS, "segments": FEATURES}
UpAxis = Literal["y", "z"]
ReducedPrecision = Literal["fp16", "int8"]


class Contract(Section):
    """What a network takes and gives. docs/models.md has the tensors of each task."""

    task: Task
    classes: tuple[str, ...] = Field(min_length=1)
    points: int = Field(ge=8, le=65_536)
    channels: int = Field(3, ge=3)
    up_axis: UpAxis = "z"
    normalisation: Literal["unit_sphere", "room_block", "levelled", "segments"] = "unit_sphere"
    #: For `levelled`: the width, at the sensor, of the voxels that give the points and normals.
    #: For `segments`: that of the cells which cut the clusters.
    voxel_m: float = Field(0.0, ge=0, le=2)
    #: For `classify`: clusters are magnified by this before their cues are taken.
    scale: float = Field(1.0, gt=0, le=1000)
    #: For `classify`: whether it also takes metric cues, and the classes whose whole box it gives.
    cues: bool = False
    boxed: tuple[str, ...] = ()
    #: The classes that were taught from examples, and the usual size to which their boxes grow.
    taught: dict[str, tuple[float, float, float]] = Field(default_factory=dict)
    #: For `parts`: each shape category, and which of `classes` are its parts.
    categories: dict[str, tuple[int, ...]] = Field(default_factory=dict)
    #: The graph's tensors in order, where they are not the task's usual ones.
    input_shapes: dict[str, tuple[PositiveInt, ...]] = Field(default_factory=dict)
    output_names: tuple[str, ...] = ()

    @property
    def sees_crops(self) -> bool:
        return self.task in BINS

    @property
    def inputs(self) -> dict[str, tuple[int, ...]]:
        """The graph's float32 inputs in order, and their shapes after the batch axis."""
        if self.input_shapes:
            return dict(self.input_shapes)
        shapes: dict[str, tuple[int, ...]] = {"points": (self.points, self.channels)}
        if self.cues:
            shapes["cues"] = (cue_count(self.task) if self.sees_crops else CUES,)
        if self.task == "parts":
            shapes["category"] = (len(self.categories),)
        return shapes

    @property
    def outputs(self) -> tuple[str, ...]:
        """The graph's float32 outputs in order. The first holds logits, classes last."""
        return self.output_names or (("logits", "boxes") if self.boxed else ("logits",))

    def upright(self, points: Floats) -> Floats:
        """Turn z-up points [..., 3] to the axes that the network was trained in."""
        return points if self.up_axis == "z" else np.ascontiguousarray(points[..., [1, 2, 0]])


class Agreement(Section):
    """How many of the float32 graph's labels a reduced graph kept, and on what samples."""

    share: float = Field(ge=0, le=1)
    labels: PositiveInt
    samples: Literal["held_back", "generated"]


class Manifest(Contract):
    format_version: int
    network: str
    sha256: str
    #: The hashes of the graphs in reduced precision, if any were exported.
    reduced: dict[ReducedPrecision, str] = Field(default_factory=dict)
    #: What was measured of those graphs when they were exported.
    agreement: dict[ReducedPrecision, Agreement] = Field(default_factory=dict)

    @property
    def auto_precision(self) -> Literal["float32", "fp16"]:
        """What `precision: auto` serves on a GPU: FP16 only if it is known to keep the labels."""
        measured = self.agreement.get("fp16")
        enough = measured and measured.share >= MIN_AGREEMENT and measured.labels >= _MIN_LABELS
        return "fp16" if enough and "fp16" in self.reduced else "float32"

    @property
    def hashes(self) -> dict[str, str]:
        return {"float32": self.sha256, **{str(key): value for key, value in self.reduced.items()}}


def graph_file(precision: str) -> str:
    return "model.onnx" if precision == "float32" else f"model.{precision}.onnx"


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest

    @classmethod
    def load(cls, name: str | Path) -> "Bundle":
        """Open any bundle by its folder, or a shipped one by name: `lidar` or `lidar/screen`."""
        folder = shipped().get(str(name), Path(name).expanduser())
        if not folder.exists() and str(folder.parent) in shipped():
            folder = shipped()[str(folder.parent)] / folder.name
        try:
            fields = json.loads((folder / MANIFEST).read_bytes())
            if fields["format_version"] > FORMAT_VERSION:
                raise ModelError(f"{folder} is in a newer bundle format: upgrade gbnet_ros")
            return cls(folder, Manifest.model_validate(fields))
        except OSError as error:
            raise ModelError(
                f"no model bundle '{name}' ({error.filename}: {error.strerror}): name a folder "
                f"that `gbnet export` wrote, or one of {', '.join(shipped())}"
            ) from error
        except (ValueError, KeyError, TypeError) as error:
            raise ModelError(f"{folder / MANIFEST} is damaged: {_AGAIN}") from error

    @classmethod
    def serving(cls, name: str, task: Task, key: str) -> "Bundle":
        """Open the bundle that the setting `key` names, if the pipeline can feed it for `task`."""
        bundle = cls.load(name)
        manifest = bundle.manifest
        if manifest.task != task:
            raise ModelError(f"'{name}' is a {manifest.task} bundle: set {key} to {_KINDS[task]}")
        if manifest.channels != _CHANNELS.get(manifest.normalisation, 3):
            raise ModelError(f"'{name}' needs more than x, y and z: train it on those alone")
        return bundle

    def file(self, name: str) -> Path:
        """Return a path in the bundle, unless it is a link that leads out of it."""
        path = self.folder / name
        # colcon's --symlink-install links every file, the manifest too, to the source tree.
        if not path.resolve().is_relative_to((self.folder / MANIFEST).resolve().parent):
            raise ModelError(f"{path} is a link that leaves its bundle: {_AGAIN}")
        return path

    def graph(self, precision: str = "float32") -> bytes:
        path = self.file(graph_file(precision))
        if precision not in self.manifest.hashes:
            raise ModelError(
                f"{self.folder} has no {precision} graph: export it with --precision {precision}"
            )
        try:
            graph = path.read_bytes()
        except OSError as error:
            raise ModelError(f"cannot read {path} ({error.strerror}): {_AGAIN}") from error
        if hashlib.sha256(graph).hexdigest() != self.manifest.hashes[precision]:
            raise ModelError(f"{path} does not match its manifest's hash: {_AGAIN}")
        if _EXTERNAL_DATA in graph:
            raise ModelError(f"{path} refers to weights outside its graph: {_AGAIN}")
        return graph

    def screen(self) -> "Bundle | None":
        """Return the cheap first stage in the folder `screen`, if there is one."""
        if not (self.folder / SCREEN).is_dir():
            return None
        self.file(f"{SCREEN}/{MANIFEST}")
        screen = Bundle.load(self.folder.absolute() / SCREEN)
        shared = set(Contract.model_fields)
        untaught = tuple(name for name in self.manifest.classes if name not in self.manifest.taught)
        expected = self.manifest.model_dump(include=shared)
        if screen.manifest.model_dump(include=shared) not in (
            expected,
            expected | {"classes": untaught, "taught": {}},
        ):
            raise ModelError(
                f"{screen.folder} has other classes or inputs than its bundle: retrain or remove it"
            )
        return screen

    def stages(self) -> "list[Bundle]":
        """Return this bundle, and every bundle in a folder of it."""
        inside = sorted(path.parent.name for path in self.folder.glob(f"*/{MANIFEST}"))
        return [self, *(Bundle.load(self.file(name).absolute()) for name in inside)]

    def road_user_stages(self) -> "tuple[Bundle, Bundle] | None":
        """Return the bundles in the folders `proposer` and `confirmer`, if there are such."""
        if not any((self.folder / name).is_dir() for name in (PROPOSER, CONFIRMER)):
            return None
        return self._stage(PROPOSER, "propose"), self._stage(CONFIRMER, "confirm")

    def _stage(self, name: str, task: Task) -> "Bundle":
        if not self.file(f"{name}/{MANIFEST}").is_file():
            raise ModelError(f"{self.folder} has no {name}: export one to {self.folder / name}")
        stage = Bundle.load(self.folder.absolute() / name)
        if stage.manifest.task != task:
            raise ModelError(f"{stage.folder} is not {_KINDS[task]}: export one there")
        if lacking := set(stage.manifest.boxed) - set(self.manifest.boxed):
            raise ModelError(
                f"{stage.folder} finds {', '.join(sorted(lacking))}, which its bundle lacks: "
                "retrain or remove it"
            )
        return stage

    def labeller(self) -> Path | None:
        """Return the folder of the point labeller that travels with this bundle, if it has one."""
        if not (self.folder / LABELLER).is_dir():
            return None
        self.file(f"{LABELLER}/{MANIFEST}")
        return self.folder.absolute() / LABELLER


def shipped() -> dict[str, Path]:
    """Return the folders by name. `street_scene` lets any `model` have the labeller of `lidar`."""
    named = {
        path.parent.name: path.parent for path in sorted(share("models").glob(f"*/{MANIFEST}"))
    }
    return named | {"street_scene": share("models") / "lidar" / LABELLER}
