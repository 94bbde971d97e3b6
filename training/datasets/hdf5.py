"""The four benchmark sets of the papers, in the HDF5 layouts that their users download."""

from collections.abc import Iterable
from pathlib import Path

import h5py
import numpy as np

from gbnet_ros.errors import InputError
from gbnet_ros.inference.bundle import Contract

from .. import objectives
from ..recipe import Data
from ..samples import Samples, hold_back, join, take
from .base import locate
from .shapes import Shapes, Splits

_POINTNET = "github.com/charlesq34/pointnet"
MODELNET40 = (
    "airplane bathtub bed bench bookshelf bottle bowl car chair cone cup curtain desk door dresser "
    "flower_pot glass_box guitar keyboard lamp laptop mantel monitor night_stand person piano "
    "plant "
    "radio range_hood sink sofa stairs stool table tent toilet tv_stand vase wardrobe xbox"
).split()
SCANOBJECTNN = (
    "bag bin box cabinet chair desk display door shelf table bed pillow sink sofa toilet".split()
)
_S3DIS = (
    "ceiling floor wall beam column window door table chair sofa bookcase board clutter".split()
)
_PARTS = {
    "airplane": "body wing tail engine",
    "bag": "handle body",
    "cap": "crown peak",
    "car": "roof hood wheel body",
    "chair": "back seat leg arm",
    "earphone": "earphone headband cord",
    "guitar": "head neck body",
    "knife": "blade handle",
    "lamp": "base shade canopy tube",
    "laptop": "keyboard screen",
    "motorbike": "tank seat wheel handle light frame",
    "mug": "handle body",
    "pistol": "barrel handle trigger",
    "rocket": "body fin nose",
    "skateboard": "wheel deck truck",
    "table": "top leg support",
}


class ModelNet40(Shapes):
    name = "modelnet40"
    credit = "ModelNet40 (Wu et al. 2015); for academic use."
    objective = objectives.CLASSIFICATION

    def read(self) -> tuple[Contract, Splits]:
        root = locate(self.data, "modelnet40_ply_hdf5_2048", "train_files.txt", _POINTNET)
        train, test = (_read(_listed(root / f"{split}_files.txt")) for split in ("train", "test"))
        return _classification(MODELNET40, self.spec, train, test)


class ScanObjectNN(Shapes):
    """The hardest variant, PB_T50_RS."""

    name = "scanobjectnn"
    credit = "ScanObjectNN (Uy et al. 2019); for research use."
    objective = objectives.CLASSIFICATION

    def read(self) -> tuple[Contract, Splits]:
        file = "main_split/{}_objectdataset_augmentedrot_scale75.h5"
        source = "hkust-vgd.github.io/scanobjectnn"
        root = locate(self.data, "h5_files", file.format("training"), source)
        train, test = (_read([root / file.format(split)]) for split in ("training", "test"))
        return _classification(SCANOBJECTNN, self.spec, train, test)


class ShapeNetPart(Shapes):
    name = "shapenet_part"
    credit = "ShapeNet Part (Yi et al. 2016); for non-commercial use only."
    objective = objectives.PART_SEGMENTATION

    def read(self) -> tuple[Contract, Splits]:
        folder = "shapenet_part_seg_hdf5_data"
        root = locate(self.data, folder, "train_hdf5_file_list.txt", _POINTNET)
        parts = [f"{shape}/{part}" for shape, names in _PARTS.items() for part in names.split()]
        categories = {
            c: tuple(i for i, p in enumerate(parts) if p.startswith(f"{c}/")) for c in _PARTS
        }
        train = self._split(root, "train")
        if (root / "val_hdf5_file_list.txt").is_file():
            validation = self._split(root, "val")
        else:
            shapes = np.arange(len(train["points"]))
            train, validation = hold_back(train, shapes, self.spec.validation_share)
        contract = Contract(
            task="parts", classes=tuple(parts), points=self.spec.points, categories=categories
        )
        return contract, (train, validation, self._split(root, "test"))

    @staticmethod
    def _split(root: Path, split: str) -> Samples:
        shapes = _read(_listed(root / f"{split}_hdf5_file_list.txt"), pid="pid")
        category = np.eye(len(_PARTS), dtype=np.float32)[shapes["labels"].ravel()]
        return {"points": _z_up(shapes["points"]), "labels": shapes["pid"], "category": category}


class S3DIS(Shapes):
    """Blocks of 1 m, of position, colour, and position in the room. Area 5 tests."""

    name = "s3dis"
    credit = "S3DIS (Armeni et al. 2016); for research use."
    objective = objectives.SEMANTIC_SEGMENTATION

    def read(self) -> tuple[Contract, Splits]:
        root = locate(self.data, "indoor3d_sem_seg_hdf5_data", "room_filelist.txt", _POINTNET)
        blocks = _read(_listed(root / "all_files.txt"))
        rooms = np.array((root / "room_filelist.txt").read_text().split())
        tested = np.char.startswith(rooms, "Area_5")
        kept = hold_back(take(blocks, ~tested), rooms[~tested], self.spec.validation_share)
        contract = Contract(
            task="scene",
            classes=tuple(_S3DIS),
            points=self.spec.points,
            channels=9,
            normalisation="room_block",
        )
        return contract, (*kept, take(blocks, tested))


def _classification(
    names: list[str], spec: Data, train: Samples, test: Samples
) -> tuple[Contract, Splits]:
    train, test = (
        {"points": _z_up(s["points"]), "labels": s["labels"].ravel()} for s in (train, test)
    )
    splits = (*hold_back(train, np.arange(len(train["points"])), spec.validation_share), test)
    return Contract(task="classify", classes=tuple(names), points=spec.points), splits


def _z_up(y_up: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(y_up[..., [2, 0, 1]])


def _listed(listing: Path) -> list[Path]:
    """The lists name files by paths on their makers' machines, so only the last part counts."""
    return [listing.parent / Path(line).name for line in listing.read_text().split()]


def _read(paths: Iterable[Path], **more: str) -> Samples:
    def one(path: Path) -> Samples:
        try:
            with h5py.File(path) as file:
                integers = {
                    ours: file[key][:].astype(np.int16)
                    for ours, key in ({"labels": "label"} | more).items()
                }
                return {"points": file["data"][:].astype(np.float32), **integers}
        except (OSError, KeyError) as error:
            raise InputError(
                f"{path} is missing, cut short or in another layout: download it again"
            ) from error

    return join(map(one, paths))
