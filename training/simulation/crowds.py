"""The hard cases: people against walls, cars, trunks and each other, and vehicles by hedges."""

import numpy as np

from gbnet_ros.geometry.boxes import turn

from . import people, road_users, scenery
from .plan import Plan
from .solids import Thing

_NEAR_M = (45, 25)  # Along and across a street, farther things are seldom in view.
_STREET_SHARES = {people.person: 0.4, people.rider: 0.14, people.look_alike: 0.46}
_HALL_SHARES = {people.person: 0.6, people.rider: 0.0, people.look_alike: 0.4}
_STREET_ADDITIONS, _ADDITIONS_PER_FURNISHING = 150, 0.4
_GAP_M = 0.25  # the mean, between two boxes
_GROUP_SHARE, _HEDGED_SHARE = 0.3, 0.15
_TRUCKS = 6


def crowd(plan: Plan, *, indoors: bool) -> None:
    """Stand more things close to those that are there."""
    rng = plan.rng
    hosts = [t for t in plan.things if t.size[2] and (np.abs(t.position[:2]) < _NEAR_M).all()]
    if not hosts:
        return
    for _ in range(0 if indoors else _TRUCKS):
        _add_beside(plan, road_users.truck(rng), hosts[rng.integers(len(hosts))], aligned=True)
    for host in hosts:
        if host.name in ("car", "truck") and not indoors and rng.random() < _HEDGED_SHARE:
            hedge = (scenery.hedge, scenery.wall, scenery.bush)[rng.integers(3)](rng)
            _add_beside(plan, hedge, host, aligned=True)
    shares = _HALL_SHARES if indoors else _STREET_SHARES
    for _ in range(
        3 + int(len(hosts) * _ADDITIONS_PER_FURNISHING) if indoors else _STREET_ADDITIONS
    ):
        make = list(shares)[rng.choice(len(shares), p=list(shares.values()))]
        host = hosts[rng.integers(len(hosts))]
        while _add_beside(plan, thing := make(rng), host) and rng.random() < _GROUP_SHARE:
            host = thing


def _add_beside(plan: Plan, thing: Thing, host: Thing, *, aligned: bool = False) -> bool:
    rng = plan.rng
    across = 1 if aligned or rng.random() < host.size[0] / (host.size[0] + host.size[1]) else 0
    yaw = 0.0 if aligned else rng.choice([0, np.pi, rng.uniform(-np.pi, np.pi)])
    depth = np.abs(turn(np.eye(2), yaw)).T @ thing.size[:2]
    offset = rng.uniform(-0.5, 0.5, 2) * host.size[:2]
    gap = (host.size[across] + depth[across]) / 2 + rng.exponential(_GAP_M)
    offset[across] = gap
    # Of the two sides, that which faces the road is more often in view.
    faces_road = turn(np.eye(2)[across], host.yaw)[1] * host.position[1] < 0
    offset[across] *= 1 if faces_road == (rng.random() < 0.75) else -1
    x, y = host.position[:2] + turn(offset, host.yaw)
    return plan.add(thing.place(x, y, 0, host.yaw + yaw))
