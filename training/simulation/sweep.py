"""One seed, one scan: a world, a sensor on a mount, low obstacles and a person, with the truth."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from gbnet_ros.utils.arrays import Floats, Ints

from .obstacles import obstacle
from .rays import Things
from .rigs import Rig, random_rig
from .road_users import pedestrian
from .solids import Thing, block
from .terrain import Surface
from .worlds import WORLDS, Place

_SHELL = {"wall": Surface.WALL, "ceiling": Surface.CEILING, "body": Surface.BODY}
_CARRYING_M = 4.0  # Up is the normal of the ground this far around the robot.


@dataclass(frozen=True)
class Trial:
    """A scan in the sensor's frame, and what each of its returns came from."""

    seed: int
    world: str
    rig: Rig
    xyz: Floats  # [N, 3]
    surfaces: Ints  # [N], a Surface
    owners: Ints  # [N], into `things`, or -1 for the ground
    heights: Floats  # [N], above the ground beneath
    up: Floats  # in the sensor's frame
    things: list[Thing]
    obstacles: list[int]  # into `things`
    person: int | None  # None if there was no room

    @property
    def height_m(self) -> float:
        return self.rig.height_m

    @property
    def levelled(self) -> Floats:
        """The returns with z up and the origin on the ground under the sensor."""
        turn = Rotation.align_vectors([[0, 0, 1]], [self.up])[0].as_matrix()
        return (self.xyz @ turn.T + (0, 0, self.height_m)).astype(np.float32)


def trial(seed: int, *, world: str = "", sensor: str = "", mount: str = "") -> Trial:
    """Build and scan a world. What is not named is drawn; successive seeds take each world."""
    rng = np.random.default_rng(seed)
    world = world or list(WORLDS)[seed % len(WORLDS)]
    build, ceilings_m = WORLDS[world]
    headroom_m = rng.uniform(*ceilings_m)
    rig = random_rig(rng, headroom_m, sensor, mount)
    place = build(rng, rig.blind_m, headroom_m)
    obstacles, person = populate(rng, place, rig)
    if rng.random() < 0.25 and rig.mount != "pole":
        place.things.append(_deck(rng, rig.height_m))
    return scan(place, rig, seed, world, obstacles, person)


def populate(rng: Generator, place: Place, rig: Rig) -> tuple[list[int], int | None]:
    """Add up to six obstacles and a person, and return their numbers among the place's things."""
    person = _put(rng, place, rig, pedestrian(rng), rng.uniform(1.5, 12), gap_m=0.7)
    # Half are close: around the edge of the blind zone, with no ground seen before them.
    ranges = np.append(rig.blind_m * rng.uniform(0.6, 1.3, 3), rig.blind_m + rng.uniform(1, 14, 3))
    put = [_put(rng, place, rig, obstacle(rng), range_m, gap_m=0.7) for range_m in ranges]
    return [number for number in put if number is not None], person


def scan(
    place: Place,
    rig: Rig,
    seed: int = 0,
    world: str = "",
    obstacles: list[int] | None = None,
    person: int | None = None,
) -> Trial:
    """Scan any place from its origin. The robot leans with the ground; things stand by gravity."""
    rng = np.random.default_rng([seed, 1])
    up = place.terrain.normal(_CARRYING_M)
    lean = Rotation.from_rotvec(np.cross([0, 0, 1], up)).as_matrix()
    heading = Rotation.from_euler("z", rng.normal(0, 0.1)).as_matrix()
    to_world, eye, own = lean @ heading @ rig.rotation, up * rig.height_m, rig.pattern.rays(rng)
    rays, reach_m = own @ to_world.T, rig.pattern.range_m

    ranges = place.terrain.cast(eye, rays, reach_m)
    # Grass stops a ray early, and smooth ground sends few grazing rays back.
    dips, ends = (-rays @ up).clip(0.02), ranges.clip(max=reach_m) * rays[:, 1]
    grassy = (ends <= place.verge_m[0]) | (ends >= place.verge_m[1])
    blades = grassy * place.grass_m * rng.random(len(rays)) ** 2 / dips
    ranges -= np.minimum(blades, 0.3 * ranges.clip(max=reach_m))
    lost = rng.random(len(rays)) < np.exp(-dips / rng.uniform(0.005, 0.04))
    owners = np.full(len(rays), -1)
    if place.things:
        ranges, owners = Things(place.things).cast(eye, rays, ranges, seed)
    kept = (ranges < reach_m) & ~(lost & (owners < 0))
    ranges, owners = ranges[kept], owners[kept]

    points = eye + rays[kept] * ranges[:, None]
    kinds = np.array([*(_SHELL.get(thing.name, Surface.THING) for thing in place.things), 0])
    surfaces = np.where(owners < 0, place.terrain.surface(points[:, :2]), kinds[owners])
    heights = points[:, 2] - place.terrain.height(points[:, :2])
    xyz = own[kept] * rng.normal(ranges, rig.noise_m)[:, None]
    return Trial(
        *(seed, world, rig, xyz.astype(np.float32), surfaces, owners, heights, up @ to_world),
        *(place.things, obstacles or [], person),
    )


def _put(
    rng: Generator, place: Place, rig: Rig, thing: Thing, range_m: float, gap_m: float
) -> int | None:
    """Stand a thing on the free way, in view and about `range_m` off, and return its number."""
    x0, x1, y0, y1 = place.way
    margin = thing.size[1] / 2 + 0.25
    half_view = np.radians(min(rig.pattern.across, 360 if rig.mount == "level" else 200)) / 2
    for _ in range(40):
        bearing = rng.uniform(-half_view, half_view) * 0.9
        reach = max(range_m, 0.8) * rng.uniform(0.85, 1.15)
        y = np.clip(reach * np.sin(bearing), y0 + margin, y1 - margin)
        x = np.sign(np.cos(bearing)) * np.sqrt(max(reach**2 - y**2, 0))
        roomy = min(y - y0, y1 - y) > thing.size[0] / 2 + 0.25
        place.stand(thing, x, y, rng.uniform(0, 2 * np.pi) if roomy else 0)
        if x0 + 0.6 < x - thing.size[0] / 2 < x1 - 0.6 - thing.size[0]:
            if place.is_free(thing, gap_m):
                place.things.append(thing)
                return len(place.things) - 1
        else:
            range_m *= 0.9
    return None


def _deck(rng: Generator, height_m: float) -> Thing:
    """The robot's own top, a little under the sensor."""
    below = height_m * rng.uniform(0.12, 0.3)
    length, width = np.minimum(height_m * rng.uniform((0.6, 0.5), (1.4, 0.9)), 1.0)
    return Thing("body", [block((0, 0, height_m - below - 0.02), (length, width, 0.04))])
