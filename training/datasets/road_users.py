"""The street's scans again, crowded with road users, for the proposer and the confirmer."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from numpy.random import Generator

from gbnet_ros.detection.proposals import Proposer
from gbnet_ros.errors import ConfigError
from gbnet_ros.inference.bundle import Bundle, Contract
from gbnet_ros.inference.onnx_runtime import OnnxRuntime

from ..crop_loss import CROPS
from ..recipe import Recipe
from ..samples import Samples, join
from . import labelled_scans
from .base import Dataset
from .crop_samples import CROP_CLASSES, LabelledGrid
from .kitti_objects import CutObject, cut_objects
from .labelled_scans import BOXED, LabelledScan, one_of
from .pasting import PasteTarget
from .street import Street, augment, simulate

#: The scans of an epoch from each source, as multiples of `data.scans`.
_SHARES = {
    "street": 0.13,
    "hall": 0.07,
    "kitti": 0.2,
    "semantickitti": 0.46,
    "pandaset": 0.09,
    "wads": 0.05,
}
#: Cut objects in a full training scan, on average, and in a validation scan: a town's.
_PASTED: dict[str, float] = {"pedestrian": 20, "cyclist": 7, "car": 14, "truck": 3}
_PASTED_IN_VALIDATION = {"pedestrian": 4, "cyclist": 1, "car": 4, "truck": 0.5}
_OTHERS_PASTED = (8, 8)  # from the object sets and from the simulator, many of them look-alikes
_KITTI_CROWDING = 0.4  # Its scans are labelled only ahead.
_VIEWS = 2  # Pasting is slow, so each pasted scan is augmented this many times.
_VALIDATION_PASTES = 6
# Real scenery is scarce. Stretched, its bushes and trunks come in a person's size more often.
_STRETCHED_SHARE, _STRETCH = 0.4, (0.72, 1.35)
_SEED_SHARES = (0.3, 0.25)  # of the seeds at vehicles and at scenery, which are most


class RoadUsers(Street):
    """The `street` set with KITTI's cut objects, and with PandaSet and WADS if they are present."""

    name = "road_users"
    objective = CROPS
    credit = Street.credit.replace(
        " and this",
        ", PandaSet (Xiao et al. 2021; CC BY 4.0 with added terms), WADS (Kurup and Bos 2021; "
        "non-commercial) and this",
    )

    def __init__(self, data: Path, recipe: Recipe) -> None:
        Dataset.__init__(self, data, recipe)
        self._spec = spec = recipe.data
        if spec.task not in ("propose", "confirm") or (spec.task == "confirm") != bool(
            spec.proposer
        ):
            raise ConfigError("set data.task to propose, or to confirm with a data.proposer")
        self.contract = Contract(
            task=spec.task, classes=CROP_CLASSES, cues=True, boxed=BOXED, points=spec.points
        )
        self._open(data)
        self._cut = [] if spec.simulated_only else cut_objects(data, "train")
        if not spec.simulated_only:
            self._scans += [
                ("pandaset", path.stem.split("_")[0], partial(labelled_scans.from_pandaset, path))
                for path in sorted(data.glob("pandaset/velodyne/*.bin"))
            ]
            self._scans += [
                ("wads", "wads", partial(labelled_scans.from_semantickitti, path))
                for path in sorted(data.glob("wads/sequences/*/velodyne/*.bin"))
            ]

    def validation(self) -> Samples:
        rng = np.random.default_rng(0)
        return join(self._crops(scan, rng, training=False) for scan in self.validation_scans(rng))

    def validation_scans(self, rng: Generator) -> Iterator[LabelledScan]:
        """Yield the held-back scans with the held-back drives' objects in them."""
        pools = self._pools(held_back=True)
        for scan in self._held_back_scans():
            if self._spec.simulated_only:
                yield scan
                continue
            target = PasteTarget(scan)
            for _ in range(_VALIDATION_PASTES):
                cut = _choose(pools, _PASTED_IN_VALIDATION, 1, rng)
                yield augment(target.populate([], 0, rng, cut), rng)

    @cached_property
    def _proposer(self) -> Proposer:
        bundle = Bundle.serving(self._spec.proposer, "propose", "data.proposer")
        return Proposer(OnnxRuntime(bundle.graph(), 1, bundle.manifest), bundle.manifest)

    def _pools(self, *, held_back: bool) -> dict[str, list[CutObject]]:
        own = [thing for thing in self._cut if (thing.drive in self._spec.held_back) == held_back]
        return {name: [thing for thing in own if thing.name == name] for name in BOXED}

    def _draw(self, rng: Generator) -> Iterator[Samples]:
        pools = self._pools(held_back=False)
        for source, count in self._counts(_SHARES).items():
            scans = (
                simulate(source, count, rng, crowded=True)
                if source in ("street", "hall")
                else self._pasted(source, count, pools, rng)
            )
            if self._spec.simulated_only:  # Casting rays is slow too.
                scans = (view for scan in scans for view in (scan, augment(scan, rng)))
            yield from (self._crops(scan, rng, training=True) for scan in scans)

    def _pasted(
        self, source: str, count: int, pools: dict[str, list[CutObject]], rng: Generator
    ) -> Iterator[LabelledScan]:
        for scan, repeats in self._drawn(source, -(-count // _VIEWS), rng):
            target = PasteTarget(_stretched(scan, rng) if rng.random() < _STRETCHED_SHARE else scan)
            for _ in range(repeats):
                crowding = rng.uniform(0.4, 1.6) * (_KITTI_CROWDING if source == "kitti" else 1)
                real, simulated = rng.poisson(np.multiply(_OTHERS_PASTED, crowding))
                cut = _choose(pools, _PASTED, crowding, rng)
                pasted = target.populate(self._pick(real, rng), simulated, rng, cut)
                yield from (augment(pasted, rng) for _ in range(_VIEWS))

    def _crops(self, scan: LabelledScan, rng: Generator, *, training: bool) -> Samples:
        grid = LabelledGrid(scan, rng)
        if self.contract.task == "confirm":
            return grid.proposal_samples(self.contract, self._proposer, more=training)
        return grid.seed_samples(self.contract, _SEED_SHARES if training else (0.5, 0.5))


def _choose(
    pools: dict[str, list[CutObject]], means: dict[str, float], crowding: float, rng: Generator
) -> list[CutObject]:
    chosen = [
        pool[row].varied(rng)
        for name, pool in pools.items()
        if pool
        for row in rng.integers(len(pool), size=rng.poisson(means[name] * crowding))
    ]
    return [chosen[row] for row in rng.permutation(len(chosen))]


def _stretched(scan: LabelledScan, rng: Generator) -> LabelledScan:
    """Stretch a scan along each axis. Its road users lose their shapes, and so their labels."""
    stretch = np.exp(rng.uniform(np.log(_STRETCH[0]), np.log(_STRETCH[1]), (3,))).astype(np.float32)
    is_scenery = ~(scan.allowed @ one_of(BOXED))
    return replace(scan, xyz=scan.xyz * stretch, allowed=scan.allowed & is_scenery[:, None])
