"""SUN RGB-D in VoteNet's prepared form. Votes come from the boxes, not from its vote files."""

from functools import cached_property
from pathlib import Path

import numpy as np

from gbnet_ros.config import load_config
from gbnet_ros.datasets import sunrgbd
from gbnet_ros.geometry.boxes import contains, move_boxes
from gbnet_ros.preprocess.preprocessor import preprocess

from .. import objectives
from ..recipe import Recipe
from ..samples import Samples, hold_back, join
from .base import Dataset, locate
from .scene_samples import augment_scenes, scene_contract, scene_sample

_FOLDER = "sunrgbd_pc_bbox_votes_50k_v1_{}"
_SOURCE = "github.com/facebookresearch/votenet"
_FRAMES_PER_GROUP = 25


class SunRgbd(Dataset):
    name = "sunrgbd"
    objective = objectives.VOTING
    credit = "SUN RGB-D (Song, Lichtenberg and Xiao 2015); for research use."

    def __init__(self, data: Path, recipe: Recipe) -> None:
        super().__init__(data, recipe)
        spec = recipe.data
        self._config, self._share = load_config("rgbd"), spec.validation_share
        self.contract = scene_contract("detect", sunrgbd.CLASSES, spec.points, self._config)
        self._paths = {
            split: sorted(locate(data, _FOLDER.format(split), "*_pc.npz", _SOURCE).glob("*_pc.npz"))
            for split in ("train", "val")
        }

    def training(self, seed: int, epoch: int) -> Samples:
        return augment_scenes(self._splits[0], np.random.default_rng([seed, epoch]))

    def validation(self) -> Samples:
        return self._splits[1]

    def test(self) -> Samples:
        return join(map(self._sample, self._paths["val"]))

    @cached_property
    def _splits(self) -> tuple[Samples, Samples]:
        """The files name no rooms, but one room's frames are numbered together."""
        paths = self._paths["train"]
        groups = np.arange(len(paths)) // min(_FRAMES_PER_GROUP, len(paths) // 2 + 1)
        return hold_back(join(map(self._sample, paths)), groups, self._share)

    def _sample(self, path: Path) -> Samples:
        xyz, truth = sunrgbd.read_cloud(path).xyz, sunrgbd.read_boxes(path)
        frame, upright = (
            preprocess(xyz, self._config, sunrgbd.OPTICAL.up),
            sunrgbd.OPTICAL.levelled(xyz),
        )
        level, owners = frame.level, np.full(len(xyz), len(truth))
        for number in np.argsort(-truth[:, 3:6].prod(1)):  # A chair wins over its table.
            owners[contains(truth[number, None], upright)[0]] = number
        boxes = move_boxes(
            truth, level.rotation @ sunrgbd.OPTICAL.rotation.T, (0, 0, level.height_m)
        )
        things = np.vstack([np.column_stack([boxes, truth[:, 7]]), np.full(8, -1)])
        return scene_sample(frame, self.contract, owners, things[:, 7], things)
