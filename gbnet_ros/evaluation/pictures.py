"""The report's charts and frames, as images that the page holds within itself."""

import base64
import io
from typing import Any, NamedTuple

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from gbnet_ros.evaluation.detection import FALSE, RECALLS
from gbnet_ros.evaluation.scoreboard import WorstFrame
from gbnet_ros.geometry.boxes import footprints, turn

_RIGHT, _FALSE, _MISSED, _TRUTH = "#0b8a4f", "#d81b3c", "#e07b00", "#30343f"
_MAX_NAME_CHARS, _MAX_NAMED_BOXES = 24, 30  # More would hide the picture.


class Picture(NamedTuple):
    caption: str
    address: str


def curves(report: dict[str, Any], other: dict[str, Any] | None, kind: str) -> Picture:
    key, figure = f"precision_at_recall_{kind}", Figure((6.4, 4.2), layout="constrained")
    axes, lines, labels = figure.subplots(), [], []
    for name, values in report[key].items():
        lines += axes.step(np.r_[0, RECALLS], [values[0], *values], linewidth=2)
        labels.append(f"{name[:_MAX_NAME_CHARS]}  {report[f'ap_{kind}'][name]:.2f}")
        if len(before := (other or {}).get(key, {}).get(name, ())) == len(RECALLS):
            axes.step(np.r_[0, RECALLS], [before[0], *before], ":", color=lines[-1].get_color())
    axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(-0.02, 1.03))
    axes.grid(alpha=0.25)
    for text in figure.legend(lines, labels, loc="outside right upper", frameon=False).get_texts():
        text.set_parse_math(False)
    caption = {"bev": "Bird's-eye view", "3d": "In 3D"}[kind]
    return _picture(figure, caption + ("; the other run is dotted" if other else ""))


def frame(bad: WorstFrame, scored: set[str]) -> Picture:
    """Draw a frame from above, with the sensor's view upwards."""
    matches, figure = bad.matches, Figure((6.4, 6.4), layout="constrained")
    axes, counted = figure.subplots(), np.isin(matches.names, list(scored))
    false, missed = (
        counted & (matches.outcomes == FALSE),
        matches.missed & np.isin(matches.truth_names, list(scored)),
    )
    right, shown = matches.outcomes >= 0, np.isin(matches.truth_names, list(scored))
    marks = footprints(np.vstack([matches.boxes[false], matches.truth[missed]])).reshape(-1, 2)
    if not len(marks):
        marks = (
            np.quantile(bad.points[:, :2], (0.02, 0.98), axis=0) if len(bad.points) else np.eye(2)
        )
    middle, reach = (
        (marks.min(0) + marks.max(0)) / 2,
        0.62 * np.ptp(marks, axis=0).max() + 0.25 * np.abs(marks).mean() + 0.1,
    )
    spin = np.pi / 2 * (1 - np.round(np.arctan2(middle[1], middle[0]) / (np.pi / 2)))
    order = np.argsort(bad.points[:, 2])
    x, y = turn(bad.points[order, :2], spin).T
    axes.scatter(
        x, y, 1.5, np.linspace(0.25, 0.75, len(x)), cmap="Greys", vmin=0, vmax=1, linewidths=0
    )
    axes.scatter(x[bad.wrong[order]], y[bad.wrong[order]], 2, _FALSE, linewidths=0)
    for boxes, names, rows, colour, width in (
        (matches.truth, matches.truth_names, shown & ~missed, _TRUTH, 0.8),
        (matches.boxes, matches.names, right, _RIGHT, 1.6),
        (matches.truth, matches.truth_names, missed, _MISSED, 2),
        (matches.boxes, matches.names, false, _FALSE, 2),
    ):
        outlines = turn(footprints(boxes[rows]), spin)
        axes.add_collection(
            PolyCollection(list(outlines), facecolors="none", edgecolors=colour, linewidths=width)
        )
        for row, outline in zip(
            np.flatnonzero(rows)[:_MAX_NAMED_BOXES] if width == 2 else (), outlines, strict=False
        ):
            u, v, side = (
                outline[:, 0].mean(),
                *(
                    (outline[:, 1].max(), "bottom")
                    if colour == _FALSE
                    else (outline[:, 1].min(), "top")
                ),
            )
            axes.text(
                u,
                v,
                names[row][:_MAX_NAME_CHARS],
                color=colour,
                ha="center",
                va=side,
                parse_math=False,
                clip_on=True,
            )
    u, v = turn(middle, spin)
    axes.set(xlim=(u - reach, u + reach), ylim=(v - reach, v + reach), aspect=1, xlabel="metres")
    faults = [f"{missed.sum()} missed, {false.sum()} false"] * bool(scored)
    faults += [f"{bad.wrong.mean():.0%} of points wrong"] if bad.wrong.any() else []
    return _picture(figure, f"{bad.source}: {', '.join(faults)}")


def _picture(figure: Figure, caption: str) -> Picture:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=110)
    return Picture(
        caption, "data:image/png;base64," + base64.b64encode(content.getvalue()).decode()
    )
