"""The two ways from a frame's geometry to its objects: name its clusters, or let points vote."""

from dataclasses import replace
from typing import Protocol

import numpy as np

from gbnet_ros.arrays import Floats, Ints, Mask, kernel
from gbnet_ros.assembly import Assembly, assemble
from gbnet_ros.clock import Clock
from gbnet_ros.cloud import MAX_OBJECTS
from gbnet_ros.config import Config
from gbnet_ros.errors import InputError
from gbnet_ros.geometry.boxes import move_boxes, stand_on_plane, yaw_matrix
from gbnet_ros.geometry.clusters import Clusters
from gbnet_ros.geometry.proposals import merge_proposals
from gbnet_ros.geometry.survey import Survey
from gbnet_ros.geometry.views import view_clusters
from gbnet_ros.inference.backend import Backend, open_backend
from gbnet_ros.recognition import Evidence, Recogniser, Vocabulary
from gbnet_ros.semantics import SHELL, Meaning, whole_scene_bundle

# A weaker box is kept as `unknown`, so that its track can gather a name.
_KEPT_SHARE_OF_MIN_SCORE = 0.6
_MARGIN_M = 0.04
_OWN_CLASS_MARGIN_M = 0.2


class Detector(Protocol):
    vocabulary: Vocabulary
    backend_report: str

    @property
    def backend(self) -> Backend | None: ...

    def detect(self, survey: Survey, meaning: Meaning, clock: Clock) -> Assembly: ...


class ClusterDetector(Recogniser):
    def detect(self, survey: Survey, meaning: Meaning, clock: Clock) -> Assembly:
        config = survey.config.objects
        clusters = survey.clusters(meaning.among(SHELL) if survey.scene.surfaces else False)
        if len(clusters) > MAX_OBJECTS:
            raise InputError(
                f"the cloud falls into {len(clusters):,} clusters, over the limit of "
                f"{MAX_OBJECTS:,}: "
                "crop it, or raise clusters.min_points"
            )
        clock.lap("cluster")
        views = self.view(clusters, survey.scene.level.height_m)
        if survey.config.scene == "tabletop":
            stand_on_plane(views.boxes, 3 * survey.config.ground.thickness_m)
        clock.lap("sample")
        if survey.scene.is_planar:  # The networks know shapes, and one scan line shows none.
            config = config.model_copy(update={"max_named": 0})
        evidence = self.classify(views, clusters.counts, config)
        clock.lap("network")
        assembly = assemble(clusters, evidence, self.vocabulary, config.min_score)
        return replace(
            assembly, over_budget=max(0, len(clusters) - survey.config.objects.max_named)
        )


class VoteDetector:
    """What no box claims is clustered, and published as `unknown`."""

    def __init__(self, config: Config) -> None:
        bundle = whole_scene_bundle(config, "detect", "vote_model")
        self._manifest, self.vocabulary = bundle.manifest, Vocabulary.of(bundle.manifest)
        self.backend, report = open_backend(bundle, config)
        self.backend_report = f"{config.vote_model} in {report}"

    def detect(self, survey: Survey, meaning: Meaning, clock: Clock) -> Assembly:
        chances, boxes = self._vote(survey)
        clock.lap("network")
        points, shell = survey.scene.points, meaning.among(SHELL)
        suggested = meaning.numbered_as(self.vocabulary.names)
        ids = _claim(points, survey.allowed, shell, suggested, boxes, chances.argmax(1))
        rest = survey.clusters(shell | (ids >= 0))
        ids[rest.rows] = len(boxes) + rest.spread(np.arange(len(rest)))
        clusters = Clusters.group(
            points,
            survey.ground.heights,
            ids,
            1 if survey.scene.is_planar else survey.config.clusters.min_points,
        )
        sources = ids[clusters.rows[clusters.starts[:-1]]]
        clock.lap("cluster")

        seen = view_clusters(clusters, 48, 0.0, survey.config.scale).boxes
        nameless = np.tile(self.vocabulary.unknown, (len(rest), 1))
        voted = (sources < len(boxes))[:, None]
        whole = np.where(voted, np.vstack([boxes, np.zeros((len(rest), 7))])[sources], seen)
        evidence = Evidence(
            np.vstack([chances, nameless])[sources], np.ones(len(seen)), seen, whole
        )
        order = np.argsort(np.hypot(seen[:, 0], seen[:, 1]))
        return Assembly(evidence.take(order), clusters, np.argsort(order))

    def _vote(self, survey: Survey) -> tuple[Floats, Floats]:
        """Return chances [K, names] and levelled boxes [K, 7]."""
        overview = survey.overview(self._manifest.points, self._manifest.voxel_m)
        if overview is None:
            return np.zeros((0, len(self.vocabulary.names))), np.zeros((0, 7))
        logits, proposals = self.backend.run({"points": overview.points[None]})
        least = max(0.01, _KEPT_SHARE_OF_MIN_SCORE * survey.config.objects.min_score)
        chances, boxes = merge_proposals(logits[0], proposals[0], least)
        chances = np.pad(chances, ((0, 0), (0, len(self.vocabulary.names) - chances.shape[1])))
        return chances, move_boxes(boxes, yaw_matrix(overview.yaw), 0)


@kernel
def _claim(
    points: Floats, allowed: Mask, shell: Mask, suggested: Ints, boxes: Floats, classes: Ints
) -> Ints:
    """Return the box that each point belongs to, or -1.

    A chair stands in its table's box, so a box of the point's own class comes first, and then the
    smallest. Walls stay out, unless they are well inside.
    """
    ids, costs = np.full(len(points), -1, np.int32), np.full(len(points), np.inf)
    for b in range(len(boxes)):
        x, y, z, length, width, height, yaw = boxes[b]
        cos, sin = np.cos(yaw), np.sin(yaw)
        for i in range(len(points)):
            dx, dy, own = points[i, 0] - x, points[i, 1] - y, suggested[i] == classes[b]
            along, across = abs(cos * dx + sin * dy), abs(cos * dy - sin * dx)
            out = max(along - length / 2, across - width / 2, abs(points[i, 2] - z) - height / 2)
            margin = _OWN_CLASS_MARGIN_M if own else -3 * _MARGIN_M if shell[i] else _MARGIN_M
            cost = length * width * height + 100 * max(out, 0.0) + (0 if own else 100)
            if allowed[i] and out < margin and cost < costs[i]:
                ids[i], costs[i] = b, cost
    return ids
