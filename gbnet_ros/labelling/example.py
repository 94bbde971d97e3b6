"""One view of one object: a thumbnail that carries its own points, so that one file is moved."""

import base64
import io
import json
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image, PngImagePlugin
from pydantic import Field

from gbnet_ros.errors import InputError
from gbnet_ros.inference.cluster_features import CONTEXT_CUES
from gbnet_ros.labelling.thumbnail import Surroundings, draw
from gbnet_ros.utils.arrays import Floats
from gbnet_ros.utils.settings import Section

FORMAT_VERSION = 1
MAX_POINTS = 2048
_KEY = "gbnet_example"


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

    def png(self, surroundings: Surroundings | None = None) -> bytes:
        notes, content = PngImagePlugin.PngInfo(), io.BytesIO()
        notes.add_text(_KEY, self.model_dump_json(), zip=True)
        draw(self.points, surroundings).save(content, "PNG", pnginfo=notes, compress_level=3)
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
