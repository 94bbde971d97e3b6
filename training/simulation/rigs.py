"""LiDARs of many makes, and the ways in which they are mounted."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from gbnet_ros.utils.arrays import Floats


class Pattern(NamedTuple):
    """Angles are in degrees. With no `beams`, the `columns` rays are scattered anew each scan."""

    beams: int
    columns: int
    lowest: float
    highest: float
    across: float = 360.0
    range_m: float = 100.0

    def rays(self, rng: Generator) -> Floats:
        """Return unit rays [N, 3] in the sensor's frame: x ahead, z up."""
        low, high = np.radians([self.lowest, self.highest])
        if self.beams:
            steps = (np.arange(self.columns) + rng.random()) / self.columns
            turns, rises = np.repeat(steps, self.beams), np.linspace(low, high, self.beams)
            rises = np.tile(rises, self.columns)
        else:
            turns = rng.random(self.columns)
            rises = np.arcsin(rng.uniform(np.sin(low), np.sin(high), self.columns))
        turns = (turns - 0.5) * np.radians(self.across)
        flat = np.cos(rises)
        return np.column_stack([flat * np.cos(turns), flat * np.sin(turns), np.sin(rises)])


#: After the VLP-16, HDL-32E, XT32, HDL-64E, OS1-64, OS0-128, Mid-360, Avia, Mid-70, M1 and HAP.
PATTERNS = {
    "16 beams": Pattern(16, 1800, -15, 15),
    "32 beams, low": Pattern(32, 1084, -30.67, 10.67, range_m=80),
    "32 beams": Pattern(32, 2000, -16, 15),
    "64 beams, low": Pattern(64, 1900, -24.8, 2),
    "64 beams": Pattern(64, 1024, -22.5, 22.5),
    "128 beams, wide": Pattern(128, 1024, -45, 45, range_m=50),
    "Mid-360": Pattern(0, 20_000, -7, 52, range_m=40),
    "scattered 70x77": Pattern(0, 24_000, -38.6, 38.6, 70.4),
    "scattered 120x25": Pattern(0, 45_000, -12.5, 12.5, 120),
    "raster 120x25": Pattern(126, 625, -12.5, 12.5, 120),
    "raster 60x20": Pattern(64, 400, -10, 10, 60),
}
MOUNTS = {"level": 0.55, "tilted": 0.27, "pole": 0.12, "inverted": 0.06}


@dataclass(frozen=True)
class Rig:
    sensor: str
    pattern: Pattern
    mount: str
    height_m: float
    rotation: Floats  # from the sensor's frame to the robot's, whose x is ahead and z up
    noise_m: float
    blind_m: float  # how far ahead the lowest ray meets level ground


def random_rig(rng: Generator, headroom_m: float, sensor: str = "", mount: str = "") -> Rig:
    """Mount a sensor as its user might: so that level ground would be in view within 25 m."""
    sensor = sensor or str(rng.choice(list(PATTERNS)))
    pattern = PATTERNS[sensor]
    odds = np.array([p * (m != "pole" or headroom_m > 4) for m, p in MOUNTS.items()])
    mount = mount or str(rng.choice(list(MOUNTS), p=odds / odds.sum()))
    while True:
        height_m = np.exp(rng.uniform(np.log(0.2), np.log(min(2.8, headroom_m - 0.6))))
        roll, pitch = rng.normal(0, 1, 2)
        if mount == "tilted":
            roll, pitch = rng.normal(0, 4), rng.uniform(4, 30) * (1 if rng.random() < 0.9 else -0.3)
        elif mount == "pole":
            height_m, pitch = rng.uniform(3, min(6, headroom_m - 0.6)), rng.uniform(0, 30)
        elif mount == "inverted":
            roll += 180
        dip = pitch + (pattern.highest if mount == "inverted" else -pattern.lowest)
        blind_m = height_m / np.tan(np.radians(max(dip, 0.1)))
        if blind_m < 25:
            spin = rng.uniform(0, 360) if pattern.across == 360 else 0
            rotation = Rotation.from_euler("zxy", (spin, roll, pitch), degrees=True).as_matrix()
            noise_m = rng.uniform(0.005, 0.025)
            return Rig(sensor, pattern, mount, height_m, rotation, noise_m, blind_m)
