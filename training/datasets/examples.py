"""A folder that `gbnet extract` wrote and a person sorted, for teaching a bundle new classes."""

import zlib
from collections import defaultdict
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator

from gbnet_ros.config import Config
from gbnet_ros.errors import InputError
from gbnet_ros.geometry.boxes import longest_first, turn, yaw_matrix
from gbnet_ros.geometry.clusters import Clusters
from gbnet_ros.inference.bundle import SCREEN, Bundle, Contract
from gbnet_ros.inference.cluster_features import BOX_CODES, CONTEXT_CUES, cluster_features
from gbnet_ros.labelling.example import Example
from gbnet_ros.preprocess.preprocessor import ENVIRONMENTS, preprocess
from gbnet_ros.result import UNKNOWN

from .. import objectives
from ..checkpoint import Checkpoint
from ..recipe import Data, Network, Recipe, Schedule
from ..samples import Samples, join
from .base import Dataset
from .street import simulate

_MIN_TRACKS = 3  # one to validate on, and two to learn what varies
# An epoch's samples: of each new class, of each old class with corrections, and of all the rest.
_SAMPLES_PER_TAUGHT_CLASS = 1200
_SAMPLES_PER_CORRECTED_CLASS = 300
_OTHER_SAMPLES = 2000
_SAMPLES_PER_CORRECTION = 20  # With more, one moved object would change its whole kind.
_REPLAYED_SCANS = 48
_SIZE_QUANTILE = 0.7  # Most views are partial, so a class's usual size is that of larger ones.
_STANDING_GAP_M = 0.5  # An object whose lowest point is below this stands on the ground.
_MIN_ALLOWED_PROB = 0.3  # the node's default least score


