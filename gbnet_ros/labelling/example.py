"""One view of one object: a thumbnail that carries its own points, so that one file is moved."""

import base64
import io
import json
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image, ImageDraw, PngImagePlugin
from pydantic import Field

from gbnet_ros.errors import InputError
from gbnet_ros.geometry.boxes import turn
from gbnet_ros.inference.cluster_features import CONTEXT_CUES
from gbnet_ros.utils.arrays import Floats
from gbnet_ros.utils.settings import Section

FORMAT_VERSION = 1
MAX_POINTS = 2048
_KEY = "gbnet_example"
_SIDE_PX, _CAPTION_PX = 128, 16
_HALF_FILL = 0.44  # of a panel, which leaves a margin
_SPARSE_POINTS = 150  # Fewer are drawn larger, to stay visible.


class Example(Section):
    format_version: int = FORMAT_VERSION
    track: str  # the same for all views of one object
    guess: str  # what the model called it; in another folder, it has been corrected
    source: str
    center: tuple[float, float, float]  # in the cloud's frame
    scene: Literal["street", "room", "tabletop"]
    model: str
    sensor_height_m: float
    count: int = Field(ge=1)  # of points, before thinning
    surroundings: tuple[float, ...] = Field(min_length=CONTEXT_CUES, max_length=CONTEXT_CUES)
    #: Base64 of little-endian float32 rows: levelled x, y, z, and the height above the ground.
    packed: str

    @property
    def points(self) -> Floats:
        return np.frombuffer(base64.b64decode(self.packed), "<f4").reshape(-1, 4)

    def png(self) -> bytes:
        """Draw the object as the sensor saw it, and from above."""
        points = self.points
        middle = (points.min(0) + points.max(0))[:3] / 2
        ahead, left = turn(points[:, :2] - middle[:2], -np.arctan2(middle[1], middle[0])).T
        up = points[:, 2] - middle[2]
        zoom = _HALF_FILL * _SIDE_PX / max(np.abs([ahead, left, up]).max(), 1e-3)
        image = Image.new("RGB", (2 * _SIDE_PX, _SIDE_PX + _CAPTION_PX), (16, 19, 26))
        pen, radius = ImageDraw.Draw(image), 1 + (len(points) < _SPARSE_POINTS)
        for panel, (rise, nearness) in enumerate(((up, -ahead), (ahead, up))):
            order = np.argsort(nearness)
            xs, ys = (
                (panel + 0.5) * _SIDE_PX - zoom * left[order],
                _SIDE_PX / 2 - zoom * rise[order],
            )
            for x, y, shade in zip(
                xs.tolist(),
                ys.tolist(),
                np.linspace(90, 255, len(xs)).astype(int).tolist(),
                strict=True,
            ):
                pen.rectangle(
                    (x - radius, y - radius, x + radius - 1, y + radius - 1),
                    (shade, 200, 345 - shade),
                )
        width, top, distance = np.ptp(left), points[:, 3].max(), np.hypot(*middle[:2])
        caption = f"{width:.2f} wide, {top:.2f} high, {distance:.1f} m away"
        pen.text((4, _SIDE_PX), caption, (230, 233, 239))
        notes, content = PngImagePlugin.PngInfo(), io.BytesIO()
        notes.add_text(_KEY, self.model_dump_json(), zip=True)
        image.save(content, "PNG", pnginfo=notes, compress_level=3)
        return content.getvalue()

    @classmethod
    def load(cls, path: Path) -> "Example":
        try:
            with Image.open(path, formats=["PNG"]) as image:
                fields = json.loads(image.info[_KEY])
            if fields["format_version"] > FORMAT_VERSION:
                raise InputError(f"{path} is in a newer example format: upgrade gbnet_ros")
            example = cls.model_validate(fields)
            if not (len(example.points) and np.isfinite(example.points).all()):
                raise ValueError
        except (OSError, KeyError, TypeError, ValueError, Image.DecompressionBombError) as error:
            raise InputError(
                f"{path} carries no points: it was edited, cut short or not made by `gbnet "
                "extract`; remove it"
            ) from error
        return example


def pack(points: Floats) -> str:
    return base64.b64encode(points.astype("<f4").tobytes()).decode()
