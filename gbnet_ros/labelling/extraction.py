"""Follows a recording's objects, and keeps a few views of those that are worth sorting."""

import re
import zlib
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from gbnet_ros.config import Config
from gbnet_ros.datasets.truth import UNLABELLED, Truth
from gbnet_ros.evaluation.alignment import upright
from gbnet_ros.evaluation.names import Names
from gbnet_ros.geometry.boxes import contains
from gbnet_ros.geometry.thinning import thin
from gbnet_ros.inference.cluster_features import CONTEXT_CUES, cluster_features
from gbnet_ros.labelling.example import MAX_POINTS, Example, pack
from gbnet_ros.labelling.selection import Sighted, describe, select
from gbnet_ros.labelling.thumbnail import Scene, Surroundings
from gbnet_ros.outputs.staging import JsonLines, write_whole, writing
from gbnet_ros.preprocess.preprocessor import ENVIRONMENTS
from gbnet_ros.result import UNKNOWN, Result

INDEX = "examples.jsonl"
_MAX_LENGTH_M = 20.0  # longer than an articulated bus: a wall or a hedge, not worth sorting
_MARGIN_M = 0.15  # Labelled boxes are tight, and range noise puts points just outside them.
_MIN_SHARE_IN_BOX = 0.6  # With less in a true box, a cluster is mostly something else.
_ENDED_AFTER_FRAMES = 40  # 4 s at 10 Hz, so that an occluded object keeps one set of views
_MAX_FOLDER_NAME = 60  # characters, of up to 4 bytes each, within a file system's 255
_POOL = 4  # Memory is bounded: at this many times the objects asked for, the worse half is dropped.


@dataclass
class _Track:
    key: str
    views: list[tuple[Example, Surroundings]] = field(default_factory=list)
    names: Counter[str] = field(default_factory=Counter)
    predictions: Counter[str] = field(default_factory=Counter)
    scores: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))  # summed
    frames: int = 0
    stride: int = 1
    last_frame: int = 0


