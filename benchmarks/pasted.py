"""AP on KITTI's `val` objects pasted into SemanticKITTI 08: pasted.py DATA [KEY=VALUE...]."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist

from gbnet_ros.cloud import Cloud
from gbnet_ros.config import load_config
from gbnet_ros.datasets import semantickitti
from gbnet_ros.evaluation.detection import Comparison, average_precision
from gbnet_ros.pipeline import Pipeline
from gbnet_ros.utils.arrays import Floats
from gbnet_ros.utils.settings import parse_assignments
from gbnet_training.datasets.kitti_objects import CutObject, cut_objects
from gbnet_training.datasets.labelled_scans import LabelledScan, from_semantickitti, one_of
from gbnet_training.datasets.pasting import BEAM_STEP_DEG, PasteTarget

#: A box is right if its centre is this near the object's, from above.
WITHIN_M = {"pedestrian": 0.7, "cyclist": 1.0, "car": 1.5, "truck": 3.0}
#: The objects that each scan is offered. Some find no place at their own range.
PER_SCAN = {"pedestrian": 9, "cyclist": 3, "car": 4, "truck": 1}
MIN_RETURNS = 20  # An object with fewer counts neither for nor against.
LABELLED_M = 50  # SemanticKITTI labels nothing farther, so nothing there counts either.
PASTES = 8  # into each scan
FARTHER = (1.0, 1.15)  # than it was scanned, so that its returns are as dense as the scan's


def pasted_scans(
    scans: Iterable[LabelledScan], objects: Sequence[CutObject], pastes: int = PASTES
) -> Iterator[LabelledScan]:
    """Every other object is within 0.5 m of something: the scenery, or another pedestrian."""
    rng = np.random.default_rng(0)
    pools = {name: [thing for thing in objects if thing.name == name] for name in PER_SCAN}
    for scan in scans:
        target = PasteTarget(scan)
        for _ in range(pastes):
            cut = [
                pool[row]
                for name, pool in pools.items()
                for row in rng.choice(len(pool), min(PER_SCAN[name], len(pool)), replace=False)
            ]
            cut = [cut[row] for row in rng.permutation(len(cut))]
            yield target.populate([], 0, rng, cut, farther=FARTHER)


def with_16_beams(scan: LabelledScan, first: int) -> LabelledScan:
    """Keep every fourth of the bands of elevation, each as wide as the gap between two beams."""
    xyz = scan.xyz
    elevation = np.degrees(np.arctan2(xyz[:, 2], np.hypot(xyz[:, 0], xyz[:, 1])))
    kept = np.floor(elevation / BEAM_STEP_DEG) % 4 == first % 4
    return replace(scan, xyz=xyz[kept], owners=scan.owners[kept])


def compare(pipeline: Pipeline, scan: LabelledScan) -> dict[str, Comparison]:
    """The scan's own road users have no boxes, so a box at their returns is not judged."""
    pipeline.reset()
    result = pipeline.process(Cloud(scan.xyz))
    boxes, names = result.boxes(), np.array([found.name for found in result.objects])
    scores = np.array([found.score for found in result.objects])
    returns = np.bincount(scan.owners, minlength=len(scan.boxes))
    has_box, comparisons = np.isfinite(scan.boxes[:, 0]), {}
    for name, within_m in WITHIN_M.items():
        is_class, ours = scan.allowed @ one_of([name]), names == name
        unboxed = scan.xyz[(is_class & ~has_box)[scan.owners]]
        judged = cdist(boxes[ours, :2], unboxed[:, :2]).min(1, initial=np.inf) > within_m
        judged &= np.hypot(*boxes[ours, :2].T) < LABELLED_M
        truth = scan.boxes[is_class & has_box]
        required = returns[is_class & has_box] >= MIN_RETURNS
        required &= np.hypot(*truth[:, :2].T) < LABELLED_M
        comparisons[name] = Comparison(boxes[ours], scores[ours], judged, truth, required)
    return comparisons


def _nearness(within_m: float, first: Floats, second: Floats) -> Floats:
    return np.asarray(2 - cdist(first[:, :2], second[:, :2]) / within_m)


def precisions(pipeline: Pipeline, scans: Iterable[LabelledScan]) -> dict[str, tuple[float, int]]:
    """Return each class's AP, and the number of objects that it is over."""
    frames = [compare(pipeline, scan) for scan in scans]
    return {
        name: (
            average_precision((frame[name] for frame in frames), 1, partial(_nearness, within_m)),
            sum(int(frame[name].required.sum()) for frame in frames),
        )
        for name, within_m in WITHIN_M.items()
    }


def false_people(pipeline: Pipeline, scans: Sequence[LabelledScan]) -> float:
    """Return the pedestrians and cyclists a scan that have no person's returns within 1 m."""
    count = 0
    for scan in scans:
        pipeline.reset()
        people = scan.xyz[(scan.allowed @ one_of(["pedestrian", "cyclist"]))[scan.owners]]
        for found in pipeline.process(Cloud(scan.xyz)).objects:
            if found.name in ("pedestrian", "cyclist"):
                count += not (np.hypot(*(people[:, :2] - found.center[:2]).T) < 1).any()
    return count / len(scans)


def validation_scans(data: Path) -> list[LabelledScan]:
    paths = semantickitti.scans(data / "semantickitti")[semantickitti.VALIDATION_SEQUENCE]
    return [from_semantickitti(path) for path in paths]


def main() -> None:
    data = Path(sys.argv[1])
    pipeline = Pipeline(load_config(overrides=parse_assignments(sys.argv[2:])))
    plain = validation_scans(data)
    scans = list(pasted_scans(plain, cut_objects(data, "val")))
    sparse = map(with_16_beams, scans, range(len(scans)))
    for beams, own in ((64, scans), (16, sparse)):
        for name, (precision, count) in precisions(pipeline, own).items():
            print(f"{beams} beams  {name:12}AP {precision:.3f}  of {count}")
    print(f"false people a scan, with nothing pasted  {false_people(pipeline, plain):.2f}")


if __name__ == "__main__":
    main()
