"""Samples for the `lidar` model: the clusters that the pipeline cuts from labelled scans."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from numpy.random import Generator

from gbnet_ros.arrays import Floats, Mask
from gbnet_ros.config import Config
from gbnet_ros.errors import ConfigError
from gbnet_ros.evaluation import kitti, semantickitti
from gbnet_ros.geometry.boxes import move_boxes
from gbnet_ros.geometry.scene import find_clusters, find_ground, level_scene
from gbnet_ros.geometry.views import BOX_CODES, encode_boxes, view_clusters
from gbnet_ros.inference.bundle import Contract

from ..recipe import Data
from ..simulation.room import room
from ..simulation.street import random_lidar, street
from . import labelled_scans, objects
from .base import Samples, join, take
from .labelled_scans import BOXED, CLASSES, LabelledScan, one_of

_CONFIG = Config()
_IS_BOXED = one_of(BOXED)
_SHARES = {"street": 0.3, "room": 0.2, "kitti": 0.4, "semantickitti": 0.17, "objects": 0.12}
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


class Street:
    """KITTI, SemanticKITTI, the object sets if they are present, and the simulator."""

    credit = (
        "KITTI (Geiger et al. 2012; CC BY-NC-SA 3.0), SemanticKITTI (Behley et al. 2019; "
        "CC BY-NC-SA 4.0), Sydney Urban Objects (Quadros, Underwood and Douillard 2013), LSOOD "
        "(Song et al. 2022) and this project's simulator. For non-commercial use only."
    )

    def __init__(self, data: Path, spec: Data) -> None:
        self.contract = Contract(
            task="classify", classes=CLASSES, cues=True, boxed=BOXED, points=spec.points
        )
        self._spec = spec
        self._epoch = cache(self._make_epoch)
        listing = data / "kitti/drives.txt"
        drives = dict(map(str.split, listing.read_text().splitlines())) if listing.is_file() else {}
        #: (source, drive, loader) for each real scan. With no drive named, a frame is its own.
        self._scans = [
            (
                "kitti",
                drives.get(frame.path.stem, frame.path.stem),
                partial(labelled_scans.from_kitti, frame),
            )
            for frame in kitti.object_frames(data / "kitti", "train")
        ] + [
            ("semantickitti", sequence, partial(labelled_scans.from_semantickitti, path))
            for sequence, paths in semantickitti.scans(data / "semantickitti").items()
            for path in paths
            if sequence != semantickitti.VALIDATION_SEQUENCE
        ]
        if not any(drive in spec.held_back for _, drive, _ in self._scans):
            raise ConfigError(f"data.held_back names no drive or sequence under {data}: name one")
        self._objects = [
            *map(
                objects.read_sydney, sorted(data.glob("sydney-urban-objects-dataset/objects/*.bin"))
            ),
            *map(objects.read_lsood, sorted(data.glob("lsood/*/*.npy"))),
        ]

    def training(self, seed: int, epoch: int) -> Samples:
        return self._epoch(seed, epoch % self._spec.distinct_epochs)

    def validation(self) -> Samples:
        held = (load() for _, drive, load in self._scans if drive in self._spec.held_back)
        return join(cut_samples(scan, self._spec.points) for scan in held)

    def test(self) -> None:
        """Detection is scored on whole frames, through the pipeline."""

    def _make_epoch(self, seed: int, epoch: int) -> Samples:
        return join(self._draw(np.random.default_rng([seed, epoch])))

    def _draw(self, rng: Generator) -> Iterator[Samples]:
        counts = {
            source: int(np.ceil(share * self._spec.scans)) for source, share in _SHARES.items()
        }
        for source, make in (("street", street), ("room", room)):
            for number in range(counts[source]):
                if number % _SCANS_PER_WORLD == 0:
                    world = make(rng)
                lidar, (x, y) = random_lidar(rng), rng.uniform(-0.2, 0.2, 2)
                if source == "room":
                    lidar = replace(lidar, height_m=rng.uniform(0.2, 1.6))
                else:  # In the lane, or now and then among the things beside it.
                    x, y = (
                        rng.uniform(-28, 28),
                        rng.uniform(-1, 1) * rng.choice([1, 12], p=[0.8, 0.2]),
                    )
                cast = world.scan(lidar, x, y, 0, int(rng.integers(2**31)))
                samples = cut_samples(
                    labelled_scans.from_simulation(world, cast), self._spec.points
                )
                yield _thin_out(samples, rng, scenery_share=0.45)
        for source in ("kitti", "semantickitti"):
            usable = [s for s in self._scans if s[0] == source and s[1] not in self._spec.held_back]
            frames = Counter(drive for _, drive, _ in usable)
            # Frames of one drive repeat each other, so those of a long drive count for less.
            weights = np.array([frames[drive] ** -0.5 for _, drive, _ in usable])
            picks = rng.choice(len(usable), counts[source], p=weights / weights.sum())
            for pick, repeats in Counter(picks).items():
                scan = usable[pick][2]()
                for _ in range(repeats):
                    samples = cut_samples(_vary(scan, rng), self._spec.points)
                    yield _thin_out(samples, rng, scenery_share=0.8)
        for _ in range(counts["objects"] if self._objects else 0):
            picks = rng.integers(len(self._objects), size=_OBJECTS_PER_SCAN)
            yield _object_samples([self._objects[i] for i in picks], self._spec.points, rng)


def cut_samples(scan: LabelledScan, points: int) -> Samples:
    """Cluster a scan as the node does, and label each cluster by the points in it."""
    scene = level_scene(scan.xyz, _CONFIG)
    clusters = find_clusters(scene, find_ground(scene, _CONFIG), _CONFIG)
    views = view_clusters(clusters, points, scene.level.height_m)
    owners = len(scan.allowed)
    pairs = np.repeat(np.arange(len(clusters)), clusters.counts) * owners
    pairs += scan.owners[scene.rows[clusters.rows]]
    tally = np.bincount(pairs, minlength=len(clusters) * owners).reshape(-1, owners).astype(float)

    known = tally @ scan.allowed.any(1)
    shares = tally @ scan.allowed / known.clip(1)[:, None]
    # A road user is named only by a cluster that is mostly it, and that is more than a scrap of it.
    owner = tally.argmax(1)
    scrap = tally.max(1) < 0.25 * tally.max(0, initial=0)[owner]
    shares[:, _IS_BOXED] *= (shares[:, _IS_BOXED] > 0.55) & ~scrap[:, None]
    allowed = (shares >= 0.8 * shares.max(1, keepdims=True)) & (shares > 0.2)
    allowed[~allowed.any(1)] = one_of(["unknown"])

    whole = move_boxes(scan.boxes[owner], scene.level.rotation, (0, 0, scene.level.height_m))
    codes = np.full((len(clusters), BOX_CODES), np.nan, np.float32)
    boxed = allowed[:, _IS_BOXED].any(1) & np.isfinite(whole[:, 0])
    codes[boxed] = encode_boxes(whole[boxed], views.boxes[boxed])
    samples = {"points": views.points, "cues": views.cues, "allowed": allowed, "codes": codes}
    return take(samples, known > 0.6 * clusters.counts)


def _thin_out(samples: Samples, rng: Generator, scenery_share: float) -> Samples:
    """Scenery outnumbers road users ten to one, and most of it is easy."""
    wanted = samples["allowed"][:, _IS_BOXED].any(1)
    return take(samples, wanted | (rng.random(len(samples["allowed"])) < scenery_share))


def _sparser(xyz: Floats, rng: Generator) -> Mask:
    """Keep the returns that a sensor with fewer beams or columns would have had."""
    elevation = np.degrees(np.arctan2(xyz[:, 2], np.hypot(xyz[:, 0], xyz[:, 1])))
    every = rng.choice([1, 2, 3, 5], p=[0.55, 0.2, 0.15, 0.1])
    kept = np.floor(elevation / 0.42 + rng.uniform(0, every)) % every == 0
    return np.asarray(kept & (rng.random(len(xyz)) < rng.choice([1, 1, 0.8, 0.5])))


def _vary(scan: LabelledScan, rng: Generator) -> LabelledScan:
    """The same street, mirrored, rescaled, turned, and seen from nearby with another sensor."""
    kept = _sparser(scan.xyz, rng)
    bearing = np.arctan2(scan.xyz[:, 1], scan.xyz[:, 0]) + rng.uniform(0, 1)
    if rng.random() < 0.25:  # Shadows of things in front.
        kept &= bearing % rng.uniform(0.15, 0.6) > rng.uniform(0.01, 0.08)
    scale = rng.uniform(0.93, 1.09)
    matrix = objects.spin(rng)
    shift = rng.normal(0, (0.8, 0.8, 0.15))
    xyz = scan.xyz[kept] @ (scale * matrix.T).astype(np.float32) + shift.astype(np.float32)
    xyz += rng.standard_normal(xyz.shape, np.float32) * np.float32(rng.uniform(0, 0.02))
    boxes = move_boxes(scan.boxes * (*[scale] * 6, 1), matrix, shift)
    return replace(scan, xyz=xyz, owners=scan.owners[kept], boxes=boxes)


def _object_samples(picks: list[tuple[str, Floats]], points: int, rng: Generator) -> Samples:
    """Stand objects around one sensor, each at its own range, less what would count as ground."""
    parts, allowed = [], []
    for name, xyz in picks:
        part = xyz @ objects.spin(rng).T * rng.uniform(0.92, 1.08)
        part[:, 2] += rng.uniform(0, 0.25) - part[:, 2].min()
        kept = (part[:, 2] > _CONFIG.ground.thickness_m) & (
            rng.random(len(part)) < rng.uniform(0.5, 1.5)
        )
        if kept.sum() >= _CONFIG.clusters.min_points:
            parts.append(part[kept])
            allowed.append(
                one_of(
                    [ours for ours, theirs in _OBJECT_CLASSES.items() if name in theirs]
                    or ["unknown"]
                )
            )
    views = objects.view_objects(parts, points, rng.uniform(1.6, 2.6))
    codes = np.full((len(parts), BOX_CODES), np.nan, np.float32)
    return views | {"allowed": np.array(allowed), "codes": codes}
