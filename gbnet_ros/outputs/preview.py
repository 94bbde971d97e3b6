"""A picture of one result: from behind the sensor, and from above."""

import io
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from gbnet_ros.geometry.boxes import corners, turn
from gbnet_ros.outputs.messages import point_colours
from gbnet_ros.outputs.palette import colour
from gbnet_ros.outputs.staging import write_whole
from gbnet_ros.result import BACKGROUND, GROUND, NOISE, UNKNOWN, UNLABELED, Detection, Result
from gbnet_ros.utils.arrays import Floats, Ints

_PANEL = (900, 840)  # pixels, width and height
_BANNER = 70
_BACKGROUND = (16, 19, 26)
_INK = "#e6e9ef"
_EDGES = (
    [(i, (i + 1) % 4) for i in range(4)]
    + [(4 + i, 4 + (i + 1) % 4) for i in range(4)]
    + [(i, i + 4) for i in range(4)]
)
# The framing was chosen by eye. Distances are in units of the half-width of what is shown.
_POINT_OUTLIERS, _BOX_OUTLIERS, _INDOOR_OUTLIERS = 0.03, 0.08, 0.005  # left out at each side
_HALF_SPAN = 0.58  # a half, and a margin
_EYE_BACK, _EYE_UP = 0.95, 0.5
_PITCH_RAD, _INDOOR_PITCH_RAD = 0.56, 0.45
_FOCAL_PX = 0.95 * _PANEL[1]
_INDOOR_FILL = 0.84  # of a panel
_NAME_PX = (95, 18)  # A name is left out if another lies this near.
_LEGEND_ENTRIES = 12  # as many as fit in one row
#: Levelled points [N, 3] to pixel column, pixel row and depth.
_Camera = Callable[[Floats], Floats]


