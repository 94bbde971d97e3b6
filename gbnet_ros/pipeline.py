"""A cloud in, a result out. The node, the commands and the benchmarks all come through here."""

import difflib
from dataclasses import replace

import numpy as np

from gbnet_ros.arrays import Floats, Ints
from gbnet_ros.clock import Clock
from gbnet_ros.cloud import Cloud, check_size
from gbnet_ros.config import Config, CropConfig, load_config
from gbnet_ros.detectors import ClusterDetector, Detector, VoteDetector
from gbnet_ros.errors import ConfigError
from gbnet_ros.frame_time import FrameTime
from gbnet_ros.geometry.body import BodyFilter
from gbnet_ros.geometry.boxes import move_boxes, scaled
from gbnet_ros.geometry.levelling import Level
from gbnet_ros.geometry.scene import Scene, find_ground, level_scene
from gbnet_ros.geometry.survey import Survey
from gbnet_ros.painting import label_points, make_legend
from gbnet_ros.parts import NO_PART, PartLabeller
from gbnet_ros.placement import Placement, place
from gbnet_ros.recognition import Evidence
from gbnet_ros.remainders import enclose, split_remainders
from gbnet_ros.reporting import blindness, count_skipped, detections, doubts
from gbnet_ros.result import Result
from gbnet_ros.semantics import Meaning, SceneLabeller
from gbnet_ros.tracking import Tracked, Tracker
from gbnet_ros.transforms import Transforms

#: The settings that need a new `Pipeline`.
FIXED_KEYS = (
    *("scene", "detector", "model", "vote_model", "scene_model", "part_model"),
    *("backend", "precision", "threads"),
)
_SAME_SEQUENCE_NS = 5 * 10**9


