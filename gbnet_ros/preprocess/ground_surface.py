"""The ground, followed outwards from the sensor over a polar grid, one ring at a time."""

import numpy as np

from gbnet_ros.config import GroundConfig
from gbnet_ros.preprocess.ground_grid import (
    SECTORS,
    UPRIGHT_M,
    PolarGrid,
    Records,
    find_layer,
    is_flat,
    ring_radius,
)
from gbnet_ros.preprocess.ground_rises import (
    DRIFT,
    LOW_OBSTACLE_M,
    RISE,
    is_hillside,
    is_terrace,
    judge_rise,
)
from gbnet_ros.utils.arrays import Ints, Mask, kernel

#: The least rise or fall that is not noise: at the sensor, and for each metre of range.
_NOISE_M, _NOISE_PER_M = 0.045, 0.001
#: The lowest layer of what stands in a cell may not be its foot, so it raises the ground no more.
_FOOT_M = 0.06
#: Unseen ground may climb at the full slope this far, and after that only drift.
_STEEP_RUN_M = 1.0
#: The slope is averaged over this distance, and forgotten over the second where no ground is seen.
_TREND_RUN_M, _TREND_FADE_M = 1.5, 8.0
#: One cell bends the slope by at most this height and slope, so that a kerb is not a ramp.
_BEND_M, _BEND = 0.02, 0.04
#: A fall needs this many returns in one layer, if the ground before it was that dense.
_FALL_SUPPORT = 3
#: A deeper hollow can hide a car, so the ground does not climb its far side.
_DITCH_DEPTH_M = 1.3
#: The ground may return to a brink's level within this distance, and this share of the range.
_DITCH_WIDTH_M, _DITCH_WIDTH_PER_M = 6.0, 0.5
#: A ray must pass this far under the ground to show that its return is a reflection.
_UNDER_M = 0.15
#: A vehicle's cloud may have its origin far below the sensor, which then sees over more edges.
_MIN_EYE_M = 2.2
#: No ceiling is lower than this.
_MIN_CEILING_M = 1.3

#: What one sector knows of the ground at the current ring.
_TRACK = np.dtype(
    [
        ("level", np.float32),  # the expected z
        ("trend", np.float32),  # its slope outwards
        ("gap", np.float32),  # the distance to the ground that it comes from
        ("own", np.float32),  # the level from this sector's last ground, which no neighbour changes
        ("own_trend", np.float32),
        ("last_z", np.float32),  # that ground itself
        ("last_range", np.float32),
        ("limit", np.float32),  # the highest z that one step and the steepest slope have reached
        ("climb", np.float32),  # how far the level has lately crept up, in steps under the noise
        ("support", np.float32),  # the returns in the last ground cell
        ("horizon", np.float32),  # the slope of the highest ray that has met the ground
        ("sight", np.float32),  # the same from the true eye, and on bare ground only
        ("brink", np.float32),  # the z before a sudden fall,
        ("brink_until", np.float32),  # and the range up to which the ground may return to it
    ]
)
#: The ground under one cell.
_PATCH = np.dtype(
    [
        ("level", np.float32),  # z in the middle of the ring
        ("trend", np.float32),
        ("gap", np.float32),  # 0 where the cell's lowest layer is ground
        ("sight", np.float32),  # z of the highest ray that has met bare ground by here
    ]
)


def follow_ground(grid: PolarGrid, eye_m: float, config: GroundConfig) -> Records:
    """Return the patch under each cell. The ground starts at z = 0, and the sensor is `eye_m` up.

    A layer that turns out to be a reflection is replaced in `grid.cells` by the next one up.
    """
    slope, step_m, count = float(config.max_slope), float(config.max_step_m), len(grid.cells)
    tracks, patches = np.zeros(SECTORS, _TRACK), np.empty(count, _PATCH)
    tracks["limit"], tracks["horizon"], tracks["sight"] = step_m, -np.inf, -np.inf
    scratch = np.zeros(SECTORS, bool), np.zeros(count, np.int8), np.empty(count, np.int32)
    _follow(*grid[1:], tracks, patches, *scratch, float(eye_m), slope, step_m)
    return patches