def draw_preview(result: Result, title: str, path: Path) -> None:
    level = result.level
    shown = np.flatnonzero((result.labels != UNLABELED) & ~result.is_labelled("ceiling"))
    points = level.levelled(result.cloud.xyz[shown])
    named = [found for found in result.objects if found.name in result.legend.salient]
    boxes = result.boxes(levelled=True)[
        [found.name in result.legend.salient for found in result.objects]
    ]
    colours = point_colours(result)[shown]

    width, height = 2 * _PANEL[0], _PANEL[1] + _BANNER
    figure = Figure((width / 100, height / 100), dpi=100, facecolor=_hex(_BACKGROUND))
    unframed = result.is_labelled(BACKGROUND) | result.is_labelled(NOISE)
    framed = (result.labels[shown] != GROUND) & ~unframed[shown]
    cameras, bar_m = _cameras(points[framed] if framed.any() else points, boxes)
    if result.legend.scale > 1 and len(points):  # Indoors, things are tall beside their distances.
        cameras = _indoor_cameras(points[framed] if framed.any() else points, boxes)
    for column, camera in enumerate(cameras):
        axes = figure.add_axes((column / 2, 0, 0.5 - 2 / width, _PANEL[1] / height))
        axes.imshow(_splat(camera(points), colours), interpolation="nearest", aspect="auto")
        axes.set(xlim=(0, _PANEL[0]), ylim=(_PANEL[1], 0))
        axes.set_axis_off()
        axes.plot(
            *camera(np.array([[0, 0, level.height_m]]))[0, :2], "+", color=_INK, markersize=10
        )
        _draw_boxes(axes, camera, named, boxes, with_names=column == 0)
    bar_px = np.linalg.norm(np.diff(camera(np.array([[0, 0, 0], [bar_m, 0, 0]])), axis=0))
    axes.plot([30, 30 + bar_px], [_PANEL[1] - 25] * 2, color=_INK)
    axes.text(30, _PANEL[1] - 33, f"{bar_m:g} m", color=_INK)

    counts = Counter(found.name for found in result.objects)
    summary = f"{title[-70:]}   {len(result.cloud.xyz):,} points   {len(result.objects)} objects"
    figure.text(0.01, 1 - 26 / height, summary, color=_INK, size=14, parse_math=False)
    point_labels = (result.legend.labels[label] for label in np.unique(result.labels[shown]))
    entries = [
        *((name, f"{name} {n}") for name, n in counts.most_common()),
        *((name, name) for name in point_labels if name not in counts),
    ][:_LEGEND_ENTRIES]
    dots = [
        Line2D([], [], marker="o", linestyle="", color=_hex(colour(name))) for name, _ in entries
    ]
    legend = figure.legend(
        dots,
        [text for _, text in entries],
        loc="upper left",
        bbox_to_anchor=(0, 1 - 32 / height),
        ncol=_LEGEND_ENTRIES,
        frameon=False,
        labelcolor=_INK,
        fontsize=11,
        handletextpad=0,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    write_whole(path, picture.getvalue())


def _cameras(points: Floats, boxes: Floats) -> tuple[list[_Camera], float]:
    """Frame most of the points and named objects; return both views and a scale bar's length."""
    spans = [
        np.quantile(xy, (q, 1 - q), axis=0)
        for xy, q in ((points[:, :2], _POINT_OUTLIERS), (boxes[:, :2], _BOX_OUTLIERS))
        if len(xy)
    ]
    marks = np.vstack([np.zeros((1, 2)), *spans])
    middle = (marks.min(0) + marks.max(0)) / 2
    reach = max(_HALF_SPAN * np.ptp(marks, axis=0).max(), 0.2)
    # A sensor that faces one way is looked along; one that sees all round, along its x axis.
    heading = np.arctan2(middle[1], middle[0]) if np.hypot(*middle) > 0.5 * reach else 0.0
    centre_px = np.divide(_PANEL, 2)

    def from_above(xyz: Floats) -> Floats:
        ahead, left = turn(xyz[:, :2] - middle, -heading).T * _PANEL[1] / 2 / reach
        return np.column_stack([centre_px[0] - left, centre_px[1] - ahead, 1e3 - xyz[:, 2]])

    def from_behind(xyz: Floats) -> Floats:
        ahead, left = turn(xyz[:, :2] - middle, -heading).T
        from_eye = np.column_stack([ahead + _EYE_BACK * reach, xyz[:, 2] - _EYE_UP * reach])
        depth, up = turn(from_eye, _PITCH_RAD).T
        scale = _FOCAL_PX / np.where(depth > 0.05 * reach, depth, np.nan)
        return np.column_stack(
            [centre_px[0] - left * scale, 0.85 * centre_px[1] - up * scale, depth]
        )

    return [from_behind, from_above], 10 ** np.floor(np.log10(reach))


def _indoor_cameras(points: Floats, boxes: Floats) -> list[_Camera]:
    """Look as the camera does, from a little higher, and from above; fill each panel."""
    middle = np.median(points, axis=0)
    heading, reach = np.arctan2(middle[1], middle[0]), 0.3 + np.abs(points - middle).max()

    def from_above(xyz: Floats) -> Floats:
        ahead, left = turn(xyz[:, :2], -heading).T
        return np.column_stack([-left, -ahead, 1e3 - xyz[:, 2]])

    def from_behind(xyz: Floats) -> Floats:
        ahead, left = turn(xyz[:, :2] - middle[:2], -heading).T
        depth, up = turn(np.column_stack([ahead, xyz[:, 2]]), _INDOOR_PITCH_RAD).T
        depth = np.maximum(depth + 4 * reach, 0.1 * reach)
        return np.column_stack([-left / depth, -up / depth, depth])

    def fitted(camera: _Camera) -> _Camera:
        bulk = np.quantile(camera(points), (_INDOOR_OUTLIERS, 1 - _INDOOR_OUTLIERS), axis=0)
        marks = np.vstack([bulk, camera(corners(boxes).reshape(-1, 3))])[:, :2]
        zoom = _INDOOR_FILL * (_PANEL / np.ptp(marks, axis=0).clip(0.1)).min()
        shift = np.divide(_PANEL, 2) - zoom * (marks.min(0) + marks.max(0)) / 2
        return lambda xyz: camera(xyz) * (zoom, zoom, 1) + (*shift, 0)

    return [fitted(from_behind), fitted(from_above)]


def _splat(pixels: Floats, colours: Ints) -> Ints:
    """Draw points two pixels wide, the nearest last."""
    image = np.full((_PANEL[1], _PANEL[0], 3), _BACKGROUND, np.uint8)
    inside = np.flatnonzero(
        ((pixels[:, :2] >= 0) & (pixels[:, :2] < np.subtract(_PANEL, 1))).all(1)
    )
    order = inside[np.argsort(-pixels[inside, 2])]
    column, row = pixels[order, :2].astype(int).T[:, :, None]
    image[row + (0, 0, 1, 1), column + (0, 1, 0, 1)] = (
        colours[order, None, None] >> np.array([16, 8, 0])
    ) & 255
    return image


def _draw_boxes(
    axes: Axes, camera: _Camera, named: list[Detection], boxes: Floats, *, with_names: bool
) -> None:
    pixels = camera(corners(boxes).reshape(-1, 3))[:, :2].reshape(-1, 8, 2)
    written: list[tuple[float, float]] = []
    for found, box in zip(named, pixels, strict=True):
        tint = _hex(colour(found.name))
        axes.add_collection(
            LineCollection(list(box[np.array(_EDGES)]), colors=[tint], linewidths=1.3)
        )
        x, y = box[:, 0].mean(), box[:, 1].min() - 6
        if (
            with_names
            and np.isfinite(x)
            and all(abs(x - u) > _NAME_PX[0] or abs(y - v) > _NAME_PX[1] for u, v in written)
        ):
            written.append((x, y))
            plate = {
                "facecolor": _hex(_BACKGROUND),
                "alpha": 0.75,
                "linewidth": 0,
                "pad": 1.5,
            }
            axes.text(
                x,
                y,
                f"#{found.id}" if found.name == UNKNOWN else f"{found.name} {found.score:.2f}",
                color=tint,
                ha="center",
                size=10,
                bbox=plate,
                clip_on=True,
                parse_math=False,
            )


def _hex(rgb: tuple[int, ...]) -> str:
    return f"#{bytes(rgb).hex()}"
