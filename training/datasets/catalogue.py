"""The data sets that a recipe can name."""

from pathlib import Path

from gbnet_ros.errors import ConfigError, InputError

from ..recipe import Recipe
from .base import Dataset
from .examples import Examples
from .hdf5 import S3DIS, ModelNet40, ScanObjectNN, ShapeNetPart
from .objects import Sydney
from .road_users import RoadUsers
from .rooms import Rooms
from .segments import StreetSegments
from .street import Street
from .sunrgbd import SunRgbd

DATASETS: list[type[Dataset]] = [
    Examples,
    ModelNet40,
    RoadUsers,
    Rooms,
    S3DIS,
    ScanObjectNN,
    ShapeNetPart,
    Street,
    StreetSegments,
    SunRgbd,
    Sydney,
]


def open_dataset(data: Path, recipe: Recipe) -> Dataset:
    named = {kind.name: kind for kind in DATASETS}
    if recipe.data.name not in named:
        raise ConfigError(
            f"no data set '{recipe.data.name}': set data.name to one of {', '.join(named)}"
        )
    try:
        return named[recipe.data.name](data, recipe)
    except OSError as error:
        raise InputError(
            f"cannot read {error.filename}: {error.strerror}; download the set again"
        ) from error
