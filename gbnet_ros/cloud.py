"""A point cloud, as every source hands it to the pipeline."""

from dataclasses import dataclass

from gbnet_ros.arrays import Floats

#: Larger clouds are refused before anything is allocated for them.
MAX_POINTS = 10_000_000


@dataclass(frozen=True)
class Cloud:
    """Points [N, 3] in metres, in the source's order. Missing returns may be NaN, inf or zero."""

    xyz: Floats
    frame_id: str = "lidar"
    stamp_ns: int = 0
    rows: int = 1  # above 1 for an organised cloud
    decode_ms: float = 0.0  # what it took to get here from raw bytes
