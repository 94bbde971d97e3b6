"""A group of scans as one cloud, in the first sensor's frame and as at one stamp."""

import time
from dataclasses import replace

import numpy as np

from gbnet_ros.assembly.deskew import deskew, seconds_after_stamp, transformed, world_frame
from gbnet_ros.assembly.scans import MISSING, Group, Scan, sample_rows
from gbnet_ros.cloud import Cloud, Sensors, check_size
from gbnet_ros.config import Config
from gbnet_ros.errors import InputError
from gbnet_ros.geometry.transforms import Transforms
from gbnet_ros.utils.arrays import Floats

# A failed sensor still gives a stray return in a thousand, and a covered one two in a hundred.
_STRAY_SHARE, _COVERED_STRAY_SHARE, _COVERED_SHARE = 0.001, 0.02, 0.25


def merge(group: Group, transforms: Transforms, config: Config) -> Cloud:
    """Return the scans' points one after the other, each message's in its own order."""
    started = time.perf_counter()
    check_size("the frame", sum(len(message.cloud.xyz) for message in group.messages))
    frame_id = next(
        known
        for known in group.frame_ids
        if any(transforms.are_joined(known, scan.last.frame_id) for scan in group.scans)
    )
    warnings = [*group.warnings, *(text for scan in group.scans for text in scan.warnings)]
    scans, mounts, errors = [], [], []
    for scan in group.scans:
        if (mount := transforms.lookup(frame_id, scan.last.frame_id, scan.stamp_ns)) is None:
            errors.append(
                f"no transform from {scan.name} to '{frame_id}' at the cloud's stamp, so its "
                "returns are left out: publish it"
            )
            continue
        scans.append(scan)
        mounts.append(mount)
        if len(group.frame_ids) > 1 and _is_blind(scan, config.crop.min_range_m):
            warnings.append(f"{MISSING}: {scan.name} is blind; uncover it, or check its driver")
    if not scans:
        raise InputError(errors[0])

    cloud = _concatenate(scans, mounts, frame_id, group.stamp_ns)
    parts = [(part.cloud, scan.shift_ns) for scan in scans for part in scan.parts]
    is_spread = len(parts) > 1 or parts[0][0].point_times is not None
    if is_spread and (world := world_frame(transforms, frame_id, config.frames.fixed)):
        times_s = _times_s(parts, group.stamp_ns, within_sweeps=config.frames.deskew)
        if (xyz := deskew(cloud, times_s, transforms, world)) is None:
            warnings.append(
                f"no transform from '{frame_id}' to '{world}' during the sweep, so the sensor's "
                "motion is not undone: give the sensor and the odometry one clock"
            )
        elif xyz is not cloud.xyz:
            cloud = replace(cloud, xyz=xyz, measured_xyz=cloud.xyz)
    decode_ms = sum(part.decode_ms for part, _ in parts) + (time.perf_counter() - started) * 1e3
    return replace(cloud, decode_ms=decode_ms, warnings=tuple(warnings), error="; ".join(errors))


def _concatenate(scans: list[Scan], mounts: list[Floats], frame_id: str, stamp_ns: int) -> Cloud:
    pieces = [
        cloud.xyz if cloud.frame_id == frame_id else transformed(cloud.xyz, mount)
        for scan, mount in zip(scans, mounts, strict=True)
        for _, cloud, _ in scan.parts
    ]
    counts = [sum(len(part.cloud.xyz) for part in scan.parts) for scan in scans]
    return Cloud(
        pieces[0] if len(pieces) == 1 else np.concatenate(pieces),
        frame_id,
        stamp_ns,
        rows=scans[0].last.rows if len(pieces) == 1 else 1,
        arrival_ns=scans[0].last.arrival_ns,
        sensors=Sensors(np.array(mounts)[:, :3, 3], np.cumsum([0, *counts[:-1]])),
    )


def _times_s(parts: list[tuple[Cloud, int]], stamp_ns: int, *, within_sweeps: bool) -> Floats:
    times_s = []
    for cloud, shift_ns in parts:
        own = seconds_after_stamp(cloud) if within_sweeps else None
        own = np.zeros(len(cloud.xyz), np.float32) if own is None else own
        times_s.append(own + np.float32((cloud.stamp_ns + shift_ns - stamp_ns) / 1e9))
    return np.concatenate(times_s)


def _is_blind(scan: Scan, min_range_m: float) -> bool:
    xyz = np.concatenate([c.xyz[sample_rows(len(c.xyz))] for _, c, _ in scan.parts])
    with np.errstate(over="ignore", invalid="ignore"):
        ranges = np.linalg.norm(xyz, axis=1)
    usable = np.count_nonzero(np.isfinite(ranges) & (ranges > min_range_m))
    is_covered = np.count_nonzero((ranges > 0) & (ranges <= min_range_m)) > _COVERED_SHARE * len(
        xyz
    )
    return bool(usable <= (_COVERED_STRAY_SHARE if is_covered else _STRAY_SHARE) * len(xyz))
