"""One colour for each name, the same in every picture, marker and run."""

import colorsys
import zlib
from functools import cache

_COLOURS = {
    "unlabeled": (70, 74, 84),
    "noise": (84, 66, 92),
    "ground": (96, 106, 126),
    "car": (56, 178, 255),
    "truck": (178, 132, 255),
    "pedestrian": (255, 84, 104),
    "cyclist": (255, 166, 48),
    "pole": (244, 228, 96),
    "vegetation": (88, 176, 104),
    "building": (196, 168, 140),
    "unknown": (206, 210, 218),
    "floor": (96, 106, 126),
    "wall": (150, 140, 128),
    "ceiling": (112, 124, 118),
    "clutter": (206, 210, 218),
    "background": (128, 116, 104),
    "bed": (56, 178, 255),
    "table": (255, 166, 48),
    "sofa": (178, 132, 255),
    "chair": (255, 84, 104),
    "toilet": (96, 232, 220),
    "desk": (244, 228, 96),
    "dresser": (88, 200, 104),
    "night_stand": (255, 130, 214),
    "bookshelf": (184, 226, 72),
    "bathtub": (122, 142, 255),
}
ID_COLOURS = list(_COLOURS.values())[-10:]


@cache
def colour(name: str) -> tuple[int, ...]:
    """Return red, green and blue, from 0 to 255."""
    hue = zlib.crc32(name.encode()) / 2**32
    return _COLOURS.get(name) or tuple(round(255 * v) for v in colorsys.hsv_to_rgb(hue, 0.65, 1))
