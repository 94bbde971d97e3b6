"""Scene flow: the rigid motion that most tracks share, which is the sensor's own, reversed."""

import numpy as np

from gbnet_ros.tracking.state import Tracks
from gbnet_ros.utils.arrays import Floats

_MIN_TRACKS = 5
_ROBUST_SCALES_M_S = (4.0, 2.0, 1.0)  # a shrinking scale lets movers drop out of the fit


def scene_flow(tracks: Tracks, sensor_xy: Floats) -> Floats:
    """Return m/s along x and y, and rad/s about the sensor, by reweighted least squares."""
    if len(tracks) < _MIN_TRACKS:
        return np.zeros(3)
    offsets, velocities = tracks["box"][:, :2] - sensor_xy, tracks["velocity"]
    design = np.stack([flow_at(unit, offsets) for unit in np.eye(3)], axis=-1)
    flow = np.append(np.median(velocities, axis=0), 0)
    for scale in _ROBUST_SCALES_M_S:
        residuals = ((velocities - design @ flow) ** 2).sum(1)
        weights = 1 / (tracks["variance"][:, 2] + scale**2 + residuals) ** 2
        rows = (design * weights[:, None, None]).reshape(-1, 3).T
        flow = np.linalg.solve(
            rows @ design.reshape(-1, 3) + 1e-9 * np.eye(3), rows @ velocities.ravel()
        )
    return flow


def flow_at(flow: Floats, offsets: Floats) -> Floats:
    """Return the velocity [K, 2] of standing things at `offsets` from the sensor."""
    return flow[:2] + flow[2] * offsets[:, ::-1] * (-1, 1)
