"""A result as markers for stock RViz."""

import math
from functools import cache
from typing import Any

import numpy as np

from gbnet_ros.io.pointcloud2 import header_of
from gbnet_ros.io.types import msg
from gbnet_ros.palette import colour
from gbnet_ros.result import Detection, Result, Vector

_MIN_ARROW_M_S = 0.5
_ARROW_S = 0.5
_UPRIGHT = (0.0, 0.0, 0.0, 1.0)
_NO_BYTES = np.zeros(0, np.uint8)
_UNUSED = {
    "lifetime": msg.Duration(0, 0),
    "frame_locked": False,
    "colors": [],
    "texture_resource": "",
    "texture": msg.CompressedImage(msg.Header(msg.Time(0, 0), ""), "", _NO_BYTES),
    "uv_coordinates": [],
    "mesh_resource": "",
    "mesh_file": msg.MeshFile("", _NO_BYTES),
    "mesh_use_embedded_materials": False,
}


def markers(result: Result) -> Any:
    """Replace all markers: box, name and arrow for salient objects, a faint box for others."""
    header, up = header_of(result.cloud), result.level.up.tolist()

    def marker(
        space: str,
        found: Detection,
        kind: int,
        at: Vector,
        scale: Vector,
        alpha: float,
        **more: Any,
    ) -> Any:
        orientation = found.orientation if kind == msg.Marker.CUBE else _UPRIGHT
        fields = {"action": msg.Marker.ADD, "points": [], "text": ""} | more
        return msg.Marker(
            header=header,
            ns=space,
            id=found.id % 2**31,
            type=kind,
            pose=msg.Pose(msg.Point(*at), msg.Quaternion(*orientation)),
            scale=msg.Vector3(*scale),
            color=_rgba(found.name, alpha),
            **fields,
            **_UNUSED,
        )

    origin, unit = (0.0, 0.0, 0.0), (1.0, 1.0, 1.0)
    nothing = Detection(0, "", 0, origin, unit, _UPRIGHT, None)
    drawn = [marker("", nothing, msg.Marker.CUBE, origin, unit, 0, action=msg.Marker.DELETEALL)]
    for found in result.objects:
        if found.name not in result.legend.salient:
            drawn.append(marker("scenery", found, msg.Marker.CUBE, found.center, found.size, 0.07))
            continue
        x, y, z = (c + u * (found.size[2] / 2 + 0.5) for c, u in zip(found.center, up, strict=True))
        # RViz draws a space far too wide.
        text = f"{found.name}\n#{found.id}"
        drawn += [
            marker("boxes", found, msg.Marker.CUBE, found.center, found.size, 0.4),
            marker(
                "names",
                found,
                msg.Marker.TEXT_VIEW_FACING,
                (x, y, z),
                (0.6, 0.6, 0.6),
                1,
                text=text,
            ),
        ]
        if found.velocity and math.hypot(*found.velocity) >= _MIN_ARROW_M_S:
            ends = [msg.Point(*origin), msg.Point(*(v * _ARROW_S for v in found.velocity))]
            drawn.append(
                marker(
                    "velocities",
                    found,
                    msg.Marker.ARROW,
                    found.center,
                    (0.12, 0.35, 0.0),
                    1,
                    points=ends,
                )
            )
    return msg.MarkerArray(drawn)


@cache
def _rgba(name: str, alpha: float) -> Any:
    return msg.ColorRGBA(*(value / 255 for value in colour(name)), alpha)
