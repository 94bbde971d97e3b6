"""Motion on simulated drives, which the tracker's settings are chosen on.

python benchmarks/motion.py
"""

import json
from collections.abc import Iterator

import numpy as np

from gbnet_ros.evaluation.motion import MotionScore
from gbnet_ros.pipeline import Pipeline
from gbnet_ros.result import Detection, Result
from gbnet_training.simulation import road_users, scenery
from gbnet_training.simulation.lidar import Lidar, World
from gbnet_training.simulation.manoeuvres import Moment, manoeuvre
from gbnet_training.simulation.plan import Plan
from gbnet_training.simulation.street import street

#: A sensor, its speed in m/s, and how far it turns each way. None has odometry.
_DRIVES = (
    (Lidar(), 8.0, 0.2),
    (Lidar(32, 1800, -16, 15, 1.9, 0.025), 14.0, 0.1),
    (Lidar(16, 1800, -15, 15, 0.6, 0.02), 1.5, 0.6),
)
_FRAMES, _SETTLING_FRAMES, _WITHIN_M = 30, 4, 30
_ROAD_USERS = ("car", "truck", "pedestrian", "cyclist")
_MIN_RETURNS, _PURITY = 15, 0.8
_WALKERS = 6


def matched(moment: Moment, result: Result) -> Iterator[tuple[Detection, int, bool]]:
    """Yield each near box that lies on one thing, that thing, and whether it holds most of it."""
    totals = np.bincount(moment.owners)
    for found in result.objects:
        counts = np.bincount(moment.owners[result.instances == found.id], minlength=1)
        thing = int(counts.argmax())
        if np.hypot(*found.center[:2]) < _WITHIN_M and counts[thing] > _PURITY * counts.sum():
            yield found, thing, counts[thing] >= max(totals[thing] / 2, _MIN_RETURNS)


def drives(pipeline: Pipeline) -> dict[str, object]:
    score = MotionScore()
    for seed, (lidar, speed_m_s, yaw_rad) in enumerate(_DRIVES):
        pipeline.reset()
        world = street(np.random.default_rng(seed))
        moments = manoeuvre(world, lidar, _FRAMES, speed_m_s=speed_m_s, yaw_rad=yaw_rad, seed=seed)
        for number, moment in enumerate(moments):
            result = pipeline.process(moment.cloud)
            for found, thing, is_whole in matched(moment, result):
                name = world.things[thing].name
                name = name if name in _ROAD_USERS else "scenery"
                if number >= _SETTLING_FRAMES and (is_whole or name == "scenery"):
                    velocity = np.array(found.ground_velocity or (np.nan,) * 3)
                    score.add_one(name, velocity, moment.velocities[thing])
    return score.figures()


def setting_off(pipeline: Pipeline) -> list[float]:
    """Return how long each person in clear view, 4 to 15 m away, walked before being `moving`."""
    delays_s = []
    for seed, (lidar, _, _) in enumerate(_DRIVES):
        rng, around = np.random.default_rng(seed), np.arange(_WALKERS) * 2 * np.pi / _WALKERS + 0.5
        plan = Plan(rng, free=(1, 1))
        for bearing, range_m in zip(
            around, rng.permutation(np.linspace(4, 15, _WALKERS)), strict=True
        ):
            ahead, person = np.array([np.cos(bearing), np.sin(bearing)]), road_users.pedestrian(rng)
            person.speed_m_s = 1.3
            plan.add(person.place(*range_m * ahead, 0, rng.uniform(0, 2 * np.pi)))
            plan.add(scenery.shed(rng).place(*25 * ahead[::-1], 0, bearing))
        pipeline.reset()
        first = {n: np.inf for n, thing in enumerate(plan.things) if thing.speed_m_s}
        for moment in manoeuvre(World(plan.things), lidar, 24, speed_m_s=1, waiting=1, seed=seed):
            for found, thing, _ in matched(moment, pipeline.process(moment.cloud)):
                if found.moving and thing in first:
                    first[thing] = min(first[thing], moment.walked_s[thing])
        delays_s += [round(float(delay_s), 2) for delay_s in first.values()]
    return sorted(delays_s)


if __name__ == "__main__":
    loaded = Pipeline()
    print(json.dumps(drives(loaded), indent=1))
    print("Seconds until a person who sets off is moving:", setting_off(loaded))
