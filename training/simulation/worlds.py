"""The places of the sweep. The robot stands at the origin, on z = 0, and its way runs along x."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from numpy.random import Generator

from . import road_users, scenery
from .hall import furniture
from .solids import Material, Solid, Thing, block, hull
from .terrain import EDGE_M, Profile, Surface, Terrain, swell

FLOOR, RAISED, SUNKEN, STEEP = list(Surface)[:4]
Knots = list[tuple[float, float, Surface]]
_SHEER_M = 0.01  # the run of a kerb or a riser


@dataclass
class Place:
    terrain: Terrain
    #: The free way, on which obstacles are put: x from and to, then y.
    way: tuple[float, float, float, float]
    things: list[Thing] = field(default_factory=list)  # `wall` and `ceiling` make the shell
    grass_m: float = 0.0  # the height of grass,
    verge_m: tuple[float, float] = (0.0, 0.0)  # which grows outside this range of y

    def stand(self, thing: Thing, x: float, y: float, yaw: float = 0.0) -> Thing:
        return thing.place(x, y, float(self.terrain.height((x, y))), yaw)

    def is_free(self, thing: Thing, gap_m: float) -> bool:
        """Tell whether a placed thing keeps `gap_m` from the others, and from the robot."""
        half = np.array(thing.size[:2]) / 2
        outline = np.mgrid[-1:1:5j, -1:1:5j].reshape(2, -1).T * half
        xy = outline @ _turn(thing.yaw).T + thing.position[:2]
        return np.hypot(*xy.T).min() > 0.55 and all(
            (np.abs((xy - o.position[:2]) @ _turn(o.yaw)) - np.array(o.size[:2]) / 2).max(1).min()
            > gap_m
            for o in self.things
            if o.size[0] and np.hypot(*(o.position - thing.position)[:2]) < o.size[0] + 5
        )

    def strew(self, thing: Thing, x: float, y: float, yaw: float = 0.0) -> None:
        if self.is_free(self.stand(thing, x, y, yaw), 0.05):
            self.things.append(thing)


def _turn(yaw: float) -> np.ndarray:
    return np.array([[np.cos(yaw), -np.sin(yaw)], [np.sin(yaw), np.cos(yaw)]])


def _both_ways(heading: float, behind: Knots, ahead: Knots) -> Profile:
    """Join two lists of knots, each of which runs outwards from the origin."""
    kinds = [FLOOR, *(kind for _, _, kind in behind)]
    mirrored = [(-at, z, kind) for (at, z, _), kind in zip(behind, kinds, strict=False)]
    edge = [(1 - EDGE_M, behind[-1][1], kinds[-1])] if behind else []
    return Profile.of(heading, [*edge, *mirrored[::-1], (0, 0, FLOOR), *ahead])


def _sides(rng: Generator, narrowest_m: float, widest_m: float) -> tuple[float, float]:
    """Return the distances to the right and left edge of a way."""
    width = np.exp(rng.uniform(np.log(narrowest_m), np.log(widest_m)))
    right = rng.uniform(0.25, 0.75) * width
    return right, width - right


def _outdoors(
    rng: Generator, sides: tuple[float, float], edge: Callable[[float], Knots], *more: Profile
) -> Place:
    """A road with an `edge` on either side. It may be cambered, and may run up a hill."""
    right, left = sides
    swells = [swell(rng, 25, rng.uniform(0, 0.012)), swell(rng, 2, rng.uniform(0, 0.006))]
    if rng.random() < 0.25:
        rise = rng.uniform(-0.1, 0.1) * 150
        swells.append(Profile.of(0, [(-150, -rise, FLOOR), (150, rise, FLOOR)]))
    if rng.random() < 0.5:
        crown, half, fall = (left - right) / 2, (left + right) / 2, rng.uniform(0.01, 0.025)
        low = fall * (abs(crown) - half)
        camber = [(-right, low, FLOOR), (crown, fall * abs(crown), FLOOR), (left, low, FLOOR)]
        swells.append(Profile.of(np.pi / 2, camber))
    terrain = Terrain((_both_ways(np.pi / 2, edge(right), edge(left)), *more), tuple(swells))
    grass_m = rng.choice([0, rng.uniform(0.02, 0.12)])
    return Place(terrain, (-60, 60, -right, left), [], grass_m, (-right - 0.3, left + 0.3))


def _line(
    rng: Generator, place: Place, makers: list[Callable], count: int, out_m: tuple[float, float]
) -> None:
    """Stand things beside the way, with their near sides `out_m` from its edges."""
    for _ in range(rng.integers(count + 1)):
        thing = makers[rng.integers(len(makers))](rng)
        out = rng.uniform(*out_m) + thing.size[1] / 2
        y = place.way[2] - out if rng.random() < 0.5 else place.way[3] + out
        place.strew(thing, rng.normal(0, 18), y)


def _traffic(rng: Generator, place: Place, count: int) -> Place:
    for _ in range(rng.integers(count + 1) * (place.way[3] - place.way[2] > 5)):
        vehicle = road_users.truck(rng) if rng.random() < 0.25 else road_users.car(rng)
        x, y = rng.normal(0, 15), rng.uniform(place.way[2] + 1.2, place.way[3] - 1.2)
        if abs(y) > 2.2 or abs(x) > vehicle.size[0] / 2 + 4:
            place.strew(vehicle, x, y)
    return place


def _countryside(rng: Generator, place: Place, out_m: float) -> Place:
    _line(rng, place, [scenery.tree, scenery.bush, scenery.pole], 8, (out_m, out_m + 20))
    _line(rng, place, [scenery.barrier], 3, (0, 0.1))
    return _traffic(rng, place, 3)


def _kerb(rng: Generator) -> Callable[[float], Knots]:
    height = rng.uniform(0.05, 0.15)
    return lambda at: [(at, 0, FLOOR), (at + _SHEER_M, height, FLOOR)]


def _town(rng: Generator, place: Place) -> Place:
    place.grass_m = 0
    _line(rng, place, [scenery.building], 5, (2, 7))
    _line(rng, place, [scenery.wall, scenery.hedge, scenery.shed], 4, (1.5, 4))
    _line(rng, place, [scenery.tree, scenery.pole, scenery.clutter], 8, (0.3, 2))
    return _traffic(rng, place, 7)


def street(rng: Generator, blind_m: float, headroom_m: float) -> Place:
    return _town(rng, _outdoors(rng, _sides(rng, 6, 18), _kerb(rng)))


def kerbs(rng: Generator, blind_m: float, headroom_m: float) -> Place:
    """A pavement, with the road a kerb below it on one side and a verge above on the other."""
    signs, height = iter(rng.permutation([-1, 1])), rng.uniform(0.08, 0.15)

    def edge(at: float) -> Knots:
        step = next(signs) * height
        far = at + rng.uniform(5, 10)
        return [(at, 0, FLOOR), (at + _SHEER_M, step, FLOOR), (far, step, FLOOR)] + [
            (far + _SHEER_M, max(step, 0), FLOOR)
        ]

    return _town(rng, _outdoors(rng, _sides(rng, 2, 5), edge))


def ramp(rng: Generator, blind_m: float, headroom_m: float) -> Place:
    """Level ground that breaks into a slope of up to 15%, ahead and perhaps behind."""

    def slope() -> Knots:
        start, run = blind_m + rng.uniform(2, 10), rng.uniform(4, 25)
        grade = rng.uniform(0.04, 0.15) * rng.choice([-1, 1])
        return [(start, 0, FLOOR), (start + run, grade * run, FLOOR)]

    along = _both_ways(0, slope() if rng.random() < 0.5 else [], slope())
    place = _outdoors(rng, _sides(rng, 5, 20), lambda at: [], along)
    place.grass_m = 0
    _line(rng, place, [scenery.pole, scenery.tree, scenery.clutter], 8, (0, 8))
    return place


def stairs(rng: Generator, blind_m: float, headroom_m: float) -> Place:
    """A terrace with a flight up or down ahead, and perhaps a loading dock's edge behind."""
    start, steps = blind_m + rng.uniform(2, 7), rng.integers(3, 16)
    rise, tread = rng.uniform(0.15, 0.19) * rng.choice([-1, 1]), rng.uniform(0.26, 0.34)
    flight = [
        (start + step * tread + _SHEER_M * top, (step + top) * rise, STEEP)
        for step in range(steps)
        for top in (0, 1)
    ]
    flight[-1] = (*flight[-1][:2], RAISED if rise > 0 else SUNKEN)
    back, dock = blind_m + rng.uniform(2, 10), rng.uniform(0.4, 1.3)
    behind = [(back, 0, STEEP), (back + _SHEER_M, -dock, SUNKEN)] if rng.random() < 0.4 else []
    right, left = _sides(rng, 3, 20)
    place = Place(Terrain((_both_ways(0, behind, flight),)), (-back, start, -right, left))
    if rng.random() < 0.6:
        tall = rng.uniform(3, 8)
        sides = [block((0, y, 0), (60, 0.2, 2 * tall)) for y in (-right - 0.1, left + 0.1)]
        place.things.append(Thing("wall", sides))
    return place


