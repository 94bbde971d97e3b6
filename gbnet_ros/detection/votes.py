"""Detection by deep Hough voting (VoteNet): points vote for centres, and votes propose boxes."""

import numpy as np

from gbnet_ros.config import Config
from gbnet_ros.detection.candidates import Candidates, ClassMap
from gbnet_ros.detection.detector import Detector
from gbnet_ros.detection.nms import merge_proposals
from gbnet_ros.geometry.boxes import move_boxes, yaw_matrix
from gbnet_ros.inference.backend import open_backend
from gbnet_ros.preprocess.frame import PreprocessedFrame
from gbnet_ros.segmentation.semantics import whole_scene_bundle
from gbnet_ros.utils.arrays import Floats, Mask
from gbnet_ros.utils.timing import StageTimer

# A box under `objects.min_score` is kept as `unknown`, so that its track can gather a name.
_KEPT_SHARE_OF_MIN_SCORE = 0.6
_LEAST_SCORE = 0.01


class VoteDetector(Detector):
    def __init__(self, config: Config) -> None:
        bundle = whole_scene_bundle(config, "detect", "vote_model")
        self._points, self.class_map = bundle.manifest.points, ClassMap.of_bundle(bundle.manifest)
        self._network, report = open_backend(bundle, config)
        self.backend, self.backend_report = self._network, f"{config.vote_model} in {report}"

    def detect(self, frame: PreprocessedFrame, shell: Mask | bool, timer: StageTimer) -> Candidates:
        classes = len(self.class_map.names)
        boxes: Floats = np.zeros((0, 7))
        class_probs: Floats = np.zeros((0, classes))
        if frame.scene_sampler:
            scene = frame.scene_sampler.sample(self._points)
            logits, proposals = self._network.run({"points": scene.points[None]})
            least = max(_LEAST_SCORE, _KEPT_SHARE_OF_MIN_SCORE * frame.config.objects.min_score)
            class_probs, boxes = merge_proposals(logits[0], proposals[0], least)
            class_probs = np.pad(class_probs, ((0, 0), (0, classes - class_probs.shape[1])))
            boxes = move_boxes(boxes, yaw_matrix(scene.yaw), 0)
        timer.lap("network")
        return Candidates.from_boxes(boxes, class_probs)
