"""Low and close obstacles cast into real scans, beside Patchwork++: obstacles.py DATA [--tune].

An obstacle is found when 30% of its returns are in objects. Patchwork++ is given the true height,
and is charged only for what it calls ground. A false object is one that is mostly road.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np

from gbnet_ros.cloud import Cloud
from gbnet_ros.config import load_config
from gbnet_ros.datasets import semantickitti
from gbnet_ros.pipeline import Pipeline
from gbnet_ros.utils.arrays import Floats, Ints, Mask
from gbnet_ros.utils.settings import parse_assignments
from gbnet_training.simulation.insertion import Road
from gbnet_training.simulation.scoring import MIN_OBSTACLE_M, MIN_RETURNS
from gbnet_training.simulation.solids import Thing, block

ROAD_IDS = (40, 44, 60)
KEPT_SHARE = 0.3
#: For the table of the smallest obstacle: boxes 0.5 m square, of these heights, at these ranges.
HEIGHTS_M = (0.08, 0.1, 0.15, 0.2, 0.3, 0.5, 0.8)
RANGES_M = (5, 10, 15, 20, 30)


def read(path: Path) -> tuple[Floats, Ints]:
    return np.fromfile(path, "<f4").reshape(-1, 4), semantickitti.read_labels(path)[0]


def in_objects(pipeline: Pipeline, xyz: Floats) -> Ints:
    pipeline.reset()
    return pipeline.process(Cloud(xyz)).instances


def over_patchwork_ground(xyz: Floats, intensities: Floats, height_m: float) -> Mask:
    import pypatchworkpp

    parameters = pypatchworkpp.Parameters()
    parameters.sensor_height = height_m
    finder = pypatchworkpp.patchworkpp(parameters)
    finder.estimateGround(np.column_stack([xyz, intensities]))
    kept = np.ones(len(xyz), bool)
    kept[finder.getGroundIndices().ravel()] = False
    return kept


def false_objects(instances: Ints, is_road: Mask) -> int:
    return int((2 * np.bincount(instances, is_road) > np.bincount(instances))[1:].sum())


def lost(pipeline: Pipeline, paths: list[Path], rounds: int, *, peer: bool) -> dict[str, Mask]:
    """Return, for each group of obstacles, [obstacles, 2]: whether we and the peer lose it."""
    groups = defaultdict(list)
    for number, path in enumerate(paths):
        xyzi, ids = read(path)
        is_road = np.isin(ids, ROAD_IDS)
        road, height_m = Road(xyzi[:, :3], is_road), -float(np.median(xyzi[is_road, 2]))
        for turn in range(rounds):
            scan = road.insert_random(np.random.default_rng([number, turn]))
            ours = in_objects(pipeline, scan.xyz) > 0
            theirs = over_patchwork_ground(scan.xyz, xyzi[:, 3], height_m) if peer else ours
            for owner, thing in enumerate(scan.things):
                rows = np.flatnonzero(scan.owners == owner)
                if len(rows) < MIN_RETURNS:
                    continue
                is_close = np.hypot(*thing.position[:2]) <= 1.2 * road.blind_m
                names = [thing.name, "~ close" if is_close else "~ farther", "~~ all"]
                for name in names if thing.size[2] >= MIN_OBSTACLE_M else ["~~ under 0.2 m"]:
                    groups[name].append([kept[rows].mean() < KEPT_SHARE for kept in (ours, theirs)])
    return {name.strip("~ "): np.array(rows) for name, rows in sorted(groups.items())}


def found_by_size(pipeline: Pipeline, paths: list[Path]) -> Floats:
    """Return [heights, ranges]: the share of boxes that are found, of those that a ray meets.

    It is NaN where the road is too sparsely seen to place one.
    """
    tally = np.zeros((2, len(HEIGHTS_M), len(RANGES_M)))
    for number, path in enumerate(paths):
        xyzi, ids = read(path)
        road = Road(xyzi[:, :3], np.isin(ids, ROAD_IDS))
        for row, tall in enumerate(HEIGHTS_M):
            size = (0.5, 0.5, tall)
            boxes = [(Thing("box", [block((0, 0, tall / 2), size)], size), r) for r in RANGES_M * 3]
            scan = road.insert(np.random.default_rng([number, row]), boxes)
            kept = in_objects(pipeline, scan.xyz) > 0
            for owner, thing in enumerate(scan.things):
                own = kept[scan.owners == owner]
                column = RANGES_M.index(round(np.hypot(*thing.position[:2])))
                tally[:, row, column] += (own.mean() >= KEPT_SHARE, 1) if len(own) else 0
    return np.where(tally[1] > 0, tally[0] / tally[1].clip(1), np.nan)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tune", action="store_true", help="use the training sequences")
    parser.add_argument("--rounds", type=int, default=8, help="draws of obstacles for each scan")
    parser.add_argument("--alone", action="store_true", help="leave Patchwork++ out")
    parser.add_argument("--sizes", action="store_true", help="add the table of height by range")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()

    pipeline = Pipeline(load_config(overrides=parse_assignments(options.set)))
    sequences = semantickitti.scans(options.data / "semantickitti")
    sets = {"SemanticKITTI 08": sequences.pop(semantickitti.VALIDATION_SEQUENCE)}
    if options.tune:
        sets = {"SemanticKITTI, training": [p for paths in sequences.values() for p in paths]}
    else:
        nuscenes = semantickitti.scans(options.data / "nuscenes_as_semantickitti")
        sets["nuScenes"] = [path for paths in nuscenes.values() for path in paths]
    for name, paths in sets.items():
        answers = [(in_objects(pipeline, xyzi[:, :3]), ids) for xyzi, ids in map(read, paths)]
        false = np.mean([false_objects(found, np.isin(ids, ROAD_IDS)) for found, ids in answers])
        total = np.mean([len(np.unique(found)) - 1 for found, _ in answers])
        print(f"{name}: {total:.0f} objects a scan, of which {false:.2f} are false on the road")
        print(f"{'per cent lost':18}{'count':>6}{'ours':>8}" + " Patchwork++" * (not options.alone))
        for group, rows in lost(pipeline, paths, options.rounds, peer=not options.alone).items():
            shares = 100 * rows.mean(0)[: 2 - options.alone]
            print(f"{group:18}{len(rows):6}" + "".join(f"{share:8.1f}" for share in shares))
        if options.sizes:
            print(f"{'per cent found at':18}" + "".join(f"{reach:6} m" for reach in RANGES_M))
            for tall, shares in zip(HEIGHTS_M, found_by_size(pipeline, paths), strict=True):
                print(f"{tall:8.2f} m high   " + "".join(f"{100 * share:8.0f}" for share in shares))


if __name__ == "__main__":
    main()