def _banked(rng: Generator, rise_m: float) -> Place:
    def edge(at: float) -> Knots:
        rise = rise_m * rng.choice([1, rng.uniform(0.4, 1), -0.5], p=[0.6, 0.3, 0.1])
        foot = at + abs(rise) * rng.choice([rng.uniform(1, 3), 0.02], p=[0.85, 0.15])
        return [(at, 0, STEEP), (foot, rise, RAISED if rise > 0 else SUNKEN)]

    return _countryside(rng, _outdoors(rng, _sides(rng, 3.5, 16), edge), 3 * abs(rise_m))


def embankment(rng: Generator, blind_m: float, headroom_m: float) -> Place:
    return _banked(rng, -np.exp(rng.uniform(np.log(0.6), np.log(8))))


def cutting(rng: Generator, blind_m: float, headroom_m: float) -> Place:
    return _banked(rng, np.exp(rng.uniform(np.log(0.6), np.log(8))))


def ditches(rng: Generator, blind_m: float, headroom_m: float) -> Place:
    def edge(at: float) -> Knots:
        deep, bed, field_m = rng.uniform((0.4, 0.2, -0.3), (1.5, 1.0, 0.3))
        side = deep * rng.uniform(1, 2.5)
        return [
            (at, 0, STEEP),
            (at + side, -deep, SUNKEN),
            (at + side + bed, -deep, STEEP),
            (at + 2 * side + bed, field_m, RAISED),
        ]

    return _countryside(rng, _outdoors(rng, _sides(rng, 3.5, 10), edge), 7)


