"""Labelled frames written as a bag."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from gbnet_ros.datasets.labelled_sets import LabelledFrame
from gbnet_ros.errors import InputError
from gbnet_ros.evaluation.messages import truth_messages
from gbnet_ros.io import pointcloud2
from gbnet_ros.io.types import CLOUD, TF, serialise
from gbnet_ros.outputs.bag_writer import BagWriter


def write_bag(frames: Iterable[LabelledFrame], preset: str, path: Path) -> None:
    with closing(BagWriter(path)) as bag:
        for frame in frames:
            cloud, truth = frame.cloud(), frame.truth()
            truth = replace(truth, coverage=truth.coverage.model_copy(update={"preset": preset}))
            try:
                labels = truth_messages(cloud, truth)
            except InputError as error:
                raise InputError(f"{frame.source} has {error}") from error
            if transforms := frame.transforms():
                bag.write(frame.time_ns, {"/tf": (TF, serialise(transforms))})
            bag.write(
                frame.time_ns, {"/points": (CLOUD, serialise(pointcloud2.encode(cloud))), **labels}
            )
