"""The data set behind each `data.name`."""

from collections.abc import Callable
from pathlib import Path

from gbnet_ros.errors import InputError

from ..recipe import Data
from . import hdf5
from .base import Dataset
from .objects import Sydney
from .street import Street

_OPENERS: dict[str, Callable[[Path, Data], Dataset]] = {
    "street": Street,
    "modelnet40": hdf5.modelnet40,
    "scanobjectnn": hdf5.scanobjectnn,
    "shapenet_part": hdf5.shapenet_part,
    "s3dis": hdf5.s3dis,
    "sydney": Sydney,
}


def open_dataset(data: Path, spec: Data) -> Dataset:
    try:
        return _OPENERS[spec.name](data, spec)
    except OSError as error:
        raise InputError(
            f"cannot read {error.filename}: {error.strerror}; download the set again"
        ) from error
