"""What the network makes of each cluster: its class, and its whole box."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax

from gbnet_ros.arrays import Floats, Ints, Mask
from gbnet_ros.config import Config, ObjectConfig
from gbnet_ros.errors import ModelError
from gbnet_ros.geometry.clusters import Clusters
from gbnet_ros.geometry.views import Views, decode_boxes, view_clusters
from gbnet_ros.inference.backend import Backend, open_backend
from gbnet_ros.inference.bundle import Bundle

UNKNOWN = "unknown"
_SCREEN_CHANCE = 0.04
_SCREEN_POINTS = 300


@dataclass(frozen=True)
class Evidence:
    """What one frame says of K objects, in the levelled frame."""

    chances: Floats  # [K, classes]
    fit: Floats  # [K], the chance that `whole` is right
    seen: Floats  # [K, 7], the box of the points
    whole: Floats  # [K, 7], the box that it would have as a class in `Vocabulary.boxed`

    def take(self, rows: Ints) -> "Evidence":
        return Evidence(self.chances[rows], self.fit[rows], self.seen[rows], self.whole[rows])


@dataclass(frozen=True)
class Vocabulary:
    names: tuple[str, ...]
    boxed: Mask  # [classes]

    @property
    def unknown(self) -> Mask:
        """The chances of an object that has no name."""
        return np.asarray(np.array(self.names) == UNKNOWN)

    @property
    def salient(self) -> frozenset[str]:
        """The classes that pictures and markers write out: road users, or else all named."""
        chosen = np.array(self.names)[self.boxed].tolist() or self.names
        return frozenset(chosen) - {UNKNOWN}

    def name(self, chances: Floats, fit: Floats, min_score: float) -> tuple[Ints, Floats]:
        """Return each object's class and score. A doubtful box lowers the score."""
        classes = chances.argmax(1)
        scores = chances.max(1) * np.where(self.boxed[classes], 0.4 + 0.6 * fit, 1)
        doubtful = scores < min_score
        return np.where(doubtful, self.names.index(UNKNOWN), classes), scores


class Recogniser:
    """Serves any classifier bundle."""

    def __init__(self, config: Config) -> None:
        bundle = Bundle.load(config.model)
        self._manifest = manifest = bundle.manifest
        if manifest.task != "classify":
            raise ModelError(
                f"'{config.model}' is a {manifest.task} bundle: set model to a classifier"
            )
        if manifest.channels != 3:
            raise ModelError(
                f"'{config.model}' needs more than x, y and z: train it on those alone"
            )
        self.backend, self.backend_report = open_backend(bundle, config)
        screen = bundle.screen()
        self._screen = open_backend(screen, config)[0] if screen else None
        names = manifest.classes + (() if UNKNOWN in manifest.classes else (UNKNOWN,))
        self.vocabulary = Vocabulary(names, np.isin(names, manifest.boxed))

    def view(self, clusters: Clusters, sensor_height_m: float) -> Views:
        return view_clusters(clusters, self._manifest.points, sensor_height_m)

    def classify(self, views: Views, counts: Ints, config: ObjectConfig) -> Evidence:
        """Name the nearest clusters, in one batch for each stage. The others are `unknown`."""
        chances = np.zeros((len(counts), len(self.vocabulary.names)))
        evidence = Evidence(chances, np.zeros(len(counts)), views.boxes, views.boxes.copy())
        order = np.argsort(np.hypot(views.boxes[:, 0], views.boxes[:, 1]))
        rows = order[: config.max_named]
        chances[order[config.max_named :]] = self.vocabulary.unknown
        if self._screen and config.screen:
            # A large cluster holds many points' labels, so it always gets the better network.
            passed = counts[rows] > _SCREEN_POINTS
            self._run(self._screen, views, rows[~passed], evidence)
            rows = rows[passed | (chances[rows] @ self.vocabulary.boxed > _SCREEN_CHANCE)]
        self._run(self.backend, views, rows, evidence)
        return evidence

    def _run(self, backend: Backend, views: Views, rows: Ints, evidence: Evidence) -> None:
        if not len(rows):
            return
        manifest = self._manifest
        inputs = {"points": manifest.upright(views.points[rows]), "cues": views.cues[rows]}
        logits, *boxes = backend.run({name: inputs[name] for name in manifest.inputs})
        evidence.chances[rows, : len(manifest.classes)] = softmax(logits, axis=1)
        if boxes:
            evidence.fit[rows] = expit(boxes[0][:, -1])
            evidence.whole[rows] = decode_boxes(boxes[0], views.boxes[rows])
