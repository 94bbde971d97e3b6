"""report.json and report.html, and the checks that can fail a build."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gbnet_ros.errors import ConfigError, InputError
from gbnet_ros.evaluation.scoreboard import FORMAT_VERSION, WorstFrame
from gbnet_ros.outputs.staging import holds, write_whole
from gbnet_ros.utils.settings import flatten

JSON, HTML = "report.json", "report.html"
#: How to tell each file from a user's own of the same name.
FILES = {
    JSON: holds(b'"format_version"', b'"frames_with_truth"'),
    HTML: holds(b"<title>gbnet eval: "),
}
Report = dict[str, Any]
_HEADLINES = (
    *("ap_bev.", "map_bev", "ap_3d.", "map_3d", "recall_3d", "precision_3d", "mota.", "idf1."),
    *("point_miou", "point_iou.", "instance_f1", "timing_ms.total.p50", "timing_ms.latency.p50"),
    *("kitti_ap_bev.", "kitti_ap_3d.", "kitti_uncapped_ap_3d."),
    *("motion.scenery.false", "motion.parked_vehicle.false", "motion.moving_vehicle.speed"),
)


@dataclass(frozen=True)
class Requirement:
    key: str
    is_ceiling: bool
    bound: float

    @classmethod
    def parse(cls, text: str) -> "Requirement":
        """Read `KEY>=VALUE` or `KEY<=VALUE`. A plain `=` is a floor too, and needs no quotes."""
        if not (found := re.fullmatch(r"\s*(.+?)\s*([<>]=?|=)\s*(-?\d*\.?\d+)\s*", text)):
            raise ConfigError(
                f"cannot read '{text}': write it as in ap_bev.car=0.8 or 'timing_ms.total.p50<=50'"
            )
        return cls(found[1], found[2][0] == "<", float(found[3]))

    def failure(self, report: Report) -> str | None:
        value = _numbers(report).get(self.key)
        if value is None:
            return f"the report has no figure {self.key}"
        if value > self.bound if self.is_ceiling else value < self.bound:
            side = "above" if self.is_ceiling else "below"
            return f"{self.key} is {value:.4g}, {side} {self.bound:g}"
        return None


def failures(requirements: Sequence[Requirement], report: Report) -> list[str]:
    """Return what is not met. Frames that are missing fail any requirement, unless allowed for."""
    found = [text for wanted in requirements if (text := wanted.failure(report))]
    named = {wanted.key for wanted in requirements}
    if named and report["answered_share"] < 1 and "answered_share" not in named:
        share = math.floor(report["answered_share"] * 1000) / 1000
        found.append(
            f"only {share:.1%} of the frames were answered: to accept that, add --require "
            f"answered_share={share:g}"
        )
    if named and report["damaged_bags"] and "damaged_bags" not in named:
        found.append(
            "a bag is damaged, so frames may be missing: to accept that, add --require "
            f"'damaged_bags<={report['damaged_bags']}'"
        )
    return found


def read_report(path: Path) -> Report:
    path = path / JSON if path.is_dir() else path
    try:
        report = json.loads(path.read_bytes())
        if report["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} is in a newer report format: upgrade gbnet_ros")
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is not a report: name the folder that `gbnet eval` wrote"
        ) from error
    return dict(report)


def rules(report: Report) -> dict[str, str]:
    """Return the rule behind each family of AP in the report, by the start of its keys."""
    found = {}
    if limits := report.get("min_iou"):
        listed = ", ".join(f"{name} {value:g}" for name, value in limits.items())
        found["ap_"] = f"AP at 40 recall points, by gbnet's rule: IoU of at least {listed}"
    if "kitti_ap_3d" in report:
        found["kitti_ap_"] = (
            "AP at 40 recall points, by the KITTI devkit's rule: IoU above 0.7 for cars and 0.5 "
            "for pedestrians and cyclists"
        )
        found["kitti_uncapped_ap_"] = "The same, without the devkit's cap on small sets"
    return found


def headlines(report: Report) -> dict[str, float]:
    numbers = _numbers(report)
    return {
        key: value
        for start in _HEADLINES
        for key, value in numbers.items()
        if key.startswith(start)
    }


def compared(report: Report, other: Report) -> Report:
    """Add the other run's headline figures, and the change from each."""
    ours, theirs = headlines(report), headlines(other)
    changes = {
        key: {"before": theirs[key], "change": ours[key] - theirs[key]}
        for key in ours
        if key in theirs
    }
    same = all(
        report.get(key) == other.get(key) for key in ("frames_with_truth", "truth_count", "min_iou")
    )
    notes = (
        []
        if same
        else [
            "the two runs differ in their frames, classes or IoU limits, so compare their "
            "means with care"
        ]
    )
    return report | {"comparison": changes, "warnings": report["warnings"] + notes}


def write_report(
    folder: Path, report: Report, worst: Sequence[WorstFrame], other: Report | None
) -> None:
    import jinja2

    from gbnet_ros.evaluation import pictures

    write_whole(folder / JSON, (json.dumps(report, indent=1) + "\n").encode())
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True
    )
    page = templates.get_template(HTML).render(
        report=report,
        headlines=headlines(report),
        rules=rules(report),
        columns=_columns,
        curves=[pictures.curves(report, other, kind) for kind in ("bev", "3d") if report["ap_bev"]],
        worst=[pictures.frame(bad, set(report.get("ap_bev", ()))) for bad in worst],
    )
    write_whole(folder / HTML, page.encode(errors="replace"))


def _columns(rows: dict[str, dict[str, Any]], first: Iterable[str] = ()) -> list[str]:
    """Return the keys that any row has, those in `first` ahead."""
    keys = dict.fromkeys(key for row in rows.values() for key in row)
    return [*(key for key in first if key in keys), *(key for key in keys if key not in first)]


def _numbers(report: Report) -> dict[str, float]:
    return {
        k: v for k, v in flatten(report).items() if isinstance(v, int | float) and math.isfinite(v)
    }
