"""Samples for the point labeller: tiles of segments, cut by the node's own code."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from numpy.random import Generator

from gbnet_ros.config import Config
from gbnet_ros.datasets import pandaset
from gbnet_ros.inference.bundle import Contract
from gbnet_ros.inference.segment_input import CLUSTER_SHAPES, FEATURES, input_shapes, segment_input
from gbnet_ros.inference.segments import cut_segments
from gbnet_ros.preprocess.preprocessor import preprocess
from gbnet_ros.result import UNKNOWN

from ..recipe import Recipe
from ..samples import Samples, join, take
from ..segment_loss import SEGMENT_LABELS
from .kitti_objects import CutObject, cut_objects
from .labelled_scans import CLASSES, LabelledScan, one_of
from .pasting import PasteTarget
from .scan_views import other_view, with_beam_offsets
from .street import Street, simulate

_CONFIG = Config()
_CELL_M = 1.0  # at the sensor, and so 2 m at a range of 60 m
#: The scans of an epoch from each source, as shares of `data.scans`.
_SHARES = {"semantickitti": 0.54, "pandaset": 0.12, "kitti": 0.08, "street": 0.21, "hall": 0.05}
_BLINKERED_SHARE = 0.4  # of the training tiles
_VIEWS_PER_DRAW = 3  # Reading and pasting cost more than a new view of their result.
_PASTED_SHARE = 0.7
_PASTED_OBJECTS = (14, 6, 6)  # on average: of Sydney and LSOOD, simulated, and of KITTI


class StreetSegments(Street):
    """The sets of `Street`; and PandaSet and KITTI's cut objects, if they are present."""

    name = "street_segments"
    credit = "PandaSet (Xiao et al. 2021; CC BY 4.0 with added terms), " + Street.credit

    def __init__(self, data: Path, recipe: Recipe) -> None:
        super().__init__(data, recipe)
        spec, self.objective = recipe.data, SEGMENT_LABELS
        self.contract = Contract(
            task="scene",
            classes=CLASSES,
            points=spec.points,
            channels=FEATURES,
            normalisation="segments",
            voxel_m=_CELL_M,
            input_shapes=input_shapes(spec.points, recipe.network.pae.partners),
        )
        self._cut: list[CutObject] = []
        if not spec.simulated_only:
            self._scans += [
                ("pandaset", drive, partial(_from_pandaset, path))
                for drive, paths in pandaset.scans(data / "pandaset").items()
                for path in paths
            ]
            cut = cut_objects(data, "train") if (data / "kitti_objects").is_dir() else []
            self._cut = [thing for thing in cut if thing.drive not in spec.held_back]

    def training(self, seed: int, epoch: int) -> Samples:
        """Some tiles lack the shapes of whole clusters, by which a few places are soon known."""
        samples = self._epoch(seed, epoch % self.recipe.data.distinct_epochs)
        points, rng = samples["points"].copy(), np.random.default_rng([seed, epoch, 1])
        points[rng.random(len(points)) < _BLINKERED_SHARE, :, CLUSTER_SHAPES] = 0
        return samples | {"points": points}

    def validation(self) -> Samples:
        return join(tiles for scan in self._held_back_scans() for tiles in self._tiles(scan))

    def _draw(self, rng: Generator) -> Iterator[Samples]:
        """Half precision halves the memory, and holds a tile's rows exactly."""
        for source, count in self._counts(_SHARES).items():
            for scan in self._views(source, count, rng):
                for tiles in self._tiles(scan):
                    yield {k: v.astype(np.float16) for k, v in tiles.items() if k != "truth"}

    def _views(self, source: str, count: int, rng: Generator) -> Iterator[LabelledScan]:
        if source in ("street", "hall"):
            yield from (with_beam_offsets(scan, rng) for scan in simulate(source, count, rng))
        for scan, repeats in self._drawn(source, -(-count // _VIEWS_PER_DRAW), rng):
            target = PasteTarget(scan) if source != "kitti" else None
            for _ in range(repeats):
                real, simulated, cut = rng.poisson(_PASTED_OBJECTS)
                pasted = scan
                if target and rng.random() < _PASTED_SHARE:
                    things = self._pick_cut(cut, rng)
                    pasted = target.populate(self._pick(real, rng), simulated, rng, things)
                yield from (other_view(pasted, rng) for _ in range(_VIEWS_PER_DRAW))

    def _pick_cut(self, count: int, rng: Generator) -> list[CutObject]:
        """Each class is as likely as another."""
        if not self._cut:
            return []
        sizes = Counter(thing.name for thing in self._cut)
        odds = np.array([1 / (sizes[thing.name] * len(sizes)) for thing in self._cut])
        return [self._cut[row].varied(rng) for row in rng.choice(len(odds), count, p=odds)]

    def _tiles(self, scan: LabelledScan) -> Iterator[Samples]:
        """Yield the scan's tiles, unless nothing stands in it. Each segment is scored in one."""
        frame = preprocess(scan.xyz, _CONFIG)
        clusters = frame.clusters()
        if not len(clusters):
            return
        segments = cut_segments(clusters, _CELL_M)
        tiled = segment_input(segments, frame.level.eye[2], self.contract.inputs)
        things = frame.gather(scan.owners)[clusters.rows[: len(segments.owners)]]
        labels, kinds = np.unique(scan.allowed, axis=0, return_inverse=True)
        pairs = tiled.slots[segments.owners] * len(labels) + kinds.ravel()[things]
        tally = np.bincount(pairs, minlength=tiled.segments.size * len(labels))
        tally = tally.reshape(*tiled.segments.shape, -1).astype(np.float32)
        counts = tally @ labels.any(1)
        samples = tiled.tensors | {
            "shares": tally @ labels / counts.clip(1)[..., None],
            "counts": counts.clip(max=np.finfo(np.float16).max),
            "truth": tally @ (labels & (labels.sum(1, keepdims=True) == 1)),
        }
        yield take(samples, counts.any(1))


def _from_pandaset(path: Path) -> LabelledScan:
    xyz, ids = pandaset.read_scan(path)
    present, owners = np.unique(ids, return_inverse=True)
    named = [(UNKNOWN if name == "ground" else name, own) for name, own in pandaset.IDS.items()]
    allowed = np.array([one_of(name for name, own in named if id_ in own) for id_ in present])
    return LabelledScan(xyz, owners, allowed, np.full((len(present), 7), np.nan))
