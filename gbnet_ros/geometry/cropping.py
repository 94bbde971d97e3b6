"""What is left out of the objects: the world beyond a box, and the robot itself."""

import numpy as np

from gbnet_ros.arrays import Floats, Ints, kernel
from gbnet_ros.config import CropConfig


def crop(points: Floats, rows: Ints, config: CropConfig) -> Ints:
    """Return those of `rows` whose points are inside the crop box and outside the body box."""
    return _crop(
        points, rows, np.array(config.box_m, np.float32), np.array(config.body_m, np.float32)
    )


@kernel
def _crop(points: Floats, rows: Ints, box: Floats, body: Floats) -> Ints:
    kept = np.empty(len(rows), np.int64)
    count = 0
    for row in rows:
        inside = own = True
        for axis in range(3):
            value = points[np.uint32(row), axis]
            inside &= (box[2 * axis] <= value) & (value <= box[2 * axis + 1])
            own &= (body[2 * axis] < value) & (value < body[2 * axis + 1])
        kept[count] = row
        count += inside and not own
    return kept[:count]
