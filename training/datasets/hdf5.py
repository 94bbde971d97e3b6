"""The four benchmark sets of the papers, in the HDF5 layouts that their users download."""

from collections.abc import Iterable
from pathlib import Path

import h5py
import numpy as np

from gbnet_ros.errors import InputError
from gbnet_ros.inference.bundle import Contract

from ..recipe import Data
from .base import Samples, join, locate, take
from .shapes import Shapes, hold_back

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


def modelnet40(data: Path, spec: Data) -> Shapes:
    root = locate(
        data, "modelnet40_ply_hdf5_2048", "train_files.txt", "github.com/charlesq34/pointnet"
    )
    train, test = (_read(_listed(root / f"{split}_files.txt")) for split in ("train", "test"))
    return _classes(MODELNET40, "ModelNet40 (Wu et al. 2015); for academic use.", spec, train, test)


def scanobjectnn(data: Path, spec: Data) -> Shapes:
    """The hardest variant, PB_T50_RS."""
    name = "main_split/{}_objectdataset_augmentedrot_scale75.h5"
    root = locate(data, "h5_files", name.format("training"), "hkust-vgd.github.io/scanobjectnn")
    train, test = (_read([root / name.format(split)]) for split in ("training", "test"))
    return _classes(
        SCANOBJECTNN, "ScanObjectNN (Uy et al. 2019); for research use.", spec, train, test
    )


def shapenet_part(data: Path, spec: Data) -> Shapes:
    root = locate(
        data,
        "shapenet_part_seg_hdf5_data",
        "train_hdf5_file_list.txt",
        "github.com/charlesq34/pointnet",
    )
    parts = [f"{category}/{part}" for category, names in _PARTS.items() for part in names.split()]
    categories = {c: tuple(i for i, p in enumerate(parts) if p.startswith(f"{c}/")) for c in _PARTS}

    def read(split: str) -> Samples:
        shapes = _read(_listed(root / f"{split}_hdf5_file_list.txt"), pid="pid")
        category = np.eye(len(_PARTS), dtype=np.float32)[shapes["labels"].ravel()]
        return {"points": _z_up(shapes["points"]), "labels": shapes["pid"], "category": category}

    train = read("train")
    if (root / "val_hdf5_file_list.txt").is_file():
        validation = read("val")
    else:
        train, validation = hold_back(train, np.arange(len(train["points"])), spec.validation_share)
    contract = Contract(
        task="parts", classes=tuple(parts), points=spec.points, categories=categories
    )
    credit = "ShapeNet Part (Yi et al. 2016); for non-commercial use only."
    return Shapes(contract, credit, spec, (train, validation, read("test")))


def s3dis(data: Path, spec: Data) -> Shapes:
    """Blocks of 1 m, of position, colour, and position in the room. Area 5 tests."""
    root = locate(
        data, "indoor3d_sem_seg_hdf5_data", "room_filelist.txt", "github.com/charlesq34/pointnet"
    )
    blocks = _read(_listed(root / "all_files.txt"))
    rooms = np.array((root / "room_filelist.txt").read_text().split())
    tested = np.char.startswith(rooms, "Area_5")
    splits = (
        *hold_back(take(blocks, ~tested), rooms[~tested], spec.validation_share),
        take(blocks, tested),
    )
    contract = Contract(
        task="scene",
        classes=tuple(_S3DIS),
        points=spec.points,
        channels=9,
        normalisation="room_block",
    )
    return Shapes(contract, "S3DIS (Armeni et al. 2016); for research use.", spec, splits)


def _classes(names: list[str], credit: str, spec: Data, train: Samples, test: Samples) -> Shapes:
    train, test = (
        {"points": _z_up(s["points"]), "labels": s["labels"].ravel()} for s in (train, test)
    )
    splits = (*hold_back(train, np.arange(len(train["points"])), spec.validation_share), test)
    return Shapes(
        Contract(task="classify", classes=tuple(names), points=spec.points), credit, spec, splits
    )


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
