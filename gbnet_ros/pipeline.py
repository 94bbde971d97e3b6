"""A cloud in, a result out. The node, the commands and the benchmarks all come through here."""

import difflib
import time
from dataclasses import replace

import numpy as np

from gbnet_ros.arrays import Floats, Ints, Mask
from gbnet_ros.assembly import Assembly, assemble
from gbnet_ros.cloud import Cloud
from gbnet_ros.config import Config, load_config
from gbnet_ros.errors import ConfigError
from gbnet_ros.geometry.boxes import move_boxes
from gbnet_ros.geometry.levelling import Level
from gbnet_ros.geometry.scene import Ground, Scene, find_clusters, find_ground, level_scene
from gbnet_ros.parts import NO_PART, PartLabeller
from gbnet_ros.placement import place
from gbnet_ros.recognition import Evidence, Recogniser
from gbnet_ros.reporting import count_skipped, detections, doubts, paint
from gbnet_ros.result import BASE_LABELS, GROUND, Legend, Result
from gbnet_ros.tracking import Tracked, Tracker
from gbnet_ros.transforms import Transforms

#: The settings that need a new `Pipeline`.
FIXED_KEYS = ("model", "part_model", "backend", "precision", "threads")


class Pipeline:
    """Successive clouds are one sequence, until `reset`. Only one thread may `process`."""

    def __init__(self, config: Config | None = None, *, transform_wait_s: float = 0.0) -> None:
        config = config or load_config()
        self._recogniser = Recogniser(config)
        vocabulary = self._recogniser.vocabulary
        self._parts = PartLabeller(config, vocabulary.names) if config.part_model else None
        self._tracker = Tracker(vocabulary)
        self._tracking_in: tuple[str, str] | None = None
        self._levels: dict[str, Level] = {}
        self._wait_s = transform_wait_s
        self.backend = self._recogniser.backend.name
        self.backend_report = f"{config.model} in {self._recogniser.backend_report}"
        self.transforms = Transforms()
        self.legend = Legend(
            BASE_LABELS + vocabulary.names,
            self._parts.names if self._parts else (NO_PART,),
            vocabulary.salient,
        )
        self.config = config
        self.configure(config)
        self._warm_up()

    def configure(self, config: Config) -> None:
        """Change settings between clouds, from any thread."""
        for key in FIXED_KEYS:
            if getattr(config, key) != getattr(self.config, key):
                raise ConfigError(f"'{key}' cannot change while models are loaded: start again")
        names = self._recogniser.vocabulary.names
        for name in set(config.objects.classes) - set(names):
            nearest = difflib.get_close_matches(name, names, n=1, cutoff=0)[0]
            raise ConfigError(
                f"objects.classes names '{name}', which the model lacks: did you mean '{nearest}'?"
            )
        self.config = config

    def reset(self) -> None:
        """Forget all tracks, and the ground."""
        self._levels = {}
        self._tracker.reset()

    def process(self, cloud: Cloud) -> Result:
        config, clock = self.config, _Clock(cloud.decode_ms)
        placement = place(cloud, self.transforms, config.frames, self._wait_s)
        last = self._levels.get(cloud.frame_id)
        scene = level_scene(cloud.xyz, config, placement.up, known=placement.up_is_known, last=last)
        if scene.level.found:
            self._levels = {cloud.frame_id: scene.level}
        clock.lap("level")
        ground = find_ground(scene, config)
        clock.lap("ground")
        clusters = find_clusters(scene, ground, config)
        clock.lap("cluster")
        views = self._recogniser.view(clusters, scene.level.height_m)
        clock.lap("sample")
        evidence = self._recogniser.classify(views, clusters.counts, config.objects)
        clock.lap("network")
        assembly = assemble(
            clusters, evidence, self._recogniser.vocabulary, config.objects.min_score
        )
        clock.lap("assemble")
        tracked = self._track(assembly.evidence, cloud, scene.level, placement.to_fixed, config)
        clock.lap("track")

        names = self._recogniser.vocabulary.names
        shown = np.isin(names, config.objects.classes or names)[tracked.classes]
        labels, instances, parts = self._label_points(
            cloud, scene, ground, assembly, tracked, shown
        )
        objects = detections(tracked, shown, names, scene.level)
        skipped = count_skipped(cloud, scene, ground, clusters, assembly, config) | {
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
        )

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
        if to_fixed is None:
            return self._tracker.update(evidence, cloud.stamp_ns, np.zeros(2), config)
        rotation = to_fixed[:3, :3] @ level.rotation.T
        origin = to_fixed[:3, 3] - level.height_m * rotation[:, 2]
        seen, whole = (
            move_boxes(boxes, rotation, origin) for boxes in (evidence.seen, evidence.whole)
        )
        tracked = self._tracker.update(
            replace(evidence, seen=seen, whole=whole), cloud.stamp_ns, origin[:2], config
        )
        boxes = move_boxes(tracked.boxes, rotation.T, -origin @ rotation)
        return replace(tracked, boxes=boxes, velocities=tracked.velocities @ rotation[:2, :2])

    def _label_points(
        self,
        cloud: Cloud,
        scene: Scene,
        ground: Ground,
        assembly: Assembly,
        tracked: Tracked,
        shown: Mask,
    ) -> tuple[Ints, Ints, Ints]:
        labels, instances, parts = np.zeros((3, len(cloud.xyz)), np.uint32)
        labels[scene.rows] = ground.mask * np.uint32(GROUND)
        rows, starts = scene.rows[assembly.clusters.rows], assembly.clusters.starts
        paint(labels, rows, starts, len(BASE_LABELS) + tracked.classes[assembly.objects])
        paint(instances, rows, starts, (tracked.ids * shown)[assembly.objects])
        if self._parts:
            rows, values = self._parts.label(assembly, tracked.classes)
            parts[scene.rows[rows]] = values
        return labels, instances, parts

    def _warm_up(self) -> None:
        """Run every compiled loop and the engine, so that the first real cloud is on time."""
        rng = np.random.default_rng(0)
        floor = rng.uniform((-9, -9, -1.7), (9, 9, -1.69), (2000, 3))
        block = rng.uniform((4, 2, -1.6), (8, 3.7, -0.3), (1000, 3))
        roof = rng.uniform((-1, -0.5, -0.35), (1, 0.5, -0.3), (300, 3))
        config, self.config = self.config, Config()
        for stamp in (1, 2):
            self.process(Cloud(np.vstack([floor, block, roof]), stamp_ns=stamp))
        if self._parts:
            self._parts.warm_up()
        self.config = config
        self.reset()


class _Clock:
    def __init__(self, decode_ms: float) -> None:
        self._laps, self._last = {"decode": decode_ms}, time.perf_counter()

    def lap(self, stage: str) -> None:
        now = time.perf_counter()
        self._laps[stage], self._last = (now - self._last) * 1e3, now

    def close(self) -> dict[str, float]:
        return self._laps | {"total": sum(self._laps.values())}
