"""Samples for the street models, from real and simulated scans."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from numpy.random import Generator

from gbnet_ros.config import Config
from gbnet_ros.datasets import kitti, semantickitti
from gbnet_ros.detection.low_returns import NETWORK_FLOOR_M
from gbnet_ros.errors import ConfigError
from gbnet_ros.geometry.boxes import move_boxes, scaled
from gbnet_ros.inference.bundle import Contract
from gbnet_ros.inference.cluster_features import BOX_CODES
from gbnet_ros.preprocess.preprocessor import preprocess
from gbnet_ros.result import UNKNOWN
from gbnet_ros.utils.arrays import Floats, Mask

from .. import objectives
from ..recipe import Recipe
from ..samples import Samples, join, take
from ..simulation.crowds import crowd
from ..simulation.hall import hall_plan
from ..simulation.lidar import World
from ..simulation.street import random_lidar, street_plan
from . import labelled_scans, objects
from .base import Dataset
from .cluster_samples import cluster_samples
from .labelled_scans import BOXED, CLASSES, LabelledScan, one_of
from .pasting import BEAM_STEP_DEG, COLUMN_STEP_DEG, PasteTarget
from .scene_samples import augment_scenes, scene_contract, scene_sample

_CONFIG = Config()
_IS_BOXED = one_of(BOXED)
#: The scans of an epoch from each source, as multiples of `data.scans`.
_SHARES = {
    "classify": {
        "street": 0.26,
        "hall": 0.18,
        "kitti": 0.36,
        "semantickitti": 0.26,
        "objects": 0.05,
    },
    "scene": {"street": 0.33, "hall": 0.07, "kitti": 0.08, "semantickitti": 0.52, "objects": 0},
}
_SIMULATED_SHARES = {"street": 0.8, "hall": 0.2}
_OPEN_CREDIT = "This project's simulator alone. Apache-2.0, so commercial use is allowed."
_VALIDATION_SEED, _SIMULATED_VALIDATION_SCANS = 2**40, 32  # No run's seed is as large.
# The share of scenery clusters that are kept. Real scenery is the harder.
_SIMULATED_SCENERY_SHARE, _REAL_SCENERY_SHARE = 0.4, 0.7
_PASTED_SCAN_SHARE = 0.7
_PASTED_OBJECTS = (14, 12)  # real and simulated ones in a scan, on average
# KITTI's scans are labelled only ahead, so they have room for fewer.
_CROWDING = {"semantickitti": 1.0, "kitti": 0.4}
# Keeping every n-th of 64 beams stands for sensors of 64, 32, 21 and 13: n, and how often.
_BEAM_STRIDES = {1: 0.48, 2: 0.22, 3: 0.19, 5: 0.11}
_SHADOWED_SCAN_SHARE = 0.25
_SCALES = (0.93, 1.09)  # mild, as size tells classes apart
_SENSOR_SHIFT_SIGMA_M = (0.8, 0.8, 0.15)
_MAX_NOISE_M = 0.02  # a spinning LiDAR's range noise
_SCANS_PER_WORLD = 4
_OBJECTS_PER_SCAN = 24
_OBJECT_CLASSES = {
    "car": ("car", "4wd", "van", "ute"),
    "truck": ("truck", "bus"),
    "pedestrian": ("pedestrian",),
    "cyclist": ("cyclist", "biker"),
    "pole": ("pole", "post", "traffic_lights", "traffic_sign"),
    "vegetation": ("tree", "trunk", "vegetation", "bush"),
    "building": ("building", "pillar"),
}


class Street(Dataset):
    """KITTI, SemanticKITTI, the object sets if they are present, and the simulator."""

    name = "street"
    credit = (
        "KITTI (Geiger et al. 2012; CC BY-NC-SA 3.0), SemanticKITTI (Behley et al. 2019; "
        "CC BY-NC-SA 4.0), Sydney Urban Objects (Quadros, Underwood and Douillard 2013), LSOOD "
        "(Song et al. 2022) and this project's simulator. For non-commercial use only."
    )

    def __init__(self, data: Path, recipe: Recipe) -> None:
        super().__init__(data, recipe)
        spec = recipe.data
        if spec.task == "classify":
            self.objective = objectives.CLASSES_AND_BOXES
            self.contract = Contract(
                task="classify", classes=CLASSES, cues=True, boxed=BOXED, points=spec.points
            )
        else:
            self.objective = objectives.SEMANTIC_SEGMENTATION
            self.contract = scene_contract("scene", CLASSES, spec.points, _CONFIG)
        self._spec = spec
        self._open(data)

    def _open(self, data: Path) -> None:
        self._epoch = cache(self._make_epoch)
        self._scans: list[tuple[str, str, Callable[[], LabelledScan]]] = []
        self._objects: list[tuple[str, Floats]] = []
        spec = self._spec
        if spec.simulated_only:
            self.credit = _OPEN_CREDIT
            return
        listing = data / "kitti/drives.txt"
        drives = dict(map(str.split, listing.read_text().splitlines())) if listing.is_file() else {}
        #: (source, drive, loader) for each real scan. With no drive named, a frame is its own.
        self._scans += [
            (
                "kitti",
                drives.get(frame.path.stem, frame.path.stem),
                partial(labelled_scans.from_kitti, frame),
            )
            for frame in kitti.object_frames(data / "kitti", "train")
        ]
        self._scans += [
            ("semantickitti", sequence, partial(labelled_scans.from_semantickitti, path))
            for sequence, paths in semantickitti.scans(data / "semantickitti").items()
            for path in paths
            if sequence != semantickitti.VALIDATION_SEQUENCE
        ]
        if not any(drive in spec.held_back for _, drive, _ in self._scans):
            raise ConfigError(f"data.held_back names no drive or sequence under {data}: name one")
        self._objects = [
            (next((ours for ours, known in _OBJECT_CLASSES.items() if name in known), UNKNOWN), xyz)
            for name, xyz in (
                *map(objects.read_sydney, sorted(data.glob("sydney-urban-*/objects/*.bin"))),
                *map(objects.read_lsood, sorted(data.glob("lsood/*/*.npy"))),
            )
        ]

    def training(self, seed: int, epoch: int) -> Samples:
        samples = self._epoch(seed, epoch % self._spec.distinct_epochs)
        if self.contract.task == "scene":
            return augment_scenes(samples, np.random.default_rng([seed, epoch]), any_turn=True)
        return samples

    def validation(self) -> Samples:
        return join(map(self._samples, self._held_back_scans()))

    def _held_back_scans(self) -> Iterator[LabelledScan]:
        if self._spec.simulated_only:
            rng = np.random.default_rng(_VALIDATION_SEED)
            yield from simulate("street", _SIMULATED_VALIDATION_SCANS, rng, crowded=True)
        yield from (load() for _, drive, load in self._scans if drive in self._spec.held_back)

    def _make_epoch(self, seed: int, epoch: int) -> Samples:
        return join(self._draw(np.random.default_rng([seed, epoch])))

    def _draw(self, rng: Generator) -> Iterator[Samples]:
        counts = self._counts(_SHARES[self.contract.task])
        for source in ("street", "hall"):
            for scan in simulate(source, counts[source], rng, crowded=self._spec.simulated_only):
                yield _thin_out(self._samples(scan), rng, _SIMULATED_SCENERY_SHARE)
        for source in ("kitti", "semantickitti"):
            for scan in self._real(source, counts[source], rng):
                yield _thin_out(self._samples(augment(scan, rng)), rng, _REAL_SCENERY_SHARE)
        for _ in range(counts["objects"] if self._objects else 0):
            yield _object_samples(self._pick(_OBJECTS_PER_SCAN, rng), self._spec.points, rng)

    def _counts(self, shares: dict[str, float]) -> Counter[str]:
        """Return the scans of an epoch from each source."""
        shares = _SIMULATED_SHARES if self._spec.simulated_only else shares
        return Counter({key: int(np.ceil(v * self._spec.scans)) for key, v in shares.items()})

    def _drawn(self, source: str, count: int, rng: Generator) -> Iterator[tuple[LabelledScan, int]]:
        """Draw `count` of a source's training scans. Yield each, and how often it was drawn."""
        usable = [s for s in self._scans if s[0] == source and s[1] not in self._spec.held_back]
        if not usable:
            return
        frames = Counter(drive for _, drive, _ in usable)
        # Frames of one drive repeat each other, so those of a long drive count for less.
        weights = np.array([frames[drive] ** -0.5 for _, drive, _ in usable])
        for pick, repeats in Counter(
            rng.choice(len(usable), count, p=weights / weights.sum())
        ).items():
            yield usable[pick][2](), repeats

    def _real(self, source: str, count: int, rng: Generator) -> Iterator[LabelledScan]:
        for scan, repeats in self._drawn(source, count, rng):
            target, crowding = PasteTarget(scan), _CROWDING[source]
            for _ in range(repeats):
                real, simulated = rng.poisson(
                    np.array(_PASTED_OBJECTS) * crowding * rng.random() * 2
                )
                yield (
                    target.populate(self._pick(real, rng), simulated, rng)
                    if rng.random() < _PASTED_SCAN_SHARE
                    else scan
                )

    def _pick(self, count: int, rng: Generator) -> list[tuple[str, Floats]]:
        return [
            self._objects[i]
            for i in rng.integers(max(len(self._objects), 1), size=count * bool(self._objects))
        ]

    def _samples(self, scan: LabelledScan) -> Samples:
        frame = preprocess(scan.xyz, _CONFIG)
        if self.contract.task == "classify":
            level = frame.level
            boxes = move_boxes(scan.boxes, level.rotation, (0, 0, level.height_m))
            return cluster_samples(frame, self.contract, scan.owners, scan.allowed, boxes)
        labels = np.where(scan.allowed.sum(1) == 1, scan.allowed.argmax(1), -1)
        return scene_sample(
            frame, self.contract, scan.owners, labels, np.full((len(labels), 8), -1.0)
        )