class Extractor:
    """Collects tracks, and on `close` writes the chosen ones into the folders of their classes."""

    def __init__(
        self, folder: Path, config: Config, *, views: int, min_points: int, max_objects: int
    ) -> None:
        self._folder, self._config = folder, config
        self._views, self._min_points, self._max_objects = views, min_points, max_objects
        self._ended: list[Sighted] = []
        self._tracks: dict[int, _Track] = {}
        self._frame = 0
        self._known: set[str] = set()
        #: How many objects were followed, and how many of each class were written.
        self.seen = 0
        self.counts: Counter[str] = Counter()

    def add(self, result: Result, source: str, truth: Truth | None) -> None:
        clusters, scale = result.clusters, ENVIRONMENTS[self._config.scene].scale
        views = cluster_features(clusters, 16, result.level.height_m, scale)
        # The network sees clusters, so an object of several is shown by its largest.
        order = np.argsort(clusters.counts)
        largest = dict(zip(result.cluster_ids[order].tolist(), order.tolist(), strict=True))
        true_names = _true_names(truth, result, scale) if truth and len(clusters) else {}
        scene = Scene(result, scale)
        self._frame += 1
        self._known = set(result.legend.labels) - {UNKNOWN}
        for found in result.objects:
            c = largest[found.id]
            if found.velocity is None and found.id in self._tracks:  # Ids have begun again.
                self._end(self._tracks.pop(found.id))
            if clusters.counts[c] < self._min_points or max(found.size) * scale > _MAX_LENGTH_M:
                continue
            key = f"{zlib.crc32(f'{source} {result.cloud.stamp_ns} {found.center}'.encode()):08x}"
            track = self._tracks.setdefault(found.id, _Track(key))
            span = slice(*clusters.starts[c : c + 2])
            points = clusters.points[span]
            name = true_names.get(c, found.name)
            track.names[name] += 1
            track.predictions[found.name] += 1
            track.scores[found.name] += found.score
            if track.frames % track.stride == 0:
                kept = thin(points, MAX_POINTS)
                example = Example(
                    track=track.key,
                    guess="",
                    source=source,
                    center=found.center,
                    scene=self._config.scene,
                    model=self._config.model,
                    sensor_height_m=result.level.height_m,
                    count=len(points),
                    surroundings=views.cues[c, -CONTEXT_CUES:].tolist(),
                    packed=pack(np.column_stack([points[kept], clusters.heights[span][kept]])),
                )
                track.views.append((example, scene.around(example.points)))
            if len(track.views) > 2 * self._views:  # Stay evenly spread, in bounded memory.
                track.views, track.stride = track.views[::2], 2 * track.stride
            track.frames, track.last_frame = track.frames + 1, self._frame
        for number in [
            n for n, t in self._tracks.items() if t.last_frame < self._frame - _ENDED_AFTER_FRAMES
        ]:
            self._end(self._tracks.pop(number))

    def close(self) -> None:
        while self._tracks:
            self._end(self._tracks.popitem()[1])
        for number, group in enumerate(select(self._ended, self._max_objects), 1):
            for rank, found in enumerate(group, 1):
                self._write(found, number, rank)

    def _end(self, track: _Track) -> None:
        name, guess = (own.most_common(1)[0][0] for own in (track.names, track.predictions))
        # The mean score of the track's class, which is 0 in a frame that gave it another.
        doubt = 1 - track.scores[name] / track.frames
        slots = np.unique(np.linspace(0, len(track.views) - 1, self._views).round().astype(int))
        views = [
            (example.model_copy(update={"guess": _folder_name(guess)}), surroundings)
            for example, surroundings in (track.views[slot] for slot in slots)
        ]
        descriptor = describe([view for view, _ in views], ENVIRONMENTS[self._config.scene].scale)
        nameless = name not in self._known
        self._ended.append(
            Sighted(_folder_name(name), views, doubt, nameless, track.frames, descriptor)
        )
        self.seen += 1
        if len(self._ended) >= _POOL * self._max_objects:
            groups = select(self._ended, len(self._ended) // 2)
            self._ended = [found for group in groups for found in group]

    def _write(self, found: Sighted, group: int, rank: int) -> None:
        """A file manager sorts by name, so that puts like beside like, and the doubtful first."""
        digits, folder = len(str(self._max_objects)), self._folder / found.name
        with writing(self._folder):
            folder.mkdir(parents=True, exist_ok=True)
            index = JsonLines(self._folder / INDEX)
            for number, (view, surroundings) in enumerate(found.views):
                file = f"{group:0{digits}d}-{rank:0{digits}d}_{view.track}_{number}.png"
                write_whole(folder / file, view.png(surroundings))
                index.write(
                    {"file": file, "class": found.name}
                    | view.model_dump(include={"track", "source", "center"})
                    | {"group": group, "doubt": round(found.doubt, 3)}
                )
            index.close()
        self.counts[found.name] += 1


def _true_names(truth: Truth, result: Result, scale: float) -> dict[int, str]:
    """Name each true box's largest cluster, by its number.

    The other clusters in the box are fragments. Taught as whole objects, they would be published.
    """
    clusters, named = result.clusters, {}
    middles = np.add.reduceat(clusters.points, clusters.starts[:-1]) / clusters.counts[:, None]
    boxes, margin_m = upright(truth.objects, result.level), _MARGIN_M / scale
    names = Names({}, result.legend.labels)(truth.objects.names)
    for box, name, holds in zip(boxes, names, contains(boxes, middles, margin_m), strict=True):
        for c in sorted(np.flatnonzero(holds).tolist(), key=lambda c: -clusters.counts[c]):
            points = clusters.points[slice(*clusters.starts[c : c + 2])]
            if (
                name != UNLABELLED
                and contains(box[None], points, margin_m).mean() > _MIN_SHARE_IN_BOX
            ):
                named[c] = name
                break
    return named


def _folder_name(name: str) -> str:
    """A class's name comes from a bag or a bundle, and must stay one folder within ours."""
    return re.sub(r"[^\w-]+", "_", name)[:_MAX_FOLDER_NAME].strip("_") or UNKNOWN
