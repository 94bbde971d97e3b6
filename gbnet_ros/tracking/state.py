"""The tracks' state, as one structured array."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

Tracks = NDArray[np.void]
#: The values of a track's `motion`.
UNDECIDED, STANDING, MOVING = range(3)


def empty_tracks(count: int, classes: int) -> Tracks:
    return np.zeros(count, _layout(classes))


def join(first: Tracks, second: Tracks) -> Tracks:
    """Concatenate as bytes, which is many times faster than field by field."""
    return np.concatenate([first.view(np.uint8), second.view(np.uint8)]).view(first.dtype)


@cache
def _layout(classes: int) -> np.dtype[np.void]:
    layout = [
        ("id", np.int64),
        ("box", float, 7),
        ("velocity", float, 2),
        ("covariance", float, (4, 4)),  # of x, y and the velocity
        ("noise", float),  # the variance of the centre as last measured
        ("motion", np.int64),
        ("evidence_s", float),  # how long there has been evidence of motion; if negative, none
        ("class", np.int64),
        ("score", float),
        ("class_probs", float, (classes,)),
        ("box_quality", float),
        ("class_weight", float),  # the evidence behind the last two
        ("shape_weight", float),  # and that behind the box's size and heading
        ("extent", float, 2),  # logarithms of the visible width and height
        ("amodal", bool),  # which kind of box `box` is
        ("hits", np.int64),
        ("misses", np.int64),  # frames since the last hit, this one included
        ("unseen_s", float),
    ]
    return np.dtype(layout, align=True)