def simulate(
    source: str, count: int, rng: Generator, *, crowded: bool = False
) -> Iterator[LabelledScan]:
    """Scan streets or halls. If `crowded`, more people and look-alikes stand close to things."""
    for number in range(count):
        if number % (_SCANS_PER_WORLD * (1 + (crowded and source == "street"))) == 0:
            plan = hall_plan(rng) if source == "hall" else street_plan(rng)
            if crowded:
                crowd(plan, indoors=source == "hall")
            world = World(plan.things)
        lidar, (x, y) = random_lidar(rng), rng.uniform(-0.2, 0.2, 2)
        if source == "hall":
            lidar = replace(lidar, height_m=rng.uniform(0.2, 1.6))
        else:  # In the lane, or now and then among the things beside it.
            x, y = rng.uniform(-28, 28), rng.uniform(-1, 1) * rng.choice([1, 12], p=[0.8, 0.2])
        yield labelled_scans.from_simulation(
            world, world.scan(lidar, x, y, 0, int(rng.integers(2**31)))
        )


def _thin_out(samples: Samples, rng: Generator, scenery_share: float) -> Samples:
    """Scenery outnumbers road users ten to one, and most of it is easy."""
    if "allowed" not in samples:
        return samples
    wanted = samples["allowed"][:, _IS_BOXED].any(1)
    return take(samples, wanted | (rng.random(len(samples["allowed"])) < scenery_share))


