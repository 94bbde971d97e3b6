"""Moving or standing. A box's centre shifts as more comes into view, so the points decide."""

import numpy as np

from gbnet_ros.tracking.evidence import Evidence, Occupancy
from gbnet_ros.tracking.filter import VELOCITY, fuse
from gbnet_ros.tracking.state import MOVING, STANDING, UNDECIDED, Tracks
from gbnet_ros.utils.arrays import Floats, Mask

_START_M_S, _STOP_M_S = 0.5, 0.3
_SIGNIFICANT = 2.0  # standard deviations of the velocity
# How long the evidence must last: leaves and changing clusters mimic it for a moment.
_CONFIRM_S, _CONFIRM_PLAIN_S = 0.25, 0.15
_MAX_COUNTED_S = 0.12  # of it, in one cloud: a slow sensor too must show it twice
_STEADY_M_S, _STEADY_SHARE = 0.8, 0.3  # how far a measured velocity may be from the expected one
_YOUNG_HITS = 5  # until then, a road user in space that was free is not said to stand
_UNSUPPORTED_S = 0.5  # how long what has no amodal box stays moving without evidence
_STILL_SHARE, _STILL_M_S = 0.4, 0.4  # so much in the same place, and none displaced, stands still
# Against the sky no ray returns. There, it is enough to be fast and in no place for long.
_ELSEWHERE_SHARE, _FAST_M_S = 0.15, 1.0
_PERSON_M = 1.3  # what is so short is always measured, as it sets off before it leaves its place
_MAX_MEASURED = 48  # objects in one cloud, nearest first; the others have only their boxes
_DOUBTFUL_STILLNESS = 0.25  # of what could move, such as a car, until it is known to stand


def measure_motion(tracks: Tracks, expected: Floats, evidence: Evidence, step_s: float) -> None:
    """Update the velocity and the verdict of this cloud's tracks, one for each of its objects."""
    seen, was_moving = tracks["hits"] > 1, tracks["motion"] == MOVING
    occupancy = evidence.occupancy(tracks["id"])
    still = ~occupancy.displaced & (occupancy.occupied > _STILL_SHARE) & ~was_moving
    still &= evidence.is_grounded & ~_is_person(tracks)
    measured = np.flatnonzero(seen & ~still)[:_MAX_MEASURED]
    velocities = np.zeros((len(tracks), 2))
    information = (still & seen)[:, None, None] * np.eye(2) / _STILL_M_S**2
    velocities[measured], information[measured] = evidence.velocities(
        measured, tracks["id"][measured], expected[measured]
    )
    fuse(tracks, VELOCITY, velocities, information)
    if not evidence.is_grounded:
        tracks["motion"], tracks["evidence_s"] = UNDECIDED, 0
        return

    surprise = np.hypot(*(velocities - expected).T)
    steady = surprise < _STEADY_M_S + _STEADY_SHARE * np.hypot(*expected.T)
    _decide(tracks, occupancy, (steady | occupancy.plainly) & evidence.is_upright(), step_s)


def _decide(tracks: Tracks, occupancy: Occupancy, coherent: Mask, step_s: float) -> None:
    """A thing moves when its place is seen free and its points keep a velocity for a while.

    Scraps of scenery are easily taken for each other, so one without an amodal box must also be
    `coherent`: upright, and either plainly displaced or measured at the expected velocity.
    """
    velocity, amodal, last = tracks["velocity"], tracks["amodal"], tracks["motion"]
    speed, was_moving = np.hypot(velocity[:, 0], velocity[:, 1]), last == MOVING
    variance = np.einsum("ki,kij,kj->k", velocity, tracks["covariance"][:, 2:, 2:], velocity)
    significant = speed**4 > _SIGNIFICANT**2 * variance
    is_absent = occupancy.occupied < _ELSEWHERE_SHARE
    elsewhere = amodal & is_absent & (speed > _FAST_M_S)
    shown, is_fast = occupancy.displaced | elsewhere, significant & (speed > _START_M_S)
    supported = np.where(was_moving, shown, is_fast & (amodal | shown))
    # Time with evidence counts up from zero, and time without it counts down.
    run_s, counted_s = tracks["evidence_s"], min(step_s, _MAX_COUNTED_S) * (amodal | coherent)
    run_s[:] = np.where(supported, np.maximum(run_s, 0) + counted_s, np.minimum(run_s, 0) - step_s)
    starts = shown & (run_s > np.where(amodal | occupancy.plainly, _CONFIRM_PLAIN_S, _CONFIRM_S))
    goes_on = (speed > _STOP_M_S) & ((run_s > -_UNSUPPORTED_S) | (amodal & significant))
    is_young = tracks["hits"] < _YOUNG_HITS
    in_doubt = (tracks["hits"] == 1) | supported | (shown & (is_fast | (amodal & is_young)))
    # Nothing is said to stand, or to stand still now, that is not where it was.
    in_doubt = (last == UNDECIDED) & (in_doubt | is_absent) | (is_absent & occupancy.displaced)
    resting = np.where(in_doubt, UNDECIDED, STANDING)
    tracks["motion"] = np.where(np.where(was_moving, goes_on, starts), MOVING, resting)


def stillness(tracks: Tracks) -> Floats:
    """Return how far each track can serve as a landmark, from 0 to 1."""
    doubtful = tracks["amodal"] & (tracks["motion"] != STANDING)
    is_fit = (tracks["motion"] != MOVING) & ~_is_person(tracks)
    return np.where(doubtful, _DOUBTFUL_STILLNESS, 1.0) * is_fit


def _is_person(tracks: Tracks) -> Mask:
    return np.asarray(tracks["amodal"] & (tracks["box"][:, 3] < _PERSON_M))
