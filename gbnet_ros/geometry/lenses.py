"""The inverse of the lens distortion models in sensor_msgs/CameraInfo, which are OpenCV's."""

from collections.abc import Sequence

import numpy as np

from gbnet_ros.utils.arrays import Floats

#: Each model's greatest number of coefficients.
MODELS = {"plumb_bob": 8, "rational_polynomial": 8, "equidistant": 4}
_TABLE_STEPS = 4096
_WIDEST = np.radians(85)  # off the axis; a depth along the axis says little beyond
_TANGENTIAL_ROUNDS = 4  # Those terms are a thousandth of the radial ones.


def undistort(x: Floats, y: Floats, model: str, d: Sequence[float]) -> tuple[Floats, Floats]:
    """Take normalised image coordinates to the ideal pinhole's; NaN where the model has no ray.

    The radial part is inverted by a table, which holds for wide lenses where iteration diverges.
    """
    d = [*d, *[0.0] * MODELS[model]][: MODELS[model]]
    angles = np.linspace(0, _WIDEST, _TABLE_STEPS)
    radii, p1, p2 = np.tan(angles), 0.0, 0.0
    if model == "equidistant":
        distorted = angles * np.polyval([*d[::-1], 1], angles**2)
    else:
        k1, k2, p1, p2, k3, k4, k5, k6 = d
        distorted = radii * np.polyval([k3, k2, k1, 1], radii**2)
        distorted /= np.polyval([k6, k5, k4, 1], radii**2)
    # A polynomial that was fitted to the image folds back somewhere outside it.
    rising = np.argmax(np.append(np.diff(distorted) <= 0, True)) + 1
    u, v = np.zeros(1), np.zeros(1)
    for _ in range(_TANGENTIAL_ROUNDS if p1 or p2 else 1):
        a = x - 2 * p1 * u * v - p2 * (3 * u * u + v * v)
        b = y - 2 * p2 * u * v - p1 * (u * u + 3 * v * v)
        seen = np.hypot(a, b)
        scale = np.interp(seen, distorted[:rising], radii[:rising], right=np.nan)
        scale /= np.maximum(seen, 1e-12)
        u, v = a * scale, b * scale
    return u, v
