"""Truth and recorded answers as ROS messages, both ways."""

from typing import Any

import numpy as np
from pydantic import ValidationError

from gbnet_ros.cloud import MAX_OBJECTS, Cloud
from gbnet_ros.datasets.truth import UNLABELLED, Coverage, Objects, PointLabels, Truth
from gbnet_ros.errors import InputError
from gbnet_ros.io import pointcloud2
from gbnet_ros.io.types import CLOUD, DETECTIONS, LABEL_INFO, STRING, msg, serialise
from gbnet_ros.outputs import messages
from gbnet_ros.outputs.bag_writer import Messages

TRUTH = "/ground_truth"
#: The topics that may stand beside a topic of boxes.
LABELS, LEGEND, COVERAGE = "/labeled_points", "/label_info", "/coverage"


def truth_messages(cloud: Cloud, truth: Truth) -> Messages:
    objects = truth.objects
    found = [
        (own_id, name, 1.0, tuple(pose[:3]), tuple(pose[3:6]), tuple(pose[6:]), None)
        for own_id, name, pose in zip(
            objects.ids, objects.names, objects.poses.tolist(), strict=True
        )
    ]
    topics = {
        TRUTH: (DETECTIONS, messages.boxes(cloud, found)),
        TRUTH + COVERAGE: (
            STRING,
            serialise(msg.String(truth.coverage.model_dump_json(exclude_none=True))),
        ),
    }
    if points := truth.points:
        if len(points.labels) != len(cloud.xyz):
            raise InputError(
                f"{len(points.labels):,} labels for {len(cloud.xyz):,} points: download the "
                "data set again"
            )
        fields = {"label": points.labels, "instance": points.instances}
        given = {
            name: values.astype(np.uint32) for name, values in fields.items() if values is not None
        }
        topics[TRUTH + LEGEND] = (
            LABEL_INFO,
            messages.label_info(points.names, pointcloud2.header_of(cloud), 0.0),
        )
        topics[TRUTH + LABELS] = CLOUD, serialise(pointcloud2.encode(cloud, **given))
    return topics


def read_objects(message: Any, topic: str) -> Objects:
    """Take a Detection3DArray. Each box gets the name of its best hypothesis."""
    if len(message.detections) > MAX_OBJECTS:
        raise InputError(f"{topic} has over {MAX_OBJECTS:,} boxes in a message: publish fewer")
    names, scores, poses = [], [], np.zeros((len(message.detections), 10))
    for pose, found in zip(poses, message.detections, strict=True):
        best = max((r.hypothesis for r in found.results), key=lambda h: h.score, default=None)
        names.append(best.class_id if best else "")
        scores.append(best.score if best else 0.0)
        at, size, turn = found.bbox.center.position, found.bbox.size, found.bbox.center.orientation
        pose[:] = at.x, at.y, at.z, size.x, size.y, size.z, turn.x, turn.y, turn.z, turn.w
    if not (np.isfinite(poses).all() and np.isfinite(scores).all() and (poses[:, 3:6] >= 0).all()):
        raise InputError(
            f"{topic} has a box with NaN, infinity or a negative size: mend its publisher"
        )
    poses[~poses[:, 6:].any(1), 9] = 1  # An orientation that was never set.
    ids = tuple(found.id for found in message.detections)
    return Objects(tuple(name or "(no name)" for name in names), np.array(scores), ids, poses)


def read_legend(message: Any) -> tuple[str, ...]:
    named = {int(entry.class_id): entry.class_name for entry in message.class_map}
    return tuple(named.get(number, UNLABELLED) for number in range(max(named, default=0) + 1))


def read_labels(message: Any, names: tuple[str, ...], topic: str) -> PointLabels:
    """Take a PointCloud2 with `label`, and perhaps `instance`."""
    if not message.width * message.height:
        return PointLabels(names, np.zeros(0, int))
    labels = pointcloud2.field(message, "label").astype(np.int64).ravel()
    if not 0 <= labels.min() <= labels.max() < len(names):
        raise InputError(f"{topic} has labels that its label_info does not name: name them all")
    has_instances = any(field.name == "instance" for field in message.fields)
    instances = (
        pointcloud2.field(message, "instance").astype(np.int64).ravel() if has_instances else None
    )
    return PointLabels(names, labels, instances)


def read_coverage(message: Any, topic: str) -> Coverage:
    try:
        return Coverage.model_validate_json(message.data)
    except ValidationError as error:
        raise InputError(f"{topic} is damaged, or in a newer format: upgrade gbnet_ros") from error
