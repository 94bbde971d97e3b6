"""Which way is up for a LiDAR, and how far below it lies the surface that carries it."""

from dataclasses import replace

import numpy as np

from gbnet_ros.geometry.level import Level
from gbnet_ros.geometry.surfaces import dense_surfaces
from gbnet_ros.preprocess.environment import LevelEstimate, UpPrior
from gbnet_ros.preprocess.indoor_levelling import KNOWN_UP_COSINE, find_floor
from gbnet_ros.preprocess.plane_features import describe_planes
from gbnet_ros.preprocess.plane_ranker import rank_planes
from gbnet_ros.preprocess.plane_sample import crosses
from gbnet_ros.preprocess.planes import BAND_M, BAND_PER_M, find_planes, fit_plane, propose_ground
from gbnet_ros.preprocess.unseen_ground import SAME_HEIGHT_M, with_last_level, with_transform
from gbnet_ros.utils.arrays import Floats, Mask

MIN_SAMPLE = 30
_SAME_UP_COSINE = np.cos(np.radians(5))
#: The winner is fitted wider than the candidates, in bands, to span a road's camber and hold still.
_FINAL_SLACKS = np.array([3.2, 2.4, 2.0], np.float32)
#: A plane within 45 degrees of level, which holds this share of the sample beyond this range, is
#: more than a deck or a table. Some ground is then in view, by these log-odds at least.
_BROAD_COSINE, _BROAD_SHARE, _BROAD_M, _BROAD = 0.7, 0.06, 3.0, 4.0
_HARMLESS = 2  # A rival within twice SAME_HEIGHT_M is a pavement or a verge, and raises no doubt.
_INDOOR_VOXEL_M = 0.06  # twice a depth camera's, as a LiDAR's returns are sparser
_SQUARE, _MIN_SQUARE_SHARE = np.radians(10), 0.25  # Of random normals, 0.19 are level or upright.
_ROOM_M, _OUTSIDE_SHARE = 15.0, 0.05  # A room's returns are near, but for those through windows.

# What is known beside the cloud, in log-odds that are added to the ranker's.
#: Against hanging upside down, which is rarer on robots than among the ranker's examples.
_INVERTED = -2.5
_AS_TRANSFORMED, _OVER_BASE_LINK = 8.0, -8.0
#: For the floor that voxel normals show, and against planes that are askew to them. They are
#: consulted when a room's best plane has less confidence than the last figure.
_BY_NORMALS, _AGAINST_NORMALS, _CHECKED_BELOW = 4.0, -7.0, 4.0
#: Earlier clouds count for this share of their confidence, up to a limit: so one doubtful cloud
#: changes nothing, and a few that agree overturn a wrong start.
_MEMORY, _MAX_MEMORY = 0.8, 8.0


def find_level(points: Floats, sample: Floats, prior: UpPrior) -> LevelEstimate:
    """Choose the ground among the planes of points [N, 3], or say that none is in view."""
    last = prior.last
    if last and not prior.is_known and last.confidence > _CHECKED_BELOW and last.up @ prior.up < 0:
        prior = replace(prior, up=-prior.up)  # It has been seen to hang upside down.
    seen = _choose(sample, prior, None)
    if seen and seen.confidence > _AS_TRANSFORMED:
        return LevelEstimate(seen)
    level = with_transform(seen or Level(prior.up, 0.0, found=False), prior, sample)
    if not level.found or (level.confidence < _CHECKED_BELOW and _is_enclosed(sample)):
        # Among furniture the largest planes are mere slices. Voxel normals take longer, but hold.
        guess = _level_by_normals(points, prior)
        checked = _choose(sample, prior, guess)
        if seen and level is seen and checked and _agree(_row(seen)[None], _row(checked))[0]:
            return LevelEstimate(seen)
        level = with_transform(checked or replace(guess, found=False), prior, sample)
        level = with_last_level(level, prior.last, sample, keep_up=prior.is_known)
    return LevelEstimate(level, floor_is_hidden=level is not seen and _is_enclosed(sample))


