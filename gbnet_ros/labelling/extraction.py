"""Follows a recording's objects, and keeps a few views of each."""

import re
import zlib
from collections import Counter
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
from gbnet_ros.outputs.staging import JsonLines, write_whole, writing
from gbnet_ros.preprocess.preprocessor import ENVIRONMENTS
from gbnet_ros.result import UNKNOWN, Result
from gbnet_ros.utils.arrays import Floats

INDEX = "examples.jsonl"
_MAX_LENGTH_M = 20.0  # longer than an articulated bus: a wall or a hedge, not worth sorting
_MARGIN_M = 0.15  # Labelled boxes are tight, and range noise puts points just outside them.
_MIN_SHARE_IN_BOX = 0.6  # With less in a true box, a cluster is mostly something else.
_ENDED_AFTER_FRAMES = 40  # 4 s at 10 Hz, so that an occluded object keeps one set of views
_MAX_FOLDER_NAME = 60  # characters, of up to 4 bytes each, within a file system's 255


@dataclass
class _Track:
    key: str
    views: list[Example] = field(default_factory=list)
    names: Counter[str] = field(default_factory=Counter)
    predictions: Counter[str] = field(default_factory=Counter)
    frames: int = 0
    stride: int = 1
    last_frame: int = 0


class Extractor:
    """Writes each track's views into the folder of its class, once the track has ended."""

    def __init__(self, folder: Path, config: Config, views: int, min_points: int) -> None:
        self._folder, self._config, self._views, self._min_points = (
            folder,
            config,
            views,
            min_points,
        )
        self._tracks: dict[int, _Track] = {}
        self._frame = 0
        self.counts: Counter[str] = Counter()

    def add(self, result: Result, source: str, truth: Truth | None) -> None:
        clusters, scale = result.clusters, ENVIRONMENTS[self._config.scene].scale
        views = cluster_features(clusters, 16, result.level.height_m, scale)
        # The network sees clusters, so an object of several is shown by its largest.
        order = np.argsort(clusters.counts)
        largest = dict(zip(result.cluster_ids[order].tolist(), order.tolist(), strict=True))
        true_classes = _TrueClasses(truth, result) if truth else None
        self._frame += 1
        for found in result.objects:
            c = largest[found.id]
            if found.velocity is None and found.id in self._tracks:  # Ids have begun again.
                self._write(self._tracks.pop(found.id))
            if clusters.counts[c] < self._min_points or max(found.size) * scale > _MAX_LENGTH_M:
                continue
            key = f"{zlib.crc32(f'{source} {result.cloud.stamp_ns} {found.center}'.encode()):08x}"
            track = self._tracks.setdefault(found.id, _Track(key))
            span = slice(*clusters.starts[c : c + 2])
            points = clusters.points[span]
            name = true_classes.name(points, found.name, scale) if true_classes else found.name
            track.names[name] += 1
            track.predictions[found.name] += 1
            if track.frames % track.stride == 0:
                kept = thin(points, MAX_POINTS)
                track.views.append(
                    Example(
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
                )
            if len(track.views) > 2 * self._views:  # Stay evenly spread, in bounded memory.
                track.views, track.stride = track.views[::2], 2 * track.stride
            track.frames, track.last_frame = track.frames + 1, self._frame
        for number in [
            n for n, t in self._tracks.items() if t.last_frame < self._frame - _ENDED_AFTER_FRAMES
        ]:
            self._write(self._tracks.pop(number))

    def close(self) -> None:
        while self._tracks:
            self._write(self._tracks.popitem()[1])

    def _write(self, track: _Track) -> None:
        name, guess = (
            _folder_name(own.most_common(1)[0][0]) for own in (track.names, track.predictions)
        )
        slots = np.unique(np.linspace(0, len(track.views) - 1, self._views).round().astype(int))
        # By height first, so that a file manager shows like beside like.
        height_cm = round(100 * max(float(view.points[:, 3].max()) for view in track.views))
        with writing(self._folder):
            (self._folder / name).mkdir(parents=True, exist_ok=True)
            index = JsonLines(self._folder / INDEX)
            for number, slot in enumerate(slots):
                view, file = track.views[slot], f"{height_cm:04d}cm_{track.key}_{number}.png"
                write_whole(
                    self._folder / name / file, view.model_copy(update={"guess": guess}).png()
                )
                index.write(
                    {"file": file, "class": name}
                    | view.model_dump(include={"track", "source", "center"})
                )
            index.close()
        self.counts[name] += len(slots)


class _TrueClasses:
    """Names an object by the true box that holds it."""

    def __init__(self, truth: Truth, result: Result) -> None:
        self._boxes = upright(truth.objects, result.level)
        self._names = Names({}, result.legend.labels)(truth.objects.names)

    def name(self, points: Floats, guess: str, scale: float) -> str:
        near = np.flatnonzero(contains(self._boxes, points.mean(0)[None], _MARGIN_M / scale))
        shares = contains(self._boxes[near], points, _MARGIN_M / scale).mean(1)
        is_inside = shares.max(initial=0) > _MIN_SHARE_IN_BOX
        name = self._names[near[shares.argmax()]] if is_inside else guess
        return guess if name == UNLABELLED else name


def _folder_name(name: str) -> str:
    """A class's name comes from a bag or a bundle, and must stay one folder within ours."""
    return re.sub(r"[^\w-]+", "_", name)[:_MAX_FOLDER_NAME].strip("_") or UNKNOWN
