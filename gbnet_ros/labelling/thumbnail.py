"""The picture of an example: as the sensor saw it, from above, and in its surroundings."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from gbnet_ros.geometry.boxes import turn
from gbnet_ros.geometry.thinning import thin
from gbnet_ros.result import GROUND, Result
from gbnet_ros.utils.arrays import Floats, Mask

_SIDE_PX, _CAPTION_PX = 128, 16
_WIDE_PX = 2 * _SIDE_PX
_BACKGROUND, _RULE, _TEXT = (16, 19, 26), (50, 55, 66), (230, 233, 239)
_GROUND, _OTHERS, _MARKED = (62, 68, 78), ((105, 110, 120), (215, 218, 224)), (255, 150, 30)
_OWN = ((90, 200, 255), (255, 200, 90))  # far and near
_HALF_FILL = 0.44  # of a panel, which leaves a margin
_SPARSE_POINTS = 150  # Fewer are drawn larger, to stay visible.
_MIN_REACH_M, _REACH_SIZES = 4.0, 1.3  # to each side: a parked car or two, or more than itself
_DEPTH_SHARE = 0.7  # of that reach, before and behind the object
_PITCH = np.radians(25)  # From a little above, what stands behind shows over what stands before.
_MAX_SURROUNDING_POINTS = 4000


@dataclass(frozen=True)
class Surroundings:
    """The returns about an object, as `_facing` gives them. They are drawn, and never stored."""

    points: Floats  # [N, 3]
    is_ground: Mask
    reach_m: float


class Scene:
    """One frame's levelled returns, sorted along x so that a place is quickly cut out."""

    def __init__(self, result: Result, scale: float) -> None:
        rows = np.flatnonzero(result.labels)
        points = result.level.levelled(result.cloud.xyz[rows]).astype(np.float32)
        order = np.argsort(points[:, 0])
        self._points, self._is_ground = points[order], result.labels[rows[order]] == GROUND
        self._xs, self._scale = self._points[:, 0].copy(), scale

    def around(self, points: Floats) -> Surroundings:
        """Cut out what lies about an object's `points`."""
        middle, size = _middle(points), np.ptp(points[:, :3], axis=0)
        reach = max(_MIN_REACH_M / self._scale, _REACH_SIZES * float(size.max()))
        first, last = (self._xs.searchsorted(np.float32(middle[0] + x)) for x in (-reach, reach))
        rows = first + np.flatnonzero(np.abs(self._points[first:last, 1] - middle[1]) < reach)
        rows = rows[thin(self._points[rows], _MAX_SURROUNDING_POINTS)]
        near = _facing(self._points[rows], middle)
        kept = np.abs(near[:, 0]) < _DEPTH_SHARE * reach
        return Surroundings(near[kept].astype(np.float16), self._is_ground[rows[kept]], reach)


def draw(points: Floats, surroundings: Surroundings | None) -> Image.Image:
    """Draw an example's levelled points [N, 4], of which the last column is the height."""
    middle = _middle(points)
    own = _facing(points, middle)
    ahead, left, up = own.T
    zoom = _HALF_FILL * _SIDE_PX / max(np.abs(own).max(), 1e-3)
    dot = 2 + 2 * (len(points) < _SPARSE_POINTS)
    panels = np.full((2, _SIDE_PX, _SIDE_PX, 3), _BACKGROUND, np.uint8)
    for panel, rise, nearness in zip(panels, (up, ahead), (-ahead, up), strict=True):
        order = np.argsort(nearness)
        _plot(panel, zoom * left[order], zoom * rise[order], np.linspace(*_OWN, len(own)), dot)
    rows = [np.hstack(list(panels)), np.full((_CAPTION_PX, _WIDE_PX, 3), _BACKGROUND, np.uint8)]
    if surroundings:
        rows.insert(0, _in_place(own, surroundings))
    image = Image.fromarray(np.vstack(rows))
    width, top, distance = np.ptp(left), points[:, 3].max(), np.hypot(*middle[:2])
    caption = f"{width:.2f} wide, {top:.2f} high, {distance:.1f} m away"
    ImageDraw.Draw(image).text((4, image.height - _CAPTION_PX), caption, _TEXT)
    return image


def _in_place(own: Floats, surroundings: Surroundings) -> NDArray[np.uint8]:
    """The object comes last, so that nothing hides it."""
    near = surroundings.points.astype(np.float32)
    others = near[~surroundings.is_ground]
    others = others[np.argsort(-others[:, 0])]
    panel = np.full((_SIDE_PX, _WIDE_PX, 3), _BACKGROUND, np.uint8)
    zoom = _SIDE_PX / surroundings.reach_m
    for points, colours in (
        (near[surroundings.is_ground], _GROUND),
        (others, np.linspace(*_OTHERS, len(others))),
        (own, _MARKED),
    ):
        rise = points[:, 2] * np.cos(_PITCH) + points[:, 0] * np.sin(_PITCH)
        _plot(panel, zoom * points[:, 1], zoom * rise, np.asarray(colours), 2)
    panel[-1] = _RULE
    return panel


def _plot(panel: NDArray[np.uint8], left: Floats, up: Floats, colours: Floats, dot: int) -> None:
    """Draw squares `dot` pixels wide about the panel's middle, later ones over earlier ones."""
    height, width = panel.shape[:2]
    down, across = np.indices((dot, dot)).reshape(2, 1, -1) - dot // 2
    rows = np.rint(height / 2 - up).astype(int)[:, None] + down
    columns = np.rint(width / 2 - left).astype(int)[:, None] + across
    inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    shades = np.broadcast_to(colours, (len(left), 3))
    panel[rows[inside], columns[inside]] = shades[np.nonzero(inside)[0]]


def _middle(points: Floats) -> Floats:
    return np.asarray((points.min(0) + points.max(0))[:3] / 2)


def _facing(points: Floats, middle: Floats) -> Floats:
    """Return [N, 3] about `middle`: ahead, left and up, as the sensor sees that place."""
    flat = turn(points[:, :2] - middle[:2], -np.arctan2(middle[1], middle[0]))
    return np.column_stack([flat, points[:, 2] - middle[2]])