def _choose(sample: Floats, prior: UpPrior, by_normals: Level | None) -> Level | None:
    """Return the likeliest plane, unless it is likelier that no ground is in view."""
    if sample.shape[1] < MIN_SAMPLE:
        return None
    hints = [(_row(by_normals), _BY_NORMALS)] if by_normals and by_normals.found else []
    if prior.height_m is not None:
        hints.append((np.append(prior.up, prior.height_m), _AS_TRANSFORMED))
    if prior.last:
        hints.append((_row(prior.last), _MEMORY * min(max(prior.last.confidence, 0), _MAX_MEMORY)))

    axis, (planes, owners) = np.ascontiguousarray(prior.up, float), find_planes(sample)
    starts = np.array([plane for plane, _ in hints], float).reshape(-1, 4)
    candidates = propose_ground(sample, planes, owners, axis, starts)
    if by_normals and by_normals.found:  # It was fitted to every voxel of the floor.
        candidates = np.vstack([starts[0], candidates[~_agree(candidates, starts[0])]])
    if not len(candidates):
        return None
    odds = rank_planes(describe_planes(sample, planes, owners, axis, candidates)).astype(float)
    cosines = candidates[:, :3] @ axis
    odds[cosines < 0] += _INVERTED
    if prior.is_known:
        odds[cosines < KNOWN_UP_COSINE] = -np.inf
        odds[candidates[:, 3] < prior.min_height_m - SAME_HEIGHT_M] += _OVER_BASE_LINK
    is_level = (cosines > _BROAD_COSINE) & np.isfinite(odds)
    if by_normals:
        is_askew = np.abs(candidates[:, :3] @ by_normals.up) < _SAME_UP_COSINE
        odds[is_askew] += _AGAINST_NORMALS
        is_level &= ~is_askew
    for plane, weight in hints:
        odds[_agree(candidates, plane)] += weight

    best = candidates[np.argmax(odds)]
    same = _agree(candidates, best, _HARMLESS)
    none = 0.0  # the log-odds of no ground being in view
    if odds.max() < _BROAD:
        broad = _is_broad(candidates, sample) & is_level
        none = min(none, odds[broad].max() - _BROAD) if broad.any() else none
    support = np.logaddexp.reduce(odds[same])
    against = np.logaddexp.reduce(odds[~same], initial=none)
    if not support > none:
        return None
    if not (by_normals and by_normals.found and np.argmax(odds) == 0):
        best = fit_plane(sample, best, planes, axis, _FINAL_SLACKS, sample.shape[1])
    return Level(best[:3], float(best[3]), confidence=float(support - against))


def _level_by_normals(points: Floats, prior: UpPrior) -> Level:
    surfaces = dense_surfaces(points, _INDOOR_VOXEL_M)
    level = find_floor(surfaces, prior.up, known=prior.is_known)
    cosines = np.abs(surfaces.normals[surfaces.solid] @ level.up)
    is_square = (cosines < np.sin(_SQUARE)) | (cosines > np.cos(_SQUARE))
    has_walls = is_square.sum() > _MIN_SQUARE_SHARE * len(cosines)
    return level if has_walls else Level(prior.up, level.height_m, found=False)


def _is_broad(planes: Floats, sample: Floats) -> Mask:
    is_on = np.abs(planes[:, :3] @ sample[:3] + planes[:, 3:]) < BAND_M + BAND_PER_M * sample[3]
    is_on &= ~np.array([crosses(sample, plane) for plane in planes]) & (sample[3] > _BROAD_M)
    return np.asarray(is_on.mean(1) > _BROAD_SHARE)


def _is_enclosed(sample: Floats) -> bool:
    return bool((sample[3] > _ROOM_M).sum() <= _OUTSIDE_SHARE * sample.shape[1])


def _row(level: Level) -> Floats:
    return np.append(level.up, level.height_m)


def _agree(planes: Floats, plane: Floats, heights: float = 1) -> Mask:
    is_parallel = planes[:, :3] @ plane[:3] > _SAME_UP_COSINE
    return is_parallel & (np.abs(planes[:, 3] - plane[3]) < heights * SAME_HEIGHT_M)
