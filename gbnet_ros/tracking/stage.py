"""The pipeline's tracking stage: it tracks in the fixed frame, and answers in the levelled one."""

from dataclasses import replace

import numpy as np

from gbnet_ros.cloud import Cloud
from gbnet_ros.detection.candidates import ClassMap, Instances
from gbnet_ros.geometry.boxes import move_boxes, scaled
from gbnet_ros.preprocess.frame import PreprocessedFrame
from gbnet_ros.preprocess.sensor_pose import SensorPose
from gbnet_ros.segmentation.feet import attach_feet
from gbnet_ros.segmentation.remainders import enclose, split_remainders
from gbnet_ros.tracking.frame_time import FrameTime
from gbnet_ros.tracking.tracker import Tracked, Tracker


class TrackingStage:
    """Serves one sequence."""

    def __init__(self, class_map: ClassMap) -> None:
        self._class_map, self._tracker, self._time = class_map, Tracker(class_map), FrameTime()
        self._frame_ids: tuple[str, str] | None = None

    def update(
        self, cloud: Cloud, pose: SensorPose, frame: PreprocessedFrame, instances: Instances
    ) -> tuple[Instances, Tracked]:
        """Return the objects again with their tracks, whose boxes hold their points."""
        self._time.advance(cloud)
        frame_ids = (cloud.frame_id, "" if pose.to_fixed is None else frame.config.frames.fixed)
        if not frame.config.tracking.enabled:
            self._tracker.reset()
        elif frame_ids != self._frame_ids:
            self._tracker.forget()
        self._frame_ids = frame_ids
        tracked = self._track(pose, frame, instances)
        # A track's box is smoothed, and its name may not be this frame's.
        instances, rows = split_remainders(frame, instances, tracked.boxes, self._class_map)
        tracked = self._tracker.with_untracked(tracked, instances.candidates, rows)
        is_amodal = self._class_map.amodal[tracked.classes]
        instances = attach_feet(frame, instances, tracked.boxes, is_amodal)
        return instances, replace(tracked, boxes=enclose(frame, instances, tracked.boxes))

    def _track(self, pose: SensorPose, frame: PreprocessedFrame, instances: Instances) -> Tracked:
        rotation, origin, scale = np.eye(3), np.zeros(3), frame.environment.scale
        if pose.to_fixed is not None:
            rotation = pose.to_fixed[:3, :3] @ frame.level.rotation.T
            origin = pose.to_fixed[:3, :3] @ frame.level.foot + pose.to_fixed[:3, 3]
        candidates = instances.candidates
        visible, amodal = (
            scaled(move_boxes(boxes, rotation, origin), scale)
            for boxes in (candidates.visible_boxes, candidates.amodal_boxes)
        )
        candidates = replace(candidates, visible_boxes=visible, amodal_boxes=amodal)
        now_ns, sensor_xy = self._time.now_ns, origin[:2] * scale
        tracked = self._tracker.update(candidates, now_ns, sensor_xy, frame.config)
        boxes = move_boxes(scaled(tracked.boxes, 1 / scale), rotation.T, -origin @ rotation)
        velocities = tracked.velocities @ rotation[:2, :2] / scale
        if not self._time.is_measured:
            velocities[:] = np.nan
        return replace(tracked, boxes=boxes, velocities=velocities)
