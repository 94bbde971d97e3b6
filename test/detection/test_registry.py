"""A new detector is one class and one registration. The contributors' page shows this one."""

import numpy as np
from helpers import cuboid, floor

from gbnet_ros.cloud import Cloud
from gbnet_ros.config import load_config
from gbnet_ros.detection.candidates import Candidates, ClassMap
from gbnet_ros.detection.detector import Detector
from gbnet_ros.detection.registry import DETECTORS
from gbnet_ros.pipeline import Pipeline


class TallestDetector(Detector):
    """Calls the tallest thing in view a mast."""

    def __init__(self, config):
        self.class_map = ClassMap.of(("mast",), amodal=("mast",))

    def detect(self, frame, shell, timer):
        points = frame.points[frame.obstacles]
        tops = points[np.argsort(points[:, 2])[-1:]]
        boxes = np.array([(x, y, z / 2, 1, 1, z, 0) for x, y, z in tops]).reshape(-1, 7)
        return Candidates.from_boxes(boxes, np.tile([0.9, 0.1], (len(boxes), 1)))


def test_a_detector_of_boxes_alone_gets_points_labels_and_tracks(monkeypatch):
    monkeypatch.setitem(DETECTORS, "tallest", TallestDetector)
    pipeline = Pipeline(load_config(overrides={"detector": "tallest"}))
    mast, crate = cuboid((5, 2, -1.4), (5.3, 2.3, 4)), cuboid((-7, 0, -1.4), (-6, 1, -0.5))
    for stamp_ns in (0, 10**8):
        result = pipeline.process(Cloud(np.vstack([mast, crate, floor()]), stamp_ns=stamp_ns))
    assert [(found.id, found.name) for found in result.objects] == [(1, "mast"), (2, "unknown")]
    assert result.objects[0].size[:2] == (1, 1)
    assert result.objects[0].velocity == (0, 0, 0)
    assert result.is_labelled("mast")[:1500].all()
    assert result.instances[:3000].tolist() == [1] * 1500 + [2] * 1500