def sparser(xyz: Floats, rng: Generator) -> Mask:
    """Keep the returns that a sensor with fewer beams or columns would have had."""
    elevation = np.degrees(np.arctan2(xyz[:, 2], np.hypot(xyz[:, 0], xyz[:, 1])))
    every = rng.choice(list(_BEAM_STRIDES), p=list(_BEAM_STRIDES.values()))
    kept = np.floor(elevation / BEAM_STEP_DEG + rng.uniform(0, every)) % every == 0
    if rng.random() < 0.15 * min(every, 3):
        kept &= np.floor(np.degrees(np.arctan2(xyz[:, 1], xyz[:, 0])) / COLUMN_STEP_DEG) % 2 == 0
    return np.asarray(kept & (rng.random(len(xyz)) < rng.choice([1, 1, 0.85])))


def augment(scan: LabelledScan, rng: Generator) -> LabelledScan:
    """The same street, mirrored, rescaled, turned, and seen from nearby with another sensor."""
    kept = sparser(scan.xyz, rng)
    bearing = np.arctan2(scan.xyz[:, 1], scan.xyz[:, 0]) + rng.uniform(0, 1)
    if rng.random() < _SHADOWED_SCAN_SHARE:  # Shadows of things in front.
        kept &= bearing % rng.uniform(0.15, 0.6) > rng.uniform(0.01, 0.08)
    scale = rng.uniform(*_SCALES)
    matrix = objects.spin(rng)
    shift = rng.normal(0, _SENSOR_SHIFT_SIGMA_M)
    xyz = scan.xyz[kept] @ (scale * matrix.T).astype(np.float32) + shift.astype(np.float32)
    xyz += rng.standard_normal(xyz.shape, np.float32) * np.float32(rng.uniform(0, _MAX_NOISE_M))
    boxes = move_boxes(scaled(scan.boxes, scale), matrix, shift)
    return replace(scan, xyz=xyz, owners=scan.owners[kept], boxes=boxes)


def _object_samples(picks: list[tuple[str, Floats]], points: int, rng: Generator) -> Samples:
    """Stand objects around one sensor, each at its own range, less what would count as ground."""
    parts, allowed = [], []
    for name, xyz in picks:
        part = xyz @ objects.spin(rng).T * rng.uniform(0.92, 1.08)
        part[:, 2] += rng.uniform(0, 0.25) - part[:, 2].min()
        kept = (part[:, 2] > NETWORK_FLOOR_M) & (rng.random(len(part)) < rng.uniform(0.5, 1.5))
        if kept.sum() >= _CONFIG.clusters.min_points:
            parts.append(part[kept])
            allowed.append(one_of([name]))
    views = objects.view_objects(parts, points, rng.uniform(1.6, 2.6))
    codes = np.full((len(parts), BOX_CODES), np.nan, np.float32)
    return views | {"allowed": np.array(allowed), "codes": codes}
