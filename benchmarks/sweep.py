"""The whole pipeline in simulated worlds, beside Patchwork++: sweep.py [--first SEED] [--count N].

Patchwork++ is given the true up and height, and is charged only for what it calls ground. Seeds
below 100,000 are for tuning, and those above for reporting.
"""

import argparse
from collections import defaultdict

import numpy as np

from gbnet_ros.config import CropConfig, load_config
from gbnet_ros.pipeline import Pipeline
from gbnet_ros.utils.settings import parse_assignments
from gbnet_training.simulation.scoring import Score, score_ground, score_pipeline
from gbnet_training.simulation.sweep import Trial, trial

_PARTS = ("up", "height", "floor", "person")


def patchwork(scan: Trial) -> Score:
    import pypatchworkpp

    parameters = pypatchworkpp.Parameters()
    parameters.sensor_height, parameters.min_range = scan.height_m, CropConfig().min_range_m
    parameters.enable_RNR = False  # It needs intensities, and these scans have no reflections.
    finder = pypatchworkpp.patchworkpp(parameters)
    finder.estimateGround(scan.levelled - (0, 0, scan.height_m))
    return score_ground(scan, finder.getGroundIndices().ravel())


def summary(scores: list[Score], parts: tuple[str, ...]) -> str:
    shares = (100 * np.mean([getattr(s, part) for s in scores]) for part in ("right", *parts))
    lost, count = sum(len(s.lost) for s in scores), sum(s.obstacles for s in scores)
    return "".join(f"{share:8.1f}" for share in (*shares, 100 * lost / max(count, 1)))


def errors(scores: list[Score]) -> str:
    wrong, lost = sum(not s.right for s in scores), sum(len(s.lost) for s in scores)
    return f"{wrong} worlds wrong and {lost} of {sum(s.obstacles for s in scores)} obstacles lost"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=600)
    for name in ("world", "sensor", "mount"):
        parser.add_argument(f"--{name}", default="", help=f"only this {name}")
    parser.add_argument("--alone", action="store_true", help="leave Patchwork++ out")
    parser.add_argument("--faults", action="store_true", help="list each seed that goes wrong")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()

    pipeline = Pipeline(load_config(overrides=parse_assignments(options.set)))
    ours: dict[tuple[int, str], list[Score]] = defaultdict(list)
    theirs: dict[tuple[int, str], list[Score]] = defaultdict(list)
    for seed in range(options.first, options.first + options.count):
        scan = trial(seed, world=options.world, sensor=options.sensor, mount=options.mount)
        score, peer = score_pipeline(scan, pipeline), None if options.alone else patchwork(scan)
        names = (scan.world, scan.rig.sensor, scan.rig.mount, "all")
        for group in enumerate(names):
            ours[group].append(score)
            theirs[group] += [peer] if peer else []
        faults = [part for part in _PARTS if not getattr(score, part)]
        faults += [f"lost {scan.things[number].name}" for number in score.lost]
        if options.faults and faults:
            print(f"{seed}: {', '.join(names[:3])} at {scan.height_m:.2f} m: {', '.join(faults)}")

    heads = ("right", *_PARTS, "lost") + (() if options.alone else ("P.right", "P.lost"))
    print(f"{'per cent':18}{'worlds':>7}" + "".join(f"{head:>8}" for head in heads))
    for group, scores in sorted(ours.items()):
        peers = summary(theirs[group], ()) if theirs[group] else ""
        print(f"{group[1]:18}{len(scores):7}{summary(scores, _PARTS)}{peers}")
    print(f"ours: {errors(ours[3, 'all'])}")
    if not options.alone:
        print(f"Patchwork++: {errors(theirs[3, 'all'])}")


if __name__ == "__main__":
    main()
