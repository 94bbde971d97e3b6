"""Whether a raised, flat layer is a kerb, a ramp or a terrace, or else an obstacle's top."""

import numpy as np

from gbnet_ros.preprocess.ground_grid import SECTORS, UPRIGHT_M, Records, is_flat, ring_radius
from gbnet_ros.utils.arrays import Ints, kernel

#: Unseen ground may stray from its course by this slope, which is 1 degree.
DRIFT = 0.017
#: A cell's verdict: 0 until it is judged.
_OPEN, _OBSTACLE, RISE = 1, 2, 3
#: A pallet or a lying person reaches this far from its nearest point, and a vehicle the second.
LOW_OBSTACLE_M, _VEHICLE_M = 2.4, 7.0
#: Cells of one surface are at most this far apart: at the sensor, and for each metre of range.
_LINK_M, _LINK_PER_M = 0.5, 0.08
#: Nearer ground is under the robot or next to it, so a surface far behind cannot vouch for it.
_BESIDE_ROBOT_M = 3.0
#: A flat top this long and this wide is no vehicle's roof, even across its diagonal.
_TERRACE_M = 4.5
#: Rings of returns that are farther apart than this show a hill as steps. From one to the next,
#: its slope changes by at most the second figure.
_SPARSE_RUN_M, _BEND = 1.5, 0.03
_RIGHT, _BEHIND, _LEFT = range(3)
_BOTH_SIDES = 1 << _RIGHT | 1 << _LEFT


@kernel
def judge_rise(
    cells: Records,
    ahead: Ints,
    tracks: Records,
    verdicts: Ints,
    queue: Ints,
    seed: int,
    rise: float,
    noise_m: float,
    step_m: float,
) -> None:
    """Flood the raised, flat cells around `seed`, and write their `verdicts`.

    A kerb or a ramp is wide, or goes on in the next ring of returns. All else is an obstacle. As
    in a progressive morphological filter, a higher top must be wider to be ground.
    """
    first, ring = cells[seed], seed // SECTORS
    radius, own_gap = ring_radius(ring + 0.5), tracks[seed % SECTORS]["gap"]
    window_m = _VEHICLE_M if rise > step_m + noise_m else LOW_OBSTACLE_M
    window_m += np.pi * radius / SECTORS
    lower = first["z"] - max(min(rise, step_m), noise_m) / 2
    is_wide, goes_on, lower_ways = False, False, 0
    queue[0], verdicts[seed], done, count = seed, _OPEN, 0, 1
    while done < count and not is_wide:
        c, done = queue[done], done + 1
        cell, s = cells[c], c % SECTORS
        reach_m = _LINK_M + _LINK_PER_M * cell["range"]
        for way in (_RIGHT, _BEHIND, _LEFT):
            # Behind, the next cell with returns. Beside, also all from two rings in to one out.
            side = (s + way - _BEHIND) % SECTORS
            start = c // SECTORS + 1 if way == _BEHIND else max(c // SECTORS - 2, ring)
            track, near = tracks[side], ahead[start * SECTORS + side]
            if way != _BEHIND and near >= 0 and cells[near]["range"] - cell["range"] > reach_m:
                # This side's ring of returns fell nearer, and lower.
                lower_ways |= (track["level"] < lower and track["gap"] < own_gap - 1) << way
            while near >= 0:
                other = cells[near]
                run_m = other["range"] - cell["range"]
                if other["z"] - track["trend"] * (other["range"] - first["range"]) < lower:
                    lower_ways |= 1 << way
                elif is_flat(other) and other["z"] - cell["z"] < UPRIGHT_M + DRIFT * run_m:
                    apart = (other["x"] - first["x"]) ** 2 + (other["y"] - first["y"]) ** 2
                    if run_m > reach_m:
                        goes_on |= way == _BEHIND
                    elif verdicts[near] == RISE or apart > window_m**2:
                        is_wide = True
                    elif not verdicts[near]:
                        queue[count], verdicts[near], count = near, _OPEN, count + 1
                near = ahead[near + SECTORS]
                if way == _BEHIND or near // SECTORS > c // SECTORS + 1:
                    break
    goes_on &= radius > _BESIDE_ROBOT_M and lower_ways & _BOTH_SIDES != _BOTH_SIDES
    for c in queue[:count]:
        # What stands on a kerb or beside it gets a verdict of its own.
        is_higher = cells[c]["z"] > first["z"] + noise_m
        verdicts[c] = _OBSTACLE if not (is_wide or goes_on) else 0 if is_higher else RISE


@kernel
def is_hillside(
    cells: Records, ahead: Ints, c: int, track: np.void, noise_m: float, max_slope: float
) -> bool:
    """Tell whether a layer lies on one slope with its sector's last ground and the next two layers.

    Far apart as the rings of a sparse sensor are, each one on a hill looks like a high step.
    """
    last = cells[c]
    run_m = last["range"] - track["last_range"]
    slope = (last["z"] - track["last_z"]) / run_m
    if run_m < _SPARSE_RUN_M or slope > max_slope or not track["support"]:
        return False
    found = 0
    while found < 2:
        c = ahead[c + SECTORS]
        if c < 0 or not is_flat(cells[c]):
            return False
        run_m, rise = cells[c]["range"] - last["range"], cells[c]["z"] - last["z"]
        if run_m > _SPARSE_RUN_M:  # A nearer one is the same ring of returns.
            if abs(rise - slope * run_m) > noise_m + _BEND * run_m or rise < slope * run_m / 2:
                return False
            last, slope, found = cells[c], rise / run_m, found + 1
    return True


@kernel
def is_terrace(cells: Records, ahead: Ints, c: int, noise_m: float) -> bool:
    """Tell whether a layer begins a level surface that is too long and too wide for an object."""
    cell, last, count = cells[c], c, 0
    while cells[last]["range"] - cell["range"] < _TERRACE_M or count < 2:
        behind = ahead[last + SECTORS]
        if behind < 0 or not _is_level_with(cells[behind], cells[last], noise_m):
            return False
        last, count = behind, count + 1
    first, s = c - c % SECTORS, c % SECTORS
    wanted = min(int(_TERRACE_M * SECTORS / (2 * np.pi * cell["range"] + 1e-3)) + 2, SECTORS // 3)
    for direction in (1, -1):
        last, side = c, s
        while wanted > 0:
            side = (side + direction) % SECTORS
            beside = ahead[first + side]
            if beside < 0 or not _is_level_with(cells[beside], cells[last], noise_m):
                break
            last, wanted = beside, wanted - 1
    return wanted == 0


@kernel
def _is_level_with(cell: np.void, other: np.void, noise_m: float) -> bool:
    apart_m = abs(cell["range"] - other["range"])
    return bool(is_flat(cell) and abs(cell["z"] - other["z"]) < noise_m + DRIFT * apart_m)
