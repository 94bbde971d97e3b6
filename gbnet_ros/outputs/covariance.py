"""The 6 x 6 covariances of ROS messages, from the tracker's variances."""

from collections.abc import Sequence

import numpy as np

from gbnet_ros.result import Detection
from gbnet_ros.utils.arrays import Floats

_TILT_VARIANCE = np.radians(1) ** 2  # Boxes stand on the fitted ground, which is about this good.
_ANY_AXIS_VARIANCE = np.pi**2 / 12  # of an axis that may point anywhere in half a turn


def pose_covariances(objects: Sequence[Detection], up: Floats) -> Floats:
    """Return [K, 6, 6], in the frame of `up`.

    The tracker has no variance of heading. It is taken to be that of a line between the box's
    ends, each as uncertain as its centre.
    """
    variances = np.array([found.position_variance for found in objects])
    lengths = np.array([found.size[0] for found in objects])
    headings = np.minimum(2 * variances / np.maximum(lengths, 1e-3) ** 2, _ANY_AXIS_VARIANCE)
    about_up = np.outer(up, up)
    result = np.zeros((len(objects), 6, 6))
    result[:, :3, :3] = variances[:, None, None] * np.eye(3)
    result[:, 3:, 3:] = _TILT_VARIANCE * (np.eye(3) - about_up)
    result[:, 3:, 3:] += np.maximum(headings, _TILT_VARIANCE)[:, None, None] * about_up
    return result
