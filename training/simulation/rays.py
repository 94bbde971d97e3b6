"""Rays in any direction, cast against things: for any scan pattern at any mount."""

import numpy as np

from gbnet_ros.utils.arrays import Floats, Ints, kernel

from .lidar import World, _window

_COLUMNS = 720  # Rays are binned by bearing, so that a solid meets only those that face it.


class Things(World):
    def cast(self, eye: Floats, rays: Floats, ranges: Floats, seed: int = 0) -> tuple[Floats, Ints]:
        """Shorten the `ranges` of unit rays [N, 3] that meet a thing first, and say which thing.

        The other rays get -1. A ray that is stopped with no echo gets an infinite range.
        """
        columns = (
            np.arctan2(rays[:, 1], rays[:, 0]) % (2 * np.pi) * _COLUMNS / (2 * np.pi)
        ).astype(np.uint16) % _COLUMNS
        order = np.argsort(columns, kind="stable")
        firsts = np.searchsorted(columns[order], np.arange(_COLUMNS + 1))
        reach, solids = np.empty(len(rays)), np.empty(len(rays), int)
        reach[order], solids[order] = _cast(
            (self._planes, self._starts, self._bounds, self._materials),
            (
                np.asarray(eye, float),
                rays[order].astype(float),
                ranges[order].astype(float),
                firsts,
            ),
            seed,
        )
        return reach, np.where(solids < 0, -1, self._owners[solids])


@kernel
def _cast(
    world: tuple[Floats, Ints, Floats, Floats],
    sensor: tuple[Floats, Floats, Floats, Ints],
    seed: int,
) -> tuple[Floats, Ints]:
    planes, starts, bounds, materials = world
    eye, rays, reach, firsts = sensor
    np.random.seed(seed)  # noqa: NPY002 (Numba's own generator, not NumPy's)
    hit, silent = np.full(len(rays), -1), np.zeros(len(rays), np.bool_)
    room = -(planes[:, 3] + (planes[:, :3] * eye).sum(1))
    for s in range(len(bounds)):
        low, high = bounds[s, 0] - eye, bounds[s, 1] - eye
        near, first, last = _window(low, high, 2 * np.pi / _COLUMNS)
        for turn in range(first, last):
            for i in range(firsts[turn % _COLUMNS], firsts[turn % _COLUMNS + 1]):
                x, y, z = rays[i, 0], rays[i, 1], rays[i, 2]
                if reach[i] < near or z * near > max(high[2], 0) or z * near < min(low[2], 0):
                    continue
                enter, leave = 0.0, reach[i]
                for p in range(starts[s], starts[s + 1]):
                    closing = planes[p, 0] * x + planes[p, 1] * y + planes[p, 2] * z
                    if closing < 0:
                        enter = max(enter, room[p] / closing)
                    else:
                        leave = min(leave, room[p] / closing)
                    if enter >= leave:
                        break
                if 0 < enter < leave and np.random.random() < materials[s, 0]:  # noqa: NPY002
                    distance = enter - materials[s, 2] * np.log(1 - np.random.random())  # noqa: NPY002
                    if distance < leave:
                        echoes = materials[s, 1] ** (0.4 + distance / 25)
                        reach[i], hit[i] = distance, s
                        silent[i] = np.random.random() >= echoes  # noqa: NPY002
    return np.where(silent, np.inf, reach), hit