class Pipeline:
    """Successive clouds are one sequence, until `reset`. Only one thread may `process`."""

    def __init__(self, config: Config | None = None, *, transform_wait_s: float = 0.0) -> None:
        config = config or load_config()
        self._detector: Detector = (
            VoteDetector(config) if config.detector == "votes" else ClusterDetector(config)
        )
        vocabulary = self._detector.vocabulary
        self._semantics = SceneLabeller(config) if config.scene_model else None
        self._parts = PartLabeller(config, vocabulary.names) if config.part_model else None
        self._tracker = Tracker(vocabulary)
        self._tracking_in: tuple[str, str] | None = None
        self._levels: dict[str, Level] = {}
        self._stamp_ns = 0
        self._time, self._body = FrameTime(), BodyFilter()
        self._wait_s = transform_wait_s
        self.backend = self._detector.backend.name if self._detector.backend else "none"
        self.backend_report = self._detector.backend_report
        self.transforms = Transforms()
        self.legend = make_legend(
            config,
            vocabulary,
            self._semantics.names if self._semantics else (),
            self._parts.names if self._parts else (NO_PART,),
        )
        self.config = config
        self.configure(config)
        self._warm_up()

    def configure(self, config: Config) -> None:
        """Change settings between clouds, from any thread."""
        for key in FIXED_KEYS:
            if getattr(config, key) != getattr(self.config, key):
                raise ConfigError(f"'{key}' cannot change while models are loaded: start again")
        names = self._detector.vocabulary.names
        for name in set(config.objects.classes) - set(names):
            nearest = difflib.get_close_matches(name, names, n=1, cutoff=0)[0]
            raise ConfigError(
                f"objects.classes names '{name}', which the model lacks: did you mean '{nearest}'?"
            )
        self.config = config

    def reset(self) -> None:
        """Forget all tracks, and the ground."""
        self._levels = {}
        self._time, self._body = FrameTime(), BodyFilter()
        self._tracker.reset()

    def process(self, cloud: Cloud) -> Result:
        config, clock = self.config, Clock(cloud.decode_ms)
        check_size("the cloud", len(cloud.xyz))
        self._time.advance(cloud)
        if self._tracking_in and self._tracking_in[0] != cloud.frame_id:
            self._body = BodyFilter()
        placement = place(cloud, self.transforms, config, self._wait_s)
        scene = self._level(cloud, placement, config)
        clock.lap("level")
        survey = Survey(scene, find_ground(scene, config), config, self._body)
        clock.lap("ground")
        meaning = Meaning((), np.full(len(scene.points), -1))
        if self._semantics:
            meaning = self._semantics.label(survey)
            clock.lap("scene")
        assembly = self._detector.detect(survey, meaning, clock)
        vocabulary, evidence = self._detector.vocabulary, assembly.evidence
        classes, _ = vocabulary.name(evidence.chances, evidence.fit, config.objects.min_score)
        boxes = np.where(vocabulary.boxed[classes, None], evidence.whole, evidence.seen)
        assembly, _ = split_remainders(assembly, boxes, vocabulary.unknown, config)
        clock.lap("assemble")
        tracked = self._track(assembly.evidence, cloud, scene.level, placement.to_fixed, config)
        # A track's box is smoothed, and its name may not be this frame's.
        assembly, rows = split_remainders(assembly, tracked.boxes, vocabulary.unknown, config)
        tracked = self._tracker.with_untracked(tracked, assembly.evidence, rows)
        tracked = replace(tracked, boxes=enclose(assembly, tracked.boxes, config))
        if config.tracking.enabled:
            self._body.follow(scene.points, survey.allowed, scene.level, tracked.ids, tracked.boxes)
        clock.lap("track")

        names, count = self._detector.vocabulary.names, len(cloud.xyz)
        shown = np.isin(names, config.objects.classes or names)[tracked.classes]
        labels, instances = (
            scene.scatter(values, count)
            for values in label_points(survey, meaning, assembly, tracked, shown, self.legend)
        )
        parts: Ints = np.zeros(count, np.uint32)
        if self._parts:
            parts = scene.scatter(
                self._parts.label(assembly, tracked.classes, len(scene.points)), count
            )
        objects = detections(tracked, shown, names, scene.level)
        skipped = count_skipped(cloud, scene, labels, assembly) | {
            "objects_filtered_by_class": int((~shown).sum())
        }
        warnings = placement.warnings + doubts(cloud, scene, placement.up_is_known, config)
        clock.lap("label")
        return Result(
            cloud,
            scene.level,
            objects,
            self.legend,
            labels,
            instances,
            parts,
            skipped,
            warnings,
            clock.close(),
            assembly.clusters,
            tracked.ids[assembly.objects],
            blindness(cloud, scene, config),
        )

    def _level(self, cloud: Cloud, placement: Placement, config: Config) -> Scene:
        last = self._levels.get(cloud.frame_id)
        recent = abs(cloud.stamp_ns - self._stamp_ns) <= _SAME_SEQUENCE_NS
        self._stamp_ns = cloud.stamp_ns
        xyz = cloud.xyz - placement.origin if placement.origin.any() else cloud.xyz
        scene = level_scene(
            xyz, config, placement.up, known=placement.up_is_known, last=last if recent else None
        )
        if scene.level.found or not recent:
            self._levels = {cloud.frame_id: scene.level} if scene.level.found else {}
        return replace(scene, level=replace(scene.level, origin=placement.origin))

    def _track(
        self,
        evidence: Evidence,
        cloud: Cloud,
        level: Level,
        to_fixed: Floats | None,
        config: Config,
    ) -> Tracked:
        """Track in the fixed frame if there is one; answer in the levelled frame."""
        frames = (cloud.frame_id, "" if to_fixed is None else config.frames.fixed)
        if not config.tracking.enabled:
            self._tracker.reset()
        elif frames != self._tracking_in:
            self._tracker.forget()
        self._tracking_in = frames
        rotation, origin = np.eye(3), np.zeros(3)
        if to_fixed is not None:
            rotation = to_fixed[:3, :3] @ level.rotation.T
            origin = to_fixed[:3, :3] @ level.foot + to_fixed[:3, 3]
        seen, whole = (
            scaled(move_boxes(boxes, rotation, origin), config.scale)
            for boxes in (evidence.seen, evidence.whole)
        )
        tracked = self._tracker.update(
            replace(evidence, seen=seen, whole=whole),
            self._time.now_ns,
            origin[:2] * config.scale,
            config,
        )
        boxes = move_boxes(scaled(tracked.boxes, 1 / config.scale), rotation.T, -origin @ rotation)
        velocities = tracked.velocities @ rotation[:2, :2] / config.scale
        if not self._time.is_measured:
            velocities[:] = np.nan
        return replace(tracked, boxes=boxes, velocities=velocities)

    def _warm_up(self) -> None:
        """Run every compiled loop and the engines, so that the first real cloud is on time."""
        rng, config = np.random.default_rng(0), self.config
        floor = rng.uniform((-5, -5, -1.7), (8, 5, -1.699), (12_000, 3))
        block = rng.uniform((4, 2, -1.6), (8, 3.7, -0.3), (3000, 3))
        roof = rng.uniform((-1, -0.5, -0.35), (1, 0.5, -0.3), (300, 3))
        xyz = np.vstack([floor, block, roof]) / config.scale**1.4
        self.config = config.model_copy(update={"crop": CropConfig(min_range_m=0)})
        for stamp in (1, 2):
            self.process(Cloud(xyz, stamp_ns=stamp))
        Survey.of(xyz, Config(scene="room"))  # A LiDAR falls back on this indoors.
        if self._parts:
            self._parts.warm_up()
        self.config = config
        self.reset()
