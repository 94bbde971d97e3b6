"""Semantic segmentation: a class for every point, from a network that sees the whole scene."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from gbnet_ros.config import Config
from gbnet_ros.errors import ModelError
from gbnet_ros.inference.backend import open_backend, open_stage
from gbnet_ros.inference.bundle import Bundle, Task
from gbnet_ros.inference.segment_input import segment_input
from gbnet_ros.inference.segments import cut_segments
from gbnet_ros.preprocess.frame import PreprocessedFrame
from gbnet_ros.preprocess.preprocessor import ENVIRONMENTS
from gbnet_ros.utils.arrays import Floats, Ints, Mask, kernel
from gbnet_ros.utils.timing import StageTimer

#: The classes that bound a room, and belong to no object.
SHELL = ("floor", "wall", "ceiling")
_AUTO = "auto"
_FLOOR, _CLUTTER = "floor", "clutter"
_MAX_FLOOR_M = 0.1  # above a rug, or a floor that the camera bends


@dataclass(frozen=True)
class SemanticLabels:
    names: tuple[str, ...]
    classes: Ints  # [M], for each of the frame's points, into `names`; -1 where there is none
    #: From a segment network: each point's segment or -1, and the segments' probabilities.
    segments: Ints | None = None
    class_probs: Floats | None = None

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


def labeller_bundle(config: Config) -> Bundle | None:
    """Open the bundle that `scene_model` asks for. `auto` is the one inside `model`, if any."""
    name = config.scene_model
    if name == _AUTO:
        inside = config.model and config.scene == "street" and Bundle.load(config.model).labeller()
        name = str(inside or "")
    if not name:
        return None
    bundle = Bundle.serving(name, "scene", "scene_model")
    if bundle.manifest.normalisation == "segments" and config.scene == "street":
        return bundle
    return whole_scene_bundle(
        config.model_copy(update={"scene_model": name}), "scene", "scene_model"
    )


class SemanticLabeller:
    """Serves `scene_model`. With none, no point has a class."""

    def __init__(self, config: Config) -> None:
        self.names: tuple[str, ...] = ()
        if bundle := labeller_bundle(config):
            self._contract, self.names = bundle.manifest, bundle.manifest.classes
            is_inside = config.scene_model == _AUTO
            self._backend = (
                open_stage(bundle, config) if is_inside else open_backend(bundle, config)[0]
            )

    def label(self, frame: PreprocessedFrame, timer: StageTimer) -> SemanticLabels:
        if not self.names:
            return SemanticLabels((), np.full(len(frame.points), -1))
        if self._contract.normalisation == "segments":
            labels = self._label_segments(frame, timer)
        else:
            labels = SemanticLabels(self.names, self._label_samples(frame))
        timer.lap("scene")
        return labels

    def _label_segments(self, frame: PreprocessedFrame, timer: StageTimer) -> SemanticLabels:
        clusters, owners = frame.clusters(), np.full(len(frame.points), -1, np.int32)
        timer.lap("cluster")
        if frame.is_planar or not len(clusters):  # A 2D scan shows no shapes.
            return SemanticLabels(self.names, owners)
        segments = cut_segments(clusters, self._contract.voxel_m)
        tiled = segment_input(segments, frame.level.eye[2], self._contract.inputs)
        logits = self._backend.run(tiled.tensors)[0].reshape(-1, len(self.names))[tiled.slots]
        classes = owners.copy()
        _spread(owners, classes, clusters.rows, segments.owners, logits.argmax(1))
        return SemanticLabels(self.names, classes, owners, softmax(logits, axis=1))

    def _label_samples(self, frame: PreprocessedFrame) -> Ints:
        if not frame.scene_sampler:
            return np.full(len(frame.points), -1)
        scene = frame.scene_sampler.sample(self._contract.points)
        (logits,) = self._backend.run({"points": scene.points[None]})
        classes = np.append(logits[0].argmax(-1), -1)[frame.scene_sampler.nearest_slots(scene)]
        if _FLOOR in self.names and _CLUTTER in self.names:
            # A leg between the samples takes the floor's label, though it stands well above it.
            raised = (classes == self.names.index(_FLOOR)) & (frame.ground.heights > _MAX_FLOOR_M)
            classes[raised & ~frame.ground.mask] = self.names.index(_CLUTTER)
        return classes


@kernel
def _spread(owners: Ints, classes: Ints, rows: Ints, segments: Ints, best: Ints) -> None:
    """Give the points at the first `rows` their `segments`, and the `best` class of each."""
    for i in range(len(segments)):
        row = np.uint32(rows[i])
        owners[row], classes[row] = segments[i], best[np.uint32(segments[i])]
