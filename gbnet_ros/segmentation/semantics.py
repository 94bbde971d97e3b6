"""Semantic segmentation: a class for every point, from a network that sees the whole scene."""

from dataclasses import dataclass

import numpy as np

from gbnet_ros.config import Config
from gbnet_ros.errors import ModelError
from gbnet_ros.inference.backend import open_backend
from gbnet_ros.inference.bundle import Bundle, Task
from gbnet_ros.preprocess.frame import PreprocessedFrame
from gbnet_ros.preprocess.preprocessor import ENVIRONMENTS
from gbnet_ros.utils.arrays import Ints, Mask
from gbnet_ros.utils.timing import StageTimer

#: The classes that bound a room, and belong to no object.
SHELL = ("floor", "wall", "ceiling")
_FLOOR, _CLUTTER = "floor", "clutter"
_MAX_FLOOR_M = 0.1  # above a rug, or a floor that the camera bends


@dataclass(frozen=True)
class SemanticLabels:
    names: tuple[str, ...]
    classes: Ints  # [M], for each of the frame's points, into `names`; -1 where there is none

    @property
    def shell(self) -> Mask | bool:
        """Which points are a room's shell; False if no class is."""
        is_shell = np.append(np.isin(self.names, SHELL), False)
        return is_shell[self.classes] if is_shell.any() else False

    def indices_in(self, names: tuple[str, ...]) -> Ints:
        """Return the classes as indices into other `names`, or -1."""
        indices = [names.index(name) if name in names else -1 for name in self.names]
        return np.array([*indices, -1])[self.classes]


def whole_scene_bundle(config: Config, task: Task, key: str) -> Bundle:
    """Open the bundle that the setting `key` names, if it was trained on this preset's voxels."""
    name = getattr(config, key)
    bundle = Bundle.serving(name, task, key)
    if bundle.manifest.voxel_m != ENVIRONMENTS[config.scene].voxel_m:
        raise ModelError(f"'{name}' was not made for a {config.scene}: change {key}, or the preset")
    return bundle


class SemanticLabeller:
    """Serves `scene_model`. With none, no point has a class."""

    def __init__(self, config: Config) -> None:
        self.names: tuple[str, ...] = ()
        if config.scene_model:
            bundle = whole_scene_bundle(config, "scene", "scene_model")
            self._points, self.names = bundle.manifest.points, bundle.manifest.classes
            self._backend, _ = open_backend(bundle, config)

    def label(self, frame: PreprocessedFrame, timer: StageTimer) -> SemanticLabels:
        if not self.names:
            return SemanticLabels((), np.full(len(frame.points), -1))
        labels = SemanticLabels(self.names, self._classes(frame))
        timer.lap("scene")
        return labels

    def _classes(self, frame: PreprocessedFrame) -> Ints:
        if not frame.scene_sampler:
            return np.full(len(frame.points), -1)
        scene = frame.scene_sampler.sample(self._points)
        (logits,) = self._backend.run({"points": scene.points[None]})
        classes = np.append(logits[0].argmax(-1), -1)[frame.scene_sampler.nearest_slots(scene)]
        if _FLOOR in self.names and _CLUTTER in self.names:
            # A leg between the samples takes the floor's label, though it stands well above it.
            raised = (classes == self.names.index(_FLOOR)) & (frame.ground.heights > _MAX_FLOOR_M)
            classes[raised & ~frame.ground.mask] = self.names.index(_CLUTTER)
        return classes
