"""Scans to learn the ground plane from: the sweep's worlds and more, with real sensors' faults."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from gbnet_ros.utils.arrays import Floats

from .hall import hall
from .rigs import Pattern, Rig, random_rig
from .solids import Thing, ball, block
from .street import street
from .sweep import Trial, populate, scan
from .terrain import Surface, Terrain, swell
from .worlds import WORLDS, Place

#: Rooms and corridors are the hardest, and come up most.
_PLACES = (*WORLDS, "corridor", "corridor", "room", "hall", "hall", "town", "embankment")
_MOUNTS = {"level": 0.5, "tilted": 0.24, "pole": 0.1, "inverted": 0.16}
_RIGS = 4  # for each place, which takes longer to build than to scan
_RAYS = 16_000


class RoughScan(NamedTuple):
    xyz: Floats
    up: Floats
    height_m: float
    floor_returns: int


def rough_scans(seed: int, name: str = "") -> Iterator[RoughScan]:
    """Yield scans of one place by several sensors, each with two sets of faults."""
    rng, name = np.random.default_rng([seed, 2]), name or _PLACES[seed % len(_PLACES)]
    headroom_m = {"hall": 2.4, "town": 99}.get(name) or rng.uniform(*WORLDS[name][1])
    rigs = [_rig(rng, headroom_m) for _ in range(_RIGS)]
    if name in WORLDS:
        place = WORLDS[name][0](rng, np.median([rig.blind_m for rig in rigs]), headroom_m)
        obstacles, _ = populate(rng, place, rigs[0])
        kept = rng.choice([0, 0.3, 1])
        gone = {number for number in obstacles if rng.random() > kept}
        place.things = [thing for n, thing in enumerate(place.things) if n not in gone]
    else:
        place = Place(Terrain(), (0, 0, 0, 0), (hall if name == "hall" else street)(rng).things)
    if name in ("room", "hall") and rng.random() < 0.5:
        place.things.append(_clutter(rng))
    if name in WORLDS and headroom_m > 20:
        _reshape(rng, place)
    if headroom_m > 20 and rng.random() < 0.1:  # a bridge or a canopy
        size = rng.uniform((5, 10, 0.3), (40, 60, 1))
        place.things.append(Thing("ceiling", [block((*rng.normal(0, 6, 2), 7), size)]))
    for rig in rigs:
        body = [_body(rng, rig.height_m)] if rng.random() < 0.3 else []
        clean = scan(replace(place, things=place.things + body), rig, int(rng.integers(2**31)))
        for _ in range(2):
            yield _reframed(rng, _spoilt(rng, clean, is_indoors=headroom_m < 20))


def _reshape(rng: Generator, place: Place) -> None:
    """Real ground is often rougher than the sweep's, and other simulators' is dead flat."""
    swells, draw = place.terrain.swells, rng.random()
    if draw < 0.4:
        sizes = ((14, 0.025), (5, 0.02), (1.2, 0.05))
        swells += tuple(swell(rng, spacing, rng.uniform(0, slope)) for spacing, slope in sizes)
        place.grass_m = rng.uniform(0, 0.3) * (place.verge_m[1] > 0)
    elif draw < 0.6:
        swells, place.grass_m = (), 0
    place.terrain = replace(place.terrain, swells=swells)


def _clutter(rng: Generator) -> Thing:
    """Screens, chairs, boxes and people, close around the sensor, as in a laboratory."""
    solids = []
    for _ in range(rng.integers(15, 70)):
        size, bearing = np.exp(rng.normal(-1, 0.6, 3)).clip(max=1.3), rng.uniform(0, 2 * np.pi)
        reach = rng.uniform(0.5, rng.choice([2.5, 6])) + size.max() / 2
        centre = (reach * np.cos(bearing), reach * np.sin(bearing), rng.uniform(0.1, 1.3))
        solids.append((block if rng.random() < 0.5 else ball)(centre, size))
    return Thing("unknown", solids)


def _rig(rng: Generator, headroom_m: float) -> Rig:
    mount = str(rng.choice(list(_MOUNTS), p=list(_MOUNTS.values())))
    rig = random_rig(
        rng, headroom_m, mount="level" if mount == "pole" and headroom_m < 4 else mount
    )
    pattern, rotation = rig.pattern, rig.rotation
    if rng.random() < 0.25:
        lowest, highest = -np.exp(rng.uniform(2, 4.3)), np.exp(rng.uniform(1, 4.4))
        pattern = Pattern(int(rng.choice([0, 16, 32, 64, 128])), _RAYS, lowest, highest)
    if rng.random() < 0.3 and abs(rotation[2, 2]) > 0.997:  # dead level
        rotation = np.diag(np.sign([1, rotation[2, 2], rotation[2, 2]]))
    elif (
        rng.random() < 0.17 and pattern.highest - pattern.lowest > 35
    ):  # on a car's side, or a drone
        angles = rng.uniform((30, 0), (90, 360))
        rotation = Rotation.from_euler("yz", angles, degrees=True).as_matrix()
        if mount == "pole" and headroom_m > 20:
            rig = replace(rig, height_m=rng.uniform(5, 25))
    columns = min(pattern.columns, _RAYS // max(pattern.beams, 1))
    return replace(rig, pattern=pattern._replace(columns=columns), rotation=rotation)


def _body(rng: Generator, height_m: float) -> Thing:
    """A deck, a car's roof and bonnet, or the desk on which the sensor is being tried."""
    below = height_m * rng.uniform(0.08, 0.4)
    size = min(height_m, 2) * rng.uniform((0.5, 0.4), (2, 1.1))
    middle = rng.uniform(-0.35, 0.35, 2) * size
    solids = [block((*middle, height_m - below - 0.02), (*size, 0.04))]
    if rng.random() < 0.3:
        solids.append(block((size[0] / 2, 0, 0.45 * (height_m - below)), (*size, height_m / 3)))
    return Thing("body", solids)