@kernel
def _follow(
    packed: Ints,
    starts: Ints,
    cells: Records,
    ahead: Ints,
    tracks: Records,
    patches: Records,
    is_ground: Mask,
    verdicts: Ints,
    queue: Ints,
    eye_m: float,
    slope: float,
    step_m: float,
) -> None:
    high_eye_m, ceiling_m = max(eye_m, _MIN_EYE_M), max(eye_m - UPRIGHT_M, _MIN_CEILING_M)
    for ring in range(len(cells) // SECTORS):
        radius = ring_radius(ring + 0.5)
        noise_m = _NOISE_M + _NOISE_PER_M * radius
        _advance(tracks, radius - ring_radius(max(ring - 0.5, 0.0)), slope)
        for s in range(SECTORS):
            c = ring * SECTORS + s
            cell, track = cells[c], tracks[s]
            is_ground[s] = False
            if cell["support"] == 0:
                continue
            if track["own"] > track["level"] + noise_m and track["support"] and is_flat(cell):
                _prefer_own(track, cell, noise_m, step_m)
            expected = _expected(track, cell, radius)
            if cell["z"] < expected - _UNDER_M:
                floor_m = high_eye_m + _horizon(tracks, s) * ring_radius(ring + 1.0)
                floor_m = min(floor_m, expected) - _UNDER_M
                if cell["z"] < floor_m:
                    find_layer(packed, starts[c], starts[c + 1], floor_m, cell)
                    if cell["support"] == 0:
                        continue
            rise = cell["z"] - expected
            if rise < -noise_m - DRIFT * track["gap"]:
                is_ground[s] = _is_fall(cells, ahead[c + SECTORS], cell, track, rise)
                continue

            climb = rise + track["climb"]
            if not track["support"]:  # In the blind zone, z = 0 may be some way off the ground.
                climb = max(climb, _height_over_next(cells, ahead, c))
            if _is_in_reach(cell, track, rise, radius, noise_m, slope, step_m):
                if is_flat(cell) and climb > noise_m and not verdicts[c]:
                    judge_rise(cells, ahead, tracks, verdicts, queue, c, climb, noise_m, step_m)
                is_ground[s] = verdicts[c] in (0, RISE) or climb < noise_m / 2
                if not is_ground[s] and not track["support"]:
                    track["level"] -= climb - rise - track["climb"]
            elif is_flat(cell):
                is_ground[s] = _continues_beside(tracks, s, cell, radius, noise_m) or (
                    cell["z"] < ceiling_m and is_terrace(cells, ahead, c, noise_m)
                )
                verdicts[c] = RISE if is_ground[s] else verdicts[c]
            if not is_ground[s] and is_flat(cell):
                is_ground[s] = is_hillside(cells, ahead, c, track, noise_m, slope)
                verdicts[c] = RISE if is_ground[s] else verdicts[c]
            if is_ground[s]:
                track["climb"] = 0 if verdicts[c] == RISE else max(climb, 0.0)

        for s in range(SECTORS):
            if is_ground[s]:
                _accept(tracks[s], cells[ring * SECTORS + s], radius, eye_m, slope, step_m)
        _share(tracks, radius, slope, step_m)
        for s in range(SECTORS):
            patch, track = patches[ring * SECTORS + s], tracks[s]
            patch["level"], patch["trend"] = track["level"], track["trend"]
            patch["gap"], patch["sight"] = track["gap"], eye_m + track["sight"] * radius


@kernel
def _advance(tracks: Records, depth: float, slope: float) -> None:
    for track in tracks:
        track["gap"] += depth
        track["level"] += track["trend"] * depth
        track["own"] += track["own_trend"] * depth
        track["limit"] += slope * depth
        track["climb"] = max(track["climb"] - 2 * DRIFT * depth, 0.0)
        kept = 1 - depth / _TREND_FADE_M * (track["gap"] > _TREND_RUN_M)
        track["trend"] *= kept
        track["own_trend"] *= kept


@kernel
def _expected(track: np.void, cell: np.void, radius: float) -> float:
    return float(track["level"] + track["trend"] * (cell["range"] - radius))


@kernel
def _prefer_own(track: np.void, cell: np.void, noise_m: float, step_m: float) -> None:
    """A layer that continues its own sector's ground shows that a lower neighbour misled it."""
    if abs(cell["z"] - track["own"]) < noise_m:
        track["level"], track["trend"], track["climb"] = track["own"], track["own_trend"], 0
        track["limit"] = max(track["limit"], track["own"] + step_m)


@kernel
def _height_over_next(cells: Records, ahead: Ints, c: int) -> float:
    """Return how far a layer stands over the ground just behind it, if that is no drop."""
    cell, behind = cells[c], ahead[c + SECTORS]
    while behind >= 0:
        other = cells[behind]
        run, height = other["range"] - cell["range"], cell["z"] - other["z"]
        if run > LOW_OBSTACLE_M or other["z"] < -UPRIGHT_M:
            break
        if other["support"] >= _FALL_SUPPORT and height > _NOISE_M + 2 * DRIFT * run:
            return float(height)
        behind = ahead[behind + SECTORS]
    return -np.inf


@kernel
def _horizon(tracks: Records, s: int) -> float:
    """One sector is wide enough to hold an edge and a view past it, so three must agree."""
    beside = min(tracks[s - 1]["horizon"], tracks[(s + 1) % SECTORS]["horizon"])
    return float(min(beside, tracks[s]["horizon"]))


@kernel
def _is_fall(cells: Records, behind: int, cell: np.void, track: np.void, rise: float) -> bool:
    """Tell a fall from late returns, which are few and have ground at the old level behind them."""
    if cell["support"] >= _FALL_SUPPORT:
        return True
    continues = behind >= 0 and cells[behind]["z"] < cell["z"] - rise / 2
    return bool(continues and _FALL_SUPPORT * cell["support"] > track["support"])


@kernel
def _is_in_reach(
    cell: np.void,
    track: np.void,
    rise: float,
    radius: float,
    noise_m: float,
    slope: float,
    step_m: float,
) -> bool:
    """Tell whether a step and a slope lead up to a layer, or it is the far side of a ditch."""
    gap = track["gap"]
    if radius < track["brink_until"] and cell["top"] < track["brink"] + UPRIGHT_M:
        is_shallow = track["brink"] - track["level"] < _DITCH_DEPTH_M
        if is_shallow or cell["z"] > track["brink"] - UPRIGHT_M:
            return True
    if not is_flat(cell):
        return bool(rise + track["climb"] < min(_FOOT_M, step_m) + DRIFT * gap)
    allowed = step_m + slope * min(gap, _STEEP_RUN_M) + DRIFT * gap
    return bool(rise < allowed and cell["z"] < track["limit"] + noise_m)


@kernel
def _continues_beside(
    tracks: Records, s: int, cell: np.void, radius: float, noise_m: float
) -> bool:
    """A sector that has lost the ground, behind a hedge or a bank, finds it in the next one."""
    for side in (s - 1, (s + 1) % SECTORS):
        track = tracks[side]
        rise = cell["z"] - _expected(track, cell, radius)
        if 2 * track["gap"] < tracks[s]["gap"] and abs(rise) < noise_m + DRIFT * track["gap"]:
            return True
    return False


@kernel
def _accept(
    track: np.void, cell: np.void, radius: float, eye_m: float, slope: float, step_m: float
) -> None:
    """Move a sector's track onto a cell's lowest layer."""
    rise = cell["z"] - _expected(track, cell, radius)
    if rise < -step_m and radius >= track["brink_until"]:
        track["brink"] = track["level"]
        track["brink_until"] = (1 + _DITCH_WIDTH_PER_M) * radius + _DITCH_WIDTH_M
    has_jumped = cell["z"] > track["limit"] + step_m or radius < track["brink_until"]
    if cell["z"] > track["brink"] - step_m / 2:
        track["brink_until"] = 0
    # The slope is measured along the sector's own ground, whatever its neighbours handed on.
    run_m = cell["range"] - track["last_range"]
    excess, bend_m = (
        cell["z"] - track["last_z"] - track["own_trend"] * run_m,
        _BEND_M + _BEND * run_m,
    )
    trend = track["own_trend"] + min(max(excess, -bend_m), bend_m) / (run_m + _TREND_RUN_M)
    track["last_z"], track["last_range"] = cell["z"], cell["range"]
    track["trend"] = min(max(trend, -slope), slope)
    track["level"] = cell["z"] - track["trend"] * (cell["range"] - radius)
    track["limit"] = min(np.inf if has_jumped else track["limit"], track["level"] + step_m)
    track["own"], track["own_trend"] = track["level"], track["trend"]
    track["gap"], track["support"] = 0, cell["support"]
    reach = cell["range"] + 1e-3
    track["horizon"] = max(track["horizon"], (cell["z"] - max(eye_m, _MIN_EYE_M)) / reach)
    if is_flat(cell):
        track["sight"] = max(track["sight"], (cell["z"] - eye_m) / reach)


@kernel
def _share(tracks: Records, radius: float, slope: float, step_m: float) -> None:
    """Around the ring, both ways, hand on ground that is nearer than a sector's own."""
    width = 2 * np.pi * radius / SECTORS
    for direction in (1, -1):
        before = tracks[0]
        for turn in range(1, SECTORS + SECTORS // 8):
            s = turn - SECTORS * (turn >= SECTORS)
            track, gap = tracks[s * direction], before["gap"] + width
            # What lies beyond an edge says nothing of this side.
            agrees = abs(before["level"] - track["level"]) < step_m + 4 * DRIFT * track["gap"]
            if gap < track["gap"] and agrees and before["brink_until"] <= radius:
                track["level"], track["trend"], track["gap"] = before["level"], before["trend"], gap
                track["limit"], track["climb"] = before["limit"] + slope * width, before["climb"]
            before = track
