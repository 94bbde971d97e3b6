"""Model bundles: a folder with an ONNX graph, and a manifest that says how to feed it."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field, ValidationError

from gbnet_ros.arrays import Floats
from gbnet_ros.config import Section
from gbnet_ros.errors import ModelError
from gbnet_ros.geometry.views import CUES
from gbnet_ros.resources import share

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
GRAPH = "model.onnx"
Task = Literal["classify", "parts", "scene"]
UpAxis = Literal["y", "z"]


class Contract(Section):
    """What a network takes and gives. docs/models.md has the tensors of each task."""

    task: Task
    classes: tuple[str, ...] = Field(min_length=1)
    points: int = Field(ge=8, le=65_536)
    channels: int = Field(3, ge=3)
    up_axis: UpAxis = "z"
    normalisation: Literal["unit_sphere", "room_block"] = "unit_sphere"
    #: For `classify`: whether it also takes metric cues, and the classes whose whole box it gives.
    cues: bool = False
    boxed: tuple[str, ...] = ()
    #: For `parts`: each shape category, and which of `classes` are its parts.
    categories: dict[str, tuple[int, ...]] = Field(default_factory=dict)

    @property
    def inputs(self) -> dict[str, tuple[int, ...]]:
        """The graph's float32 inputs in order, and their shapes after the batch axis."""
        shapes: dict[str, tuple[int, ...]] = {"points": (self.points, self.channels)}
        if self.cues:
            shapes["cues"] = (CUES,)
        if self.task == "parts":
            shapes["category"] = (len(self.categories),)
        return shapes

    @property
    def outputs(self) -> tuple[str, ...]:
        return ("logits", "boxes") if self.boxed else ("logits",)

    def upright(self, points: Floats) -> Floats:
        """Turn z-up points [..., 3] to the axes that the network was trained in."""
        return points if self.up_axis == "z" else np.ascontiguousarray(points[..., [1, 2, 0]])


class Manifest(Contract):
    format_version: int
    network: str
    sha256: str


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest
    graph: bytes

    @classmethod
    def load(cls, name: str | Path) -> "Bundle":
        """Open a shipped bundle by its name, or any bundle by its folder."""
        shipped = {path.parent.name: path.parent for path in share("models").glob(f"*/{MANIFEST}")}
        folder = shipped.get(str(name), Path(name).expanduser())
        try:
            fields = json.loads((folder / MANIFEST).read_bytes())
            if fields["format_version"] > FORMAT_VERSION:
                raise ModelError(f"{folder} is in a newer bundle format: upgrade gbnet_ros")
            manifest = Manifest.model_validate(fields)
            graph = (folder / GRAPH).read_bytes()
        except OSError as error:
            raise ModelError(
                f"no model bundle '{name}' ({error.filename}: {error.strerror}): name a folder "
                f"that `gbnet export` wrote, or one of {', '.join(sorted(shipped))}"
            ) from error
        except (ValidationError, ValueError, KeyError, TypeError) as error:
            raise ModelError(
                f"{folder / MANIFEST} is damaged: export or copy the bundle again"
            ) from error
        if hashlib.sha256(graph).hexdigest() != manifest.sha256:
            raise ModelError(
                f"{folder / GRAPH} does not match its manifest's hash: export or copy the "
                "bundle again"
            )
        return cls(folder, manifest, graph)
