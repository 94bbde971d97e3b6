"""A result as a visualization_msgs/MarkerArray for stock RViz."""

import math
import struct
from functools import cache

from gbnet_ros.outputs import cdr
from gbnet_ros.outputs.output_frame import OutputFrame
from gbnet_ros.outputs.palette import colour
from gbnet_ros.result import Detection, Result, Vector

_ARROW, _CUBE, _TEXT = 0, 1, 9
_ADD, _DELETE_ALL = 0, 3
_WHITE = (255, 255, 255)
_MIN_ARROW_M_S = 0.5  # Slower arrows would show the tracker's jitter.
_ARROW_S = 0.5  # An arrow ends where the object will be after this time.
# Chosen by eye: text shrinks faster than objects do indoors, where they stand closer together.
_STREET_TEXT_M, _TEXT_SHRINK = 0.7, 1.4
_BOX_ALPHA, _SCENERY_ALPHA = 0.4, 0.07  # Points must show through.
_ORIGIN, _UPRIGHT = (0.0, 0.0, 0.0), (0.0, 0.0, 0.0, 1.0)
_ID_TYPE_ACTION = struct.Struct("<3i")
_POSE_SCALE = struct.Struct("<10d")
_NONE, _BLANK = cdr.count(0), cdr.string("")
# colors, texture_resource, texture (stamp, frame_id, format, data), uv_coordinates
_NO_TEXTURE = _NONE + _BLANK + bytes(8) + _BLANK + _BLANK + _NONE + _NONE
# mesh_resource, mesh_file (filename, data), mesh_use_embedded_materials
_NO_MESH = _BLANK + _BLANK + _NONE + bytes(4)


def markers(result: Result) -> bytes:
    """Replace all markers: box, name and arrow for salient objects, a faint box for others."""
    frame = OutputFrame.of(result)
    message, header, up = cdr.Message(), cdr.header(frame.cloud), frame.up.tolist()
    message += _NONE  # The count, known at the end.
    total, scale = 0, result.legend.scale
    text_m = _STREET_TEXT_M / scale**_TEXT_SHRINK

    def add(
        space: str,
        found: Detection,
        kind: int,
        at: Vector,
        size: Vector,
        alpha: float,
        *,
        text: str = "",
        tip: Vector | None = None,
    ) -> None:
        nonlocal total
        total += 1
        action = _ADD if space else _DELETE_ALL
        message.extend(
            header + cdr.string(space) + _ID_TYPE_ACTION.pack(found.id % 2**31, kind, action)
        )
        orientation = found.orientation if kind == _CUBE else _UPRIGHT
        message.doubles(
            _POSE_SCALE.pack(*at, *orientation, *size)
            + _lasting(_WHITE if text else colour(found.name), alpha)
        )
        message.extend(cdr.count(2) if tip else _NONE)
        if tip:
            message.doubles(struct.pack("<6d", *_ORIGIN, *tip))
        message.extend(_NO_TEXTURE + cdr.string(text) + _NO_MESH)

    add("", Detection(0, "", 0, _ORIGIN, _ORIGIN, _UPRIGHT, None), _CUBE, _ORIGIN, (1, 1, 1), 0)
    for found in frame.objects(result.objects):
        if found.name not in result.legend.salient:
            add("scenery", found, _CUBE, found.center, found.size, _SCENERY_ALPHA)
            continue
        x, y, z = (
            c + u * (found.size[2] / 2 + text_m) for c, u in zip(found.center, up, strict=True)
        )
        add("boxes", found, _CUBE, found.center, found.size, _BOX_ALPHA)
        # RViz draws a space far too wide, so the id gets a line of its own.
        add("names", found, _TEXT, (x, y, z), (text_m,) * 3, 1, text=f"{found.name}\n#{found.id}")
        velocity = found.velocity if found.moving is None else found.ground_velocity
        if velocity and math.hypot(*velocity) >= _MIN_ARROW_M_S / scale:
            x, y, z = (speed * _ARROW_S for speed in velocity)
            add(
                "velocities",
                found,
                _ARROW,
                found.center,
                (text_m / 6, text_m / 2, 0),
                1,
                tip=(x, y, z),
            )
    message[4:8] = cdr.count(total)
    return bytes(message)


@cache
def _lasting(rgb: tuple[int, ...], alpha: float) -> bytes:
    """Return color, a lifetime of for ever, and frame_locked."""
    return struct.pack("<4f12x", *(value / 255 for value in rgb), alpha)
