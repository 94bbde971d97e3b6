"""Short simulated drives as sensors of several kinds would record them, for benchmarks."""

import numpy as np

from gbnet_ros.cloud import Cloud

from .lidar import Lidar
from .street import drive

_SEED = 11
_LIDARS = {
    "16 beams": Lidar(16, 1800, -15, 15),
    "64 beams": Lidar(64, 2250),
    "128 beams": Lidar(128, 2048, -22.5, 22.5),
}
_WIDTH, _HEIGHT = 640, 480
SENSORS = (*_LIDARS, "depth 640x480")


def sensor_clouds(sensor: str, frames: int) -> list[Cloud]:
    if sensor in _LIDARS:
        return [Cloud(scan.xyz) for _, scan in drive(_SEED, frames, _LIDARS[sensor])]
    # One fifth of a full turn, facing the right-hand kerb, organised and in an optical frame.
    camera = Lidar(_HEIGHT, 5 * _WIDTH, -35, 19, height_m=1.2, range_m=15)
    clouds = []
    for _, scan in drive(_SEED, frames, camera):
        image = np.full((camera.columns * _HEIGHT, 3), np.nan, np.float32)
        image[scan.rays] = -scan.xyz[:, [0, 2, 1]]
        first = camera.columns * 3 // 4 - _WIDTH // 2
        view = image.reshape(-1, _HEIGHT, 3)[first : first + _WIDTH][::-1, ::-1]
        clouds.append(
            Cloud(view.swapaxes(0, 1).reshape(-1, 3), "camera_optical_frame", rows=_HEIGHT)
        )
    return clouds
