"""Detection by classifying clusters, in a cascade: a tiny PAE screens them, and GBNet decides.

Where the bundle has a proposer and a confirmer, those have the last word on road users.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit, softmax

from gbnet_ros.cloud import MAX_OBJECTS
from gbnet_ros.config import Config
from gbnet_ros.detection.candidates import Candidates, ClassMap
from gbnet_ros.detection.detector import Detector
from gbnet_ros.detection.road_users import RoadUserFinder
from gbnet_ros.errors import InputError
from gbnet_ros.geometry.boxes import grown, scaled
from gbnet_ros.inference.backend import Backend, open_backend
from gbnet_ros.inference.bundle import Bundle, Contract
from gbnet_ros.inference.cluster_features import (
    BOX_FIT_SAMPLE,
    ClusterFeatures,
    cluster_features,
    decode_boxes,
)
from gbnet_ros.preprocess.frame import PreprocessedFrame
from gbnet_ros.preprocess.preprocessor import ENVIRONMENTS
from gbnet_ros.result import UNKNOWN
from gbnet_ros.utils.arrays import Ints, Mask
from gbnet_ros.utils.timing import StageTimer

# The screen passes a cluster on if its probability of being a road user is above this,
_SCREEN_PROBABILITY = 0.08
# and a larger one than this always, since its class labels many points.
_SCREEN_POINTS = 300


class ClusterDetector(Detector):
    """Serves any classifier bundle. With none, every cluster is `unknown`."""

    def __init__(self, config: Config) -> None:
        self._screen: Backend | None = None
        stages = None
        self._contract = Contract(
            task="classify",
            classes=(UNKNOWN,),
            points=BOX_FIT_SAMPLE,
            scale=ENVIRONMENTS[config.scene].scale,
        )
        if config.model:
            bundle = Bundle.serving(config.model, "classify", "model")
            self._contract = bundle.manifest
            self.backend, report = open_backend(bundle, config)
            self.backend_report = f"{config.model} in {report}"
            if screen := bundle.screen():
                self._screen = open_backend(screen, config)[0]
            stages = bundle.road_user_stages() if config.scene == "street" else None
        self.class_map = ClassMap.of_bundle(self._contract)
        self._road_users = RoadUserFinder(stages, config, self.class_map) if stages else None

    def detect(self, frame: PreprocessedFrame, shell: Mask | bool, timer: StageTimer) -> Candidates:
        finder = None if frame.is_planar else self._road_users
        confirm = finder.start(frame) if finder else None
        clusters, contract = frame.clusters(shell), self._contract
        if len(clusters) > MAX_OBJECTS:
            raise InputError(
                f"the cloud falls into {len(clusters):,} clusters, over the limit of "
                f"{MAX_OBJECTS:,}: crop it, or raise clusters.min_points"
            )
        timer.lap("cluster")
        features = cluster_features(clusters, contract.points, frame.level.height_m, contract.scale)
        boxes = frame.environment.adjust_visible_boxes(features.boxes, frame.config)
        timer.lap("sample")
        candidates = self._classify(replace(features, boxes=boxes), clusters.counts, frame)
        if confirm:
            candidates = confirm(candidates)
        timer.lap("network")
        over_budget = max(0, len(clusters) - frame.config.objects.max_named)
        return replace(candidates, clusters=clusters, over_budget=over_budget)

    def _classify(
        self, features: ClusterFeatures, counts: Ints, frame: PreprocessedFrame
    ) -> Candidates:
        """Name the nearest clusters, in one batch for each stage. The others are `unknown`."""
        config, boxes = frame.config.objects, features.boxes
        class_probs = np.zeros((len(counts), len(self.class_map.names)))
        candidates = Candidates(class_probs, np.zeros(len(counts)), boxes, boxes.copy())
        # The networks know shapes, and a 2D scan shows none.
        budget = config.max_named if self.backend and not frame.is_planar else 0
        rows, others = np.split(np.argsort(np.hypot(boxes[:, 0], boxes[:, 1])), [budget])
        class_probs[others] = self.class_map.unknown
        if self._contract.taught:  # The screen would drop those classes as scenery.
            self._run(self.backend, features, rows, candidates)
            if self._screen and config.screen and self._road_users:
                self._propose_as_before(features, rows[counts[rows] <= _SCREEN_POINTS], candidates)
            return candidates
        if self._screen and config.screen:
            large = counts[rows] > _SCREEN_POINTS
            self._run(self._screen, features, rows[~large], candidates)
            doubtful = class_probs[rows] @ self.class_map.amodal > _SCREEN_PROBABILITY
            # A confirmer looks at those again in any case.
            rows = rows[large if self._road_users else large | doubtful]
        self._run(self.backend, features, rows, candidates)
        return candidates

    def _propose_as_before(self, features: ClusterFeatures, rows: Ints, out: Candidates) -> None:
        """Let the screen judge what may be a road user, so that teaching changes no proposal."""
        is_taught = np.isin(self.class_map.names, list(self._contract.taught))
        rows = rows[~is_taught[out.class_probs[rows].argmax(1)]]
        named, out.class_probs[rows] = out.class_probs[rows], 0
        self._run(self._screen, features, rows, out)
        either = np.maximum(named, out.class_probs[rows])
        is_plain = either @ self.class_map.amodal <= _SCREEN_PROBABILITY
        out.class_probs[rows[is_plain]] = named[is_plain]

    def _run(
        self, backend: Backend | None, features: ClusterFeatures, rows: Ints, out: Candidates
    ) -> None:
        if not backend or not len(rows):
            return
        contract = self._contract
        inputs = {"points": contract.upright(features.points[rows]), "cues": features.cues[rows]}
        logits, *boxes = backend.run({name: inputs[name] for name in contract.inputs})
        out.class_probs[rows, : logits.shape[1]] = softmax(logits, axis=1)
        if boxes:
            out.box_quality[rows] = expit(boxes[0][:, -1])
            visible = scaled(features.boxes[rows], contract.scale)
            out.amodal_boxes[rows] = scaled(decode_boxes(boxes[0], visible), 1 / contract.scale)
        for name, size in contract.taught.items():
            own = rows[logits.argmax(1) == contract.classes.index(name)]
            out.amodal_boxes[own], out.box_quality[own] = grown(features.boxes[own], size), 1
