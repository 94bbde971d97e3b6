"""Space seen free: a range image, which says whether the rays around a place went past it."""

from dataclasses import dataclass

import numpy as np

from gbnet_ros.geometry.polar import sector
from gbnet_ros.utils.arrays import Floats, Ints, kernel

#: What an image says of a place: nothing, that a return lay there, or that rays passed through.
UNSEEN, OCCUPIED, FREE = range(3)
_COLUMNS, _ROWS = 1024, 256  # about 0.35 by 0.45 degrees at the horizon
_MAX_ROW_GAP = 6  # bridges the 2 degrees between a 16-beam sensor's rings
_MARGIN_M, _MARGIN_PER_M = 0.1, 0.003  # range noise, and the error of the sensor's pose
_BLOCK = 2048  # points whose pixels fit in the first-level cache


@dataclass(frozen=True)
class RangeImage:
    """The nearest return in each direction. Its metres are `scale` times the cloud's."""

    ranges: Floats  # [_COLUMNS * _ROWS]; infinite where nothing returned
    eye: Floats

    @classmethod
    def of(cls, points: Floats, eye: Floats, scale: float) -> "RangeImage":
        eye = eye.astype(np.float32)
        return cls(_project(points, eye, np.float32(scale)), eye * np.float32(scale))

    def look(self, places: Floats, pose: Floats) -> Ints:
        """Judge `places` [N, 3], which `pose` (x, y, yaw) brings into the image's frame."""
        return _look(self.ranges, self.eye, places, pose)


@kernel
def _row(across: np.float32, z: np.float32) -> np.int32:
    rise = z / (abs(z) + across + np.float32(1e-9))
    return np.int32((rise + np.float32(1)) * np.float32(_ROWS / 2 - 0.01))


@kernel
def _project(points: Floats, eye: Floats, scale: np.float32) -> Floats:
    image = np.full(_COLUMNS * _ROWS, np.inf, np.float32)
    pixels, ranges = np.empty(_BLOCK, np.uint32), np.empty(_BLOCK, np.float32)
    ex, ey, ez = eye[0], eye[1], eye[2]
    for first in range(0, len(points), _BLOCK):
        flat = points[first : first + _BLOCK].reshape(-1)
        count = len(flat) // 3
        for i in range(count):  # Apart from the scatter below, this loop is vectorised.
            x, y, z = flat[3 * i] - ex, flat[3 * i + 1] - ey, flat[3 * i + 2] - ez
            square = x * x + y * y
            pixels[i] = sector(x, y, _COLUMNS) * np.int32(_ROWS) + _row(np.sqrt(square), z)
            ranges[i] = scale * np.sqrt(square + z * z)
        for i in range(count):
            image[pixels[i]] = min(image[pixels[i]], ranges[i])
    return image


@kernel
def _look(image: Floats, eye: Floats, places: Floats, pose: Floats) -> Ints:
    """A place is free if the nearest rays above it, below it and to both sides all went past."""
    cos, sin = np.cos(pose[2]), np.sin(pose[2])
    verdicts = np.full(len(places), UNSEEN, np.int64)
    for i in range(len(places)):
        x = np.float32(cos * places[i, 0] - sin * places[i, 1] + pose[0] - eye[0])
        y = np.float32(sin * places[i, 0] + cos * places[i, 1] + pose[1] - eye[1])
        z = np.float32(places[i, 2] - eye[2])
        column, row = sector(x, y, _COLUMNS), _row(np.sqrt(x * x + y * y), z)
        distance = np.sqrt(x * x + y * y + z * z)
        margin, nearest, closest = _MARGIN_M + _MARGIN_PER_M * distance, np.inf, np.inf
        left, middle = (column - 1) % _COLUMNS * _ROWS, column * _ROWS
        if abs(image[middle + row] - distance) <= margin:
            verdicts[i] = OCCUPIED
            continue
        right = (column + 1) % _COLUMNS * _ROWS
        for way in (-1, 1):
            for gap in range(_MAX_ROW_GAP + 1):
                at = min(max(int(row) + way * gap, 0), _ROWS - 1)
                a, b, c = image[left + at], image[middle + at], image[right + at]
                nearest = min(nearest, a, b, c)
                closest = min(closest, abs(a - distance), abs(b - distance), abs(c - distance))
                if closest <= margin or (gap and min(a, b, c) < np.inf):
                    break
        if closest <= margin:
            verdicts[i] = OCCUPIED
        elif distance < nearest < np.inf:
            verdicts[i] = FREE
    return verdicts
