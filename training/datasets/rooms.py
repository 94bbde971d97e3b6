"""Samples for the indoor models, from simulated depth images of furnished rooms."""

from collections.abc import Iterator
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gbnet_ros.config import load_config
from gbnet_ros.datasets.sunrgbd import CLASSES as FURNITURE
from gbnet_ros.datasets.sunrgbd import OPTICAL
from gbnet_ros.errors import ConfigError
from gbnet_ros.geometry.boxes import move_boxes
from gbnet_ros.inference.bundle import Contract
from gbnet_ros.preprocess.frame import PreprocessedFrame
from gbnet_ros.preprocess.preprocessor import ENVIRONMENTS, preprocess
from gbnet_ros.result import UNKNOWN
from gbnet_ros.segmentation.semantics import SHELL
from gbnet_ros.utils.arrays import Mask

from .. import objectives
from ..recipe import Recipe
from ..samples import Samples, join
from .base import Dataset, locate
from .cluster_samples import cluster_samples
from .scene_samples import augment_scenes, scene_contract, scene_sample

if TYPE_CHECKING:
    from ..simulation.depth_camera import Shot

LABELS = (*FURNITURE, "floor", "wall", "ceiling", "clutter")
_CONFIG = load_config("rgbd")
_VALIDATION_SCANS = 320
# A view that the pipeline levels more than 11 degrees wrong would teach tilted furniture.
_MIN_UP_COSINE = 0.98


class Rooms(Dataset):
    """Training and validation rooms are furnished with different meshes."""

    name = "rooms"
    credit = (
        "This project's simulator, with meshes from ModelNet10 (Wu et al. 2015; academic use). "
        "For non-commercial use only."
    )

    def __init__(self, data: Path, recipe: Recipe) -> None:
        super().__init__(data, recipe)
        try:
            import_module("open3d")  # The other data sets open without it.
        except ImportError as error:
            raise ConfigError(
                f"simulating rooms needs Open3D ({error}): install the `rooms` extra, libusb "
                "and libGL"
            ) from error
        spec = recipe.data
        self._folder = locate(data, "ModelNet10", "bed/train/*.off", "modelnet.cs.princeton.edu")
        self._spec = spec
        self._epoch = cache(self._make_epoch)
        names = LABELS if spec.task == "scene" else FURNITURE
        self.contract = scene_contract(spec.task, names, spec.points, _CONFIG)
        self.objective = {
            "classify": objectives.CLASSES_AND_BOXES,
            "scene": objectives.SEMANTIC_SEGMENTATION,
            "detect": objectives.VOTING,
        }[spec.task]
        if spec.task == "classify":
            self.contract = Contract(
                task="classify",
                classes=(*names, UNKNOWN),
                boxed=names,
                cues=True,
                points=spec.points,
                scale=ENVIRONMENTS[_CONFIG.scene].scale,
            )

    def training(self, seed: int, epoch: int) -> Samples:
        samples = self._epoch(seed, epoch % self._spec.distinct_epochs)
        return (
            samples
            if self.contract.cues
            else augment_scenes(samples, np.random.default_rng([seed, epoch]))
        )

    def validation(self) -> Samples:
        return join(self._draw("validation", (0,), min(self._spec.scans, _VALIDATION_SCANS)))

    def _make_epoch(self, seed: int, epoch: int) -> Samples:
        return join(self._draw("training", (seed, epoch), self._spec.scans))

    def _draw(self, split: str, seed: tuple[int, ...], count: int) -> Iterator[Samples]:
        from ..simulation.depth_camera import MIN_SEEN, photograph
        from ..simulation.meshes import Meshes

        for shot in photograph(Meshes(self._folder, split), seed, count):
            frame = preprocess(shot.xyz, _CONFIG, OPTICAL.up)
            if frame.level.up @ shot.rotation[2] > _MIN_UP_COSINE:
                yield self._sample(shot, frame, shot.seen > MIN_SEEN)

    def _sample(self, shot: "Shot", frame: PreprocessedFrame, visible: Mask) -> Samples:
        labels, level = np.array([LABELS.index(name) for name in shot.names]), frame.level
        sought = np.where((labels < len(FURNITURE)) & visible, labels, -1)
        boxes = move_boxes(shot.boxes, level.rotation @ shot.rotation.T, (0, 0, level.height_m))
        if not self.contract.cues:
            truth = np.column_stack([boxes, sought])
            return scene_sample(frame, self.contract, shot.owners, labels, truth)
        allowed = np.eye(len(self.contract.classes), dtype=bool)[sought]
        shell = np.isin(shot.names, SHELL)[frame.gather(shot.owners)]
        return cluster_samples(frame, self.contract, shot.owners, allowed, boxes, shell)