def rough_field(rng: Generator, blind_m: float, headroom_m: float) -> Place:
    sizes = ((18, 0.03), (12, 0.02), (3, 0.025), (0.9, 0.04), (0.7, 0.04))
    swells = tuple(swell(rng, spacing, slope * rng.uniform(0.3, 1)) for spacing, slope in sizes)
    place = Place(Terrain((), swells), (-30, 30, -10, 10), [], rng.uniform(0, 0.1))
    _line(rng, place, [scenery.tree, scenery.bush, scenery.hedge], 12, (-5, 20))
    return place


def _indoors(rng: Generator, way: tuple[float, float, float, float], height: float) -> Place:
    """Four walls, and a ceiling from which beams, ducts and lamps may hang."""
    x0, x1, y0, y1 = way
    paint = Material(echoes=rng.uniform(0.8, 1))
    walls = [block((x, 0, height / 2), (0.1, 200, height), paint) for x in (x0 - 0.05, x1 + 0.05)]
    walls += [block((0, y, height / 2), (200, 0.1, height), paint) for y in (y0 - 0.05, y1 + 0.05)]
    ceiling = [block((0, 0, height + 0.1), (200, 200, 0.2), paint)]
    if rng.random() < 0.5:
        size = (0.3, 200, 0.5) if rng.random() < 0.4 else (1.2, 0.3, 0.3)
        places = np.arange(x0 + rng.uniform(0, 3), x1, rng.uniform(3, 6))
        ceiling += [block((x, (y0 + y1) / 2, height), size) for x in places]
    if rng.random() < 0.2:
        ceiling.append(block((0, rng.uniform(y0, y1), height - 0.2), (200, 0.4, 0.3)))
    return Place(Terrain(), way, [Thing("wall", walls), Thing("ceiling", ceiling)])


def corridor(rng: Generator, blind_m: float, headroom_m: float) -> Place:
    right, left = _sides(rng, 1.3, 4)
    way = (-rng.uniform(2, 35), rng.uniform(6, 40), -right, left)
    place = _indoors(rng, way, headroom_m)
    for _ in range(rng.integers(4) * (right + left > 2.2)):
        thing = furniture(rng)
        y = left - thing.size[1] / 2 if rng.random() < 0.5 else thing.size[1] / 2 - right
        place.strew(thing, rng.uniform(way[0], way[1]), y)
    return place


