"""Part labels for the objects whose class a part bundle knows."""

from collections.abc import Sequence

import numpy as np

from gbnet_ros.config import Config
from gbnet_ros.detection.candidates import Instances
from gbnet_ros.errors import ModelError
from gbnet_ros.geometry.sampling import nearest_picks
from gbnet_ros.inference.backend import open_backend
from gbnet_ros.inference.bundle import Bundle
from gbnet_ros.inference.cluster_features import cluster_features
from gbnet_ros.utils.arrays import Ints

NO_PART = "none"


class PartLabeller:
    def __init__(self, config: Config, classes: Sequence[str]) -> None:
        bundle = Bundle.serving(config.part_model, "parts", "part_model")
        self._manifest = manifest = bundle.manifest
        known = list(manifest.categories)
        self._categories = np.array(
            [known.index(name) if name in known else -1 for name in classes]
        )
        if self._categories.max() < 0:
            raise ModelError(
                f"'{config.part_model}' knows no class of the detector: it has parts for "
                f"{', '.join(known)}"
            )
        self._backend, _ = open_backend(bundle, config)
        self._own_parts = np.array(
            [np.isin(range(len(manifest.classes)), p) for p in manifest.categories.values()]
        )
        self.names = (NO_PART, *manifest.classes)
        self._warm_up()

    def label(self, instances: Instances, classes: Ints, count: int) -> Ints:
        """Return the part of each of the frame's `count` points, as an index into `names`."""
        labels = np.zeros(count, np.uint32)
        categories = self._categories[classes]
        wanted = np.where(categories[instances.owners] >= 0, instances.owners, -1)
        shapes, objects = instances.clusters.regroup(instances.clusters.spread(wanted))
        if not len(shapes):
            return labels
        features = cluster_features(shapes, self._manifest.points, 0.0)
        category = np.eye(len(self._own_parts), dtype=np.float32)[categories[objects]]
        (logits,) = self._backend.run(
            {"points": self._manifest.upright(features.points), "category": category}
        )
        parts = np.where(self._own_parts[categories[objects], None], logits, -np.inf).argmax(-1)
        slots = nearest_picks(shapes.points, shapes.starts, features.picks)
        labels[shapes.rows] = 1 + parts[shapes.spread(np.arange(len(shapes))), slots]
        return labels

    def _warm_up(self) -> None:
        """The pipeline's warm-up cloud may hold nothing that has parts."""
        points = np.zeros((1, self._manifest.points, 3), np.float32)
        self._backend.run(
            {"points": points, "category": np.eye(1, len(self._own_parts), dtype=np.float32)}
        )
        nearest_picks(points[0], np.array([0, 1]), np.zeros((1, 1), np.int64))