class Examples(Dataset):
    """Fine-tuning that leaves the old network as it is, and trains an adapter beside it.

    The adapter adds only to the logits of the classes that examples were moved to, so the odds
    among all others stay exactly the old model's. Knowledge distillation keeps it from claiming
    too much: the old probabilities are the targets for examples that were not moved, and for
    replayed clusters of simulated streets.
    """

    name = "examples"
    objective = objectives.DISTILLATION
    exports_bundle = True

    def __init__(self, folder: Path, recipe: Recipe) -> None:
        self._examples, self._names = _read_folder(folder)
        first = self._examples[0]
        if len({example.scene for example in self._examples}) > 1:
            raise InputError(f"{folder} mixes examples of several presets: keep one")
        start_from = recipe.schedule.start_from or first.model or "lidar"
        self._base = Checkpoint.of_bundle(start_from)
        old = self._base.record.contract
        if old.task != "classify" or not old.cues:
            raise InputError(
                f"'{start_from}' is not a classifier with cues: set schedule.start_from"
            )
        # With no model of its own, a preset borrows only the features of one.
        self._keeps = bool(first.model or recipe.schedule.start_from)
        kept = old.classes if self._keeps else (UNKNOWN,)
        spelling = {name.lower(): name for name in kept}
        self._names = [spelling.get(name.lower(), name) for name in self._names]
        new = tuple(sorted(set(self._names) - set(kept)))
        self.contract = old.model_copy(
            update={
                "classes": kept + new,
                "boxed": old.boxed if self._keeps else (),
                "taught": (old.taught if self._keeps else {})
                | {name: self._usual_size(name) for name in new},
                "scale": old.scale if self._keeps else ENVIRONMENTS[first.scene].scale,
            }
        )
        self.credit = (
            f"{len(self._examples)} of your examples, on a model of: {self._base.record.credit}"
        )
        listing = sorted(
            zip(self._names, (example.track for example in self._examples), strict=True)
        )
        data = recipe.data.model_copy(
            update={"sorting": f"{zlib.crc32(repr(listing).encode()):08x}"}
        )
        self._taught = np.array(
            [n in new or n != e.guess for n, e in zip(self._names, self._examples, strict=True)]
        )
        network, schedule = self._with_adapter(recipe.schedule, start_from)
        super().__init__(folder, Recipe(data=data, network=network, schedule=schedule))
        self._held = self._hold_back(folder, recipe.data, new)

    def training(self, seed: int, epoch: int) -> Samples:
        rng, names = np.random.default_rng([seed, epoch]), np.array(self._names)
        groups = [(~self._taught, _OTHER_SAMPLES)]
        for name in sorted(set(names[self._taught])):
            moved = self._taught & (names == name)
            corrected = min(
                _SAMPLES_PER_CORRECTED_CLASS, _SAMPLES_PER_CORRECTION * int(moved.sum())
            )
            groups.append(
                (moved, _SAMPLES_PER_TAUGHT_CLASS if name in self.contract.taught else corrected)
            )
        picks = [
            rng.choice(rows, count)
            for mask, count in groups
            if len(rows := np.flatnonzero(mask & ~self._held))
        ]
        own = self._samples(np.concatenate(picks), rng)
        return (
            join([own, self._replayed])
            if self._keeps and self._examples[0].scene == "street"
            else own
        )

    def validation(self) -> Samples:
        return self._samples(np.flatnonzero(self._held), None)

    def companions(self) -> list[Path]:
        """All of the old bundle's. With no new class, its screen would only hide corrections."""
        stages = Bundle.load(self.recipe.schedule.start_from).stages()[1:] if self._keeps else []
        return [
            stage.file(path.name)
            for stage in stages
            for path in sorted(stage.folder.iterdir())
            if (self.contract.taught or stage.folder.name != SCREEN) and path.is_file()
        ]

    def _with_adapter(self, schedule: Schedule, start_from: str) -> tuple[Network, Schedule]:
        """Give the old network an adapter for the taught classes, and freeze its earlier ones."""
        network, moved = self._base.record.recipe.network, set(np.array(self._names)[self._taught])
        rows = tuple(n for n, name in enumerate(self.contract.classes) if name in moved)
        earlier = network.head.adapters
        # Dropout would pull the old classes away from the old model's probabilities.
        head = network.head.model_copy(update={"dropout": 0, "adapters": (*earlier, rows)})
        frozen = (*schedule.frozen, *(f"adapter{number}" for number in range(len(earlier))))
        return (
            network.model_copy(update={"head": head}),
            schedule.model_copy(update={"start_from": start_from, "frozen": frozen}),
        )

    def _usual_size(self, name: str) -> tuple[float, ...]:
        """Return a new class's length, width and height."""
        sizes, scale = [], ENVIRONMENTS[self._examples[0].scene].scale
        for rows in (
            e.points for e, own in zip(self._examples, self._names, strict=True) if own == name
        ):
            length, width, height = longest_first(
                cluster_features(_cluster(rows), 48, 0.0, scale).boxes
            )[0, 3:6]
            sizes.append(
                (
                    length,
                    width,
                    rows[:, 3].max() if rows[:, 3].min() < _STANDING_GAP_M / scale else height,
                )
            )
        return tuple(np.quantile(sizes, _SIZE_QUANTILE, axis=0).round(3).tolist())

    def _hold_back(self, folder: Path, spec: Data, new: tuple[str, ...]) -> np.ndarray:
        """Keep some whole tracks of each class for validation."""
        tracks, names = np.array([e.track for e in self._examples]), np.array(self._names)
        held: list[str] = []
        for name in sorted(set(self._names)):
            own = np.random.default_rng(0).permutation(np.unique(tracks[names == name]))
            if name in new and len(own) < _MIN_TRACKS:
                raise InputError(
                    f"{folder / name} has views of {len(own)} tracks: give a new class at least "
                    f"{_MIN_TRACKS}, and better ten"
                )
            held += own[: max(round(spec.validation_share * len(own)), name in new)].tolist()
        if not held or not self._taught.any():
            raise InputError(
                f"{folder} has nothing to learn: move thumbnails to the right class, or a new one"
            )
        return np.isin(tracks, held)

    def _samples(self, rows: np.ndarray, rng: Generator | None) -> Samples:
        samples = join(_view(self._examples[row], self.contract, rng) for row in rows)
        named = np.array(self._names)[rows, None] == np.array(self.contract.classes)
        trusted = self._taught[rows, None] | (not self._keeps)
        class_probs = (
            named if trusted.all() else np.where(trusted, named, self._teacher_probs(samples))
        )
        return self._with_targets(samples, class_probs) | {"allowed": named}

    @cached_property
    def _replayed(self) -> Samples:
        rng, parts = np.random.default_rng(0), []
        for scan in (
            *simulate("street", _REPLAYED_SCANS, rng, crowded=True),
            *simulate("hall", _REPLAYED_SCANS // 4, rng, crowded=True),
        ):
            frame = preprocess(scan.xyz, Config())
            views = cluster_features(frame.clusters(), self.contract.points, frame.level.height_m)
            parts.append({"points": views.points, "cues": views.cues})
        return self._with_targets(samples := join(parts), self._teacher_probs(samples))

    @torch.no_grad()
    def _teacher_probs(self, samples: Samples) -> np.ndarray:
        model = self._base.model()
        batches = zip(
            *(torch.from_numpy(samples[key]).split(256) for key in ("points", "cues")), strict=True
        )
        class_probs = torch.cat([model(*batch)[0] for batch in batches]).softmax(-1).numpy()
        return np.pad(class_probs, ((0, 0), (0, len(self.contract.classes) - class_probs.shape[1])))

    @staticmethod
    def _with_targets(samples: Samples, class_probs: np.ndarray) -> Samples:
        codes = np.full((len(class_probs), BOX_CODES), np.nan, np.float32)
        return samples | {
            "class_probs": class_probs.astype(np.float32),
            "allowed": class_probs > _MIN_ALLOWED_PROB,
            "codes": codes,
        }


def _read_folder(folder: Path) -> tuple[list[Example], list[str]]:
    """Return the examples and their classes. Moving one view of a track moves them all."""
    paths = [
        p
        for p in sorted(folder.glob("*/**/*.png"))
        if not any(s[0] == "." for s in p.relative_to(folder).parts)
    ]
    if not paths:
        raise InputError(f"{folder} has no CLASS/*.png: name a folder that `gbnet extract` wrote")
    examples, names = (
        [Example.load(path) for path in paths],
        [p.relative_to(folder).parts[0].strip() for p in paths],
    )
    moves: dict[str, dict[str, Path]] = defaultdict(dict)
    for example, name, path in zip(examples, names, paths, strict=True):
        if name != example.guess:
            moves[example.track][name] = path
    if split := next((own for own in moves.values() if len(own) > 1), None):
        raise InputError(
            f"{' and '.join(map(str, split.values()))} show one object: put them in one class"
        )
    return examples, [
        next(iter(moves[e.track]), name) for e, name in zip(examples, names, strict=True)
    ]


def _view(example: Example, contract: Contract, rng: Generator | None) -> Samples:
    rows, around, height_m = (
        example.points.copy(),
        np.array(example.surroundings),
        example.sensor_height_m,
    )
    thinned = example.count / len(rows)
    if rng is not None:
        rows, height_m = _augment(rows, rng), height_m * rng.uniform(0.85, 1.15)
        if rng.random() < 0.5:  # The same thing will stand elsewhere.
            around[1:] = rng.uniform(-1, 2.5, 4).clip((-1, -1, 0, 0), (1, 1, 1.5, 1.5)) * (
                1,
                1,
                1,
                rng.random() < 0.3,
            )
    # Repeated points count again, which restores the cues of a cluster that was stored thinned.
    rows = np.resize(rows, (round(len(rows) * thinned), 4))
    views = cluster_features(_cluster(rows), contract.points, height_m, contract.scale)
    views.cues[0, -CONTEXT_CUES:] = around
    return {"points": views.points, "cues": views.cues}


def _cluster(rows: np.ndarray) -> Clusters:
    return Clusters.group(rows[:, :3].copy(), rows[:, 3].copy(), np.zeros(len(rows), np.int32), 1)


def _augment(rows: np.ndarray, rng: Generator) -> np.ndarray:
    """The same object, mirrored, turned, nearer or farther, and perhaps partly hidden."""
    middle = rows[:, :2].mean(0)
    bearing, farther = np.arctan2(middle[1], middle[0]), np.exp(rng.normal(0.1, 0.25))
    own = turn(rows[:, :2] - middle, -bearing) * (1, rng.choice([-1, 1]))
    # Farther off, whole rings of returns go missing, and the rest thin out.
    rings = np.unique(
        np.round(rows[:, 2] / np.ptp(rows[:, 2]).clip(1e-3) * 14), return_inverse=True
    )[1]
    kept = (rng.random(rings.max() + 1)[rings] < 1 / farther) & (
        rng.random(len(rows)) < 1 / farther
    )
    kept &= own[:, 1] <= np.quantile(own[:, 1], min(1, rng.uniform(0.7, 2.2)))
    kept |= kept.sum() < 6
    stretch, size = rng.uniform(0.93, 1.07, 3), np.ptp(rows[:, :3], axis=0).max()
    xyz = np.column_stack([turn(own, rng.normal(0, 0.2)), rows[:, 3]]) * stretch
    xyz += rng.normal(0, 0.008 * size, xyz.shape) + (
        np.hypot(*middle) * farther,
        0,
        rng.normal(0, 0.03 * size),
    )
    ground = (rows[:, 2] - rows[:, 3]).mean()
    placed = xyz @ yaw_matrix(bearing).T + (0, 0, ground)
    return np.column_stack([placed, xyz[:, 2]])[kept].astype(np.float32)