def _spoilt(rng: Generator, clean: Trial, *, is_indoors: bool) -> RoughScan:
    xyz, up, height_m = clean.xyz.astype(float), clean.up, clean.height_m
    ranges = np.linalg.norm(xyz, axis=1)
    rays, before = xyz / ranges[:, None], ranges.copy()
    is_floor = (np.abs(clean.heights) < 0.13) & (clean.surfaces != Surface.WALL)
    is_floor &= (clean.owners < 0) & (clean.surfaces == Surface.FLOOR) | (
        np.array([thing.name == "ground" for thing in clean.things] + [False])[clean.owners]
    )

    def some(most: float) -> np.ndarray:
        return rng.random(len(xyz)) < rng.uniform(0, most)

    def patch() -> np.ndarray:
        centres = rays[rng.integers(len(rays), size=rng.integers(1, 5))]
        return (rays @ centres.T).max(1) > np.cos(rng.uniform(0.05, 0.35))

    if not len(xyz):
        return RoughScan(clean.xyz, up, height_m, 0)
    if rng.random() < 0.2:  # a wet road
        ranges *= np.where(is_floor & some(0.07), rng.uniform(1.05, 1.6, len(xyz)), 1)
    if rng.random() < 0.12:  # a puddle or a polished floor, which mirrors what stands by it
        steep = rays @ up < np.quantile(rays @ up, rng.uniform(0, 0.1))
        mirrored = is_floor & (patch() if rng.random() < 0.5 else steep) & some(1)
        ranges *= np.where(mirrored, rng.uniform(1.1, rng.uniform(1.5, 2.5), len(xyz)), 1)
    if is_indoors and rng.random() < 0.35:  # windows, doors and mirrors
        through = patch() & (clean.heights > 0.2) & some(1)
        ranges *= np.where(through, rng.uniform(1.3, 4) * rng.normal(1, 0.1, len(xyz)), 1)
    if rng.random() < (0.03 if is_indoors else 0.15):  # snow or dust
        ranges = np.where(some(0.2), np.minimum(ranges, rng.gamma(3, 1.5, len(xyz))), ranges)
    kept = ranges > 0.3
    if rng.random() < 0.12:  # a view cropped to a sector
        bearing = rng.uniform(0, 2 * np.pi)
        kept &= rays[:, :2] @ (np.cos(bearing), np.sin(bearing)) > rng.uniform(-0.5, 0.6)
    if rng.random() < 0.08:
        kept &= ranges < rng.uniform(8, 30)
    if rng.random() < (0.2 if is_indoors else 0.03):  # a dark floor
        kept &= ~is_floor | some(rng.choice([0, 0.3]))
    if rng.random() < 0.08:  # nobody and nothing about
        kept &= clean.surfaces != Surface.THING
    floor_returns = int((is_floor & kept & (ranges == before)).sum())
    xyz = (rays * rng.normal(ranges, rng.choice([0, 0, 0.01, 0.025]))[:, None])[kept]
    if not is_indoors and rng.random() < 0.25:  # cobbles, gravel or slush
        xyz += rng.normal(0, rng.uniform(0, 0.025) * min(height_m, 2), (len(xyz), 1)) * up
    if rng.random() < 0.3:  # beams whose angles are not quite as calibrated
        xyz[:, 2] += rng.normal(0, 0.003) * np.hypot(xyz[:, 0], xyz[:, 1])
    if rng.random() < 0.07:  # misses, reported at the greatest range
        reach_m, sky = rng.uniform(12, 100), clean.rig.pattern.rays(rng)
        xyz *= np.minimum(1, reach_m / np.linalg.norm(xyz, axis=1, keepdims=True))
        xyz = np.vstack([xyz, sky[(sky @ up > 0) & (not is_indoors)] * reach_m])
    return RoughScan(xyz, up, height_m, floor_returns)


def _reframed(rng: Generator, scan: RoughScan) -> RoughScan:
    """Give some clouds in a robot's or a map's frame, or turned any way."""
    xyz, up, height_m, draw = scan.xyz, scan.up, scan.height_m, rng.random()
    if draw < 0.1:
        turn = Rotation.align_vectors([[0, 0, 1]], [up])[0].as_matrix()
        new_m = rng.choice([0, rng.uniform(-0.1, 0.4), rng.uniform(1, 2)], p=[0.45, 0.35, 0.2])
        shift = rng.normal(0, rng.choice([0.7, 4], p=[0.7, 0.3]), 2)
        xyz, up, height_m = xyz @ turn.T + (*shift, height_m - new_m), turn @ up, float(new_m)
    elif draw < 0.145:
        turn = Rotation.from_rotvec(rng.normal(0, 0.8, 3)).as_matrix()
        xyz, up = xyz @ turn.T, turn @ up
    return RoughScan(np.ascontiguousarray(xyz, np.float32), up, height_m, scan.floor_returns)
