"""From the stages' arrays to a `Result` in the cloud's own frame."""

import math
from dataclasses import replace

import numpy as np

from gbnet_ros.cloud import Cloud
from gbnet_ros.config import Config
from gbnet_ros.detection.candidates import ClassMap, Instances
from gbnet_ros.geometry.level import Level, posed
from gbnet_ros.preprocess.diagnosis import blindness, frame_warnings
from gbnet_ros.preprocess.frame import PreprocessedFrame
from gbnet_ros.preprocess.preprocessor import ENVIRONMENTS
from gbnet_ros.preprocess.sensor_pose import SensorPose
from gbnet_ros.result import NOISE, UNKNOWN, UNLABELED, Detection, Result, Vector
from gbnet_ros.segmentation.parts import NO_PART, PartLabeller
from gbnet_ros.segmentation.point_labels import label_points, make_legend
from gbnet_ros.segmentation.semantics import SemanticLabels
from gbnet_ros.tracking.stage import Tracked
from gbnet_ros.utils.arrays import Floats, Ints, Mask
from gbnet_ros.utils.timing import StageTimer


class ResultBuilder:
    def __init__(
        self, config: Config, class_map: ClassMap, semantic_names: tuple[str, ...]
    ) -> None:
        self._names = class_map.names
        self._parts = PartLabeller(config, class_map.names) if config.part_model else None
        part_names = self._parts.names if self._parts else (NO_PART,)
        legend = make_legend(ENVIRONMENTS[config.scene], class_map, semantic_names, part_names)
        self.legend = replace(legend, labels=(*legend.labels, NOISE))

    def build(
        self,
        cloud: Cloud,
        pose: SensorPose,
        frame: PreprocessedFrame,
        semantics: SemanticLabels,
        instances: Instances,
        tracked: Tracked,
        timer: StageTimer,
    ) -> Result:
        count, classes = len(cloud.xyz), tracked.classes
        shown = self._is_shown(tracked, frame.config)
        labels, ids = label_points(
            frame, semantics, instances, classes, tracked.ids * shown, self.legend
        )
        noise, unknown = (self.legend.labels.index(name) for name in (NOISE, UNKNOWN))
        labels[frame.noise] = noise
        labels, ids = frame.scatter(labels, count), frame.scatter(ids, count)
        unlabeled = len(frame.rows) - int(np.count_nonzero(labels))
        obstacles = frame.scatter(frame.obstacles, count)
        np.putmask(labels, obstacles & (labels == UNLABELED), unknown)  # too few for a box
        labels[frame.misses] = noise
        parts: Ints = np.zeros(count, np.uint32)
        if self._parts:
            parts = frame.scatter(self._parts.label(instances, classes, len(frame.points)), count)
        objects = self._detections(tracked, frame.config, frame.level)
        hidden = tracked.hidden and self._detections(tracked.hidden, frame.config, frame.level)
        skipped = {
            "points_missing_or_out_of_range": count - len(frame.rows),
            "points_cropped_or_isolated": unlabeled,
            "points_noise": len(frame.noise),
            "clusters_over_budget": instances.candidates.over_budget,
            "objects_filtered_by_class": int((~shown).sum()),
        }
        timer.lap("label")
        return Result(
            cloud=cloud,
            config=frame.config,
            frame=frame,
            level=frame.level,
            objects=objects,
            legend=self.legend,
            labels=labels,
            instances=ids,
            parts=parts,
            obstacles=obstacles,
            drops=frame.scatter(frame.ground.drops, count),
            skipped=skipped,
            warnings=cloud.warnings
            + pose.warnings
            + tracked.warnings
            + frame_warnings(cloud, frame, pose.up_is_known),
            error=cloud.error or blindness(cloud, frame),
            timing_ms=timer.close(),
            clusters=instances.clusters,
            cluster_ids=tracked.ids[instances.owners],
            hidden=tuple(hidden or ()),
            to_fixed=pose.to_fixed if frame.config.frames.fixed and not pose.warnings else None,
            upright=pose.upright,
        )

    def _detections(self, tracked: Tracked, config: Config, level: Level) -> list[Detection]:
        shown = self._is_shown(tracked, config)
        if not shown.any():
            return []
        poses = posed(tracked.boxes[shown], level)
        velocities, over_ground = (
            _known((values[shown] @ level.rotation[:2]).round(3))
            for values in (tracked.velocities, tracked.ground_velocities)
        )
        moving = zip(tracked.moving[shown].tolist(), over_ground, strict=True)
        of_centre, of_velocity = tracked.variances[shown].T.tolist()
        return list(
            map(
                Detection,
                tracked.ids[shown].tolist(),
                (self._names[c] for c in tracked.classes[shown]),
                tracked.scores[shown].round(4).tolist(),
                map(tuple, poses[:, :3].round(4).tolist()),
                map(tuple, poses[:, 3:6].round(4).tolist()),
                map(tuple, poses[:, 6:].round(8).tolist()),
                velocities,
                (None if velocity is None else flag for flag, velocity in moving),
                over_ground,
                of_centre,
                (None if math.isnan(variance) else variance for variance in of_velocity),
            )
        )

    def _is_shown(self, tracked: Tracked, config: Config) -> Mask:
        return np.isin(self._names, config.objects.classes or self._names)[tracked.classes]


def _known(vectors: Floats) -> list[Vector | None]:
    return [None if math.isnan(x) else (x, y, z) for x, y, z in vectors.tolist()]