def room(rng: Generator, blind_m: float, headroom_m: float) -> Place:
    right, left = _sides(rng, 4, 16)
    way = (-rng.uniform(1, 10), rng.uniform(4, 14), -right, left)
    place = _indoors(rng, way, headroom_m)
    for _ in range(int(min((way[1] - way[0]) * (right + left) / 5, 30) * rng.random())):
        x, y = rng.uniform(way[::2], way[1::2])
        place.strew(furniture(rng), x, y, rng.choice([0, np.pi / 2]))
    return place


def warehouse(rng: Generator, blind_m: float, headroom_m: float) -> Place:
    """An aisle between pallet racks, through whose gaps the next aisles show."""
    right, left = _sides(rng, 1.8, 4.5)
    x0, x1, pitch = -rng.uniform(3, 25), rng.uniform(8, 30), right + left + 1.1
    place = _indoors(rng, (x0 - 4, x1 + 4, -right - 2 * pitch, left + 2 * pitch), headroom_m)
    place.way = (x0, x1, -right, left)
    tiers, full = np.arange(0, headroom_m - 2, rng.uniform(1.3, 2)), rng.uniform(0.4, 1)
    for y in (-right - 0.55 - pitch, -right - 0.55, left + 0.55, left + 0.55 + pitch):
        rack: list[Solid] = []
        for x in np.arange(x0, x1, 2.8):
            rack += [block((x, y + v, tiers[-1] / 2), (0.1, 0.1, tiers[-1])) for v in (-0.5, 0.5)]
            for z in tiers[rng.random(len(tiers)) < full]:
                tall = rng.uniform(0.5, 1.2)
                rack.append(block((x + 1.4, y, z + tall / 2), (rng.uniform(1, 2.5), 1.0, tall)))
        rack += [block(((x0 + x1) / 2, y, z - 0.05), (x1 - x0, 1.1, 0.1)) for z in tiers[1:]]
        place.things.append(Thing("rack", rack))
    return place


def tunnel(rng: Generator, blind_m: float, headroom_m: float) -> Place:
    """A vault on upright sides, perhaps with raised walkways."""
    right, left = _sides(rng, 0.9 * headroom_m, 2 * headroom_m)
    walk = rng.choice([0, rng.uniform(0.5, 1)])
    half, middle, spring = (right + left) / 2 + walk, (left - right) / 2, headroom_m / 3
    turns = np.linspace(0, np.pi, 11)
    arch = np.column_stack([half * np.cos(turns), spring + (headroom_m - spring) * np.sin(turns)])
    arch = np.vstack([(half, -1), arch, (-half, -1)])
    lining = Material(depth_m=rng.choice([0, 0.03]))
    slabs = [
        hull([(x, middle + y * k, z * k) for x in (-150, 150) for y, z in ends for k in (1, 1.2)])
        for ends in pairwise(arch)
    ]
    slabs = [slab._replace(material=lining) for slab in slabs]
    edge = _kerb(rng) if walk else lambda at: []
    terrain = Terrain((_both_ways(np.pi / 2, edge(right), edge(left)),))
    shell = [Thing("wall", slabs[:3] + slabs[-3:]), Thing("ceiling", slabs[3:-3])]
    return _traffic(rng, Place(terrain, (-60, 60, -right, left), shell), 2)


#: Each builder, and the range of its ceiling's height. It puts the ground's first break in view.
WORLDS: dict[str, tuple[Callable[[Generator, float, float], Place], tuple[float, float]]] = {
    "street": (street, (99, 99)),
    "kerbs": (kerbs, (99, 99)),
    "ramp": (ramp, (99, 99)),
    "stairs": (stairs, (99, 99)),
    "embankment": (embankment, (99, 99)),
    "cutting": (cutting, (99, 99)),
    "ditches": (ditches, (99, 99)),
    "rough field": (rough_field, (99, 99)),
    "corridor": (corridor, (2.3, 3.4)),
    "room": (room, (2.4, 4)),
    "warehouse": (warehouse, (5, 11)),
    "tunnel": (tunnel, (3, 7.5)),
}
