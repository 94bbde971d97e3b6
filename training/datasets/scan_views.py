"""Augmentation for the point labeller. Real labelled scans show few places, so each must vary."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from gbnet_ros.utils.arrays import Floats

from . import objects
from .labelled_scans import CLASSES, LabelledScan, one_of
from .street import sparser

# A scan is also seen from this much lower or higher, as by a small robot or a lorry.
_MOUNT_SHIFTS_M, _OTHER_MOUNT_SHARE = (-1.2, 0.8), 0.25
_STRETCH = 0.07  # the deviation of the log of a scan's scale on each axis
_SIDESTEP_M = 1.0  # so that range is no clue to a place
_MAX_NOISE_M = 0.025  # along the ray. Most views get little, as the scan has its own.
# Shadows cut long clusters, whose shapes would else be learnt by heart: radians apart, and wide.
_SHADOWED_SHARE, _SHADOW_PERIODS, _SHADOW_WIDTHS = 0.5, (0.3, 1.5), (0.02, 0.1)
_MAX_BEAM_OFFSET_M = 0.025  # as a deviation; an HDL-64E's beams differ by about 2 cm
_BEAM_SLOPE = 0.002  # Simulated beams are at least this far apart.
_OVERGROWN_SHARE = 0.4  # of scans
_PLOT_M, _HEDGE_SHARE, _HEDGE_TOP_M = 14.0, 0.4, 2.0  # The top is over the sensor.
_FOLIAGE_DEPTHS_M = (0.03, 0.2)  # how far a ray gets into a hedge, from clipped to wild


def other_view(scan: LabelledScan, rng: Generator) -> LabelledScan:
    """The same street, mirrored, turned and stretched, for another sensor on another mount."""
    kept = sparser(scan.xyz, rng)
    if rng.random() < _SHADOWED_SHARE:
        bearings = np.arctan2(scan.xyz[:, 1], scan.xyz[:, 0]) + rng.uniform(0, np.pi)
        kept &= bearings % rng.uniform(*_SHADOW_PERIODS) > rng.uniform(*_SHADOW_WIDTHS)
    matrix = objects.spin(rng) * np.exp(rng.normal(0, _STRETCH, 3)) @ objects.spin(rng)
    scan = replace(scan, xyz=scan.xyz[kept] @ matrix.astype(np.float32), owners=scan.owners[kept])
    if rng.random() < _OVERGROWN_SHARE:
        scan = _overgrown(scan, rng)
    noise = rng.standard_normal(len(scan.xyz), np.float32) * (_MAX_NOISE_M * rng.random() ** 3)
    xyz = _deeper(scan.xyz, noise)
    xyz[:, 2] -= rng.uniform(*_MOUNT_SHIFTS_M) * (rng.random() < _OTHER_MOUNT_SHARE)
    xyz[:, :2] += rng.normal(0, _SIDESTEP_M, 2)
    return replace(scan, xyz=xyz)


def with_beam_offsets(scan: LabelledScan, rng: Generator) -> LabelledScan:
    """Give each beam of a simulated scan its own range error, as a real sensor's have."""
    slopes = scan.xyz[:, 2] / np.hypot(scan.xyz[:, 0], scan.xyz[:, 1])
    beams = np.rint((slopes - slopes.min(initial=0)) / _BEAM_SLOPE).astype(int)
    offsets = rng.normal(0, rng.uniform(0, _MAX_BEAM_OFFSET_M), beams.max(initial=0) + 1)
    return replace(scan, xyz=_deeper(scan.xyz, offsets[beams]))


def _overgrown(scan: LabelledScan, rng: Generator) -> LabelledScan:
    """Turn the walls and fences of some plots into hedges, which only texture then tells apart."""
    rows = np.flatnonzero(scan.allowed[scan.owners, CLASSES.index("building")])
    cells = np.floor(scan.xyz[rows, :2] / _PLOT_M + rng.random(2)).astype(int)
    plots = np.unique(cells @ (1 << 16, 1), return_inverse=True)[1]
    count = plots.max(initial=0) + 1
    least, most = np.log(_FOLIAGE_DEPTHS_M)
    depths = np.exp(rng.uniform(least, most, count))
    is_hedge = rng.random(count) < _HEDGE_SHARE
    is_hedge[plots[scan.xyz[rows, 2] > _HEDGE_TOP_M]] = False
    rows, plots = rows[is_hedge[plots]], plots[is_hedge[plots]]
    xyz, owners = scan.xyz.copy(), scan.owners.copy()
    xyz[rows], owners[rows] = _deeper(xyz[rows], rng.exponential(depths[plots])), len(scan.allowed)
    allowed = np.vstack([scan.allowed, one_of(["vegetation"])])
    return LabelledScan(xyz, owners, allowed, np.vstack([scan.boxes, np.full(7, np.nan)]))


def _deeper(xyz: Floats, depths: Floats) -> Floats:
    """Move each return along its ray."""
    ranges = np.sqrt(np.einsum("nk,nk->n", xyz, xyz)).clip(1)
    return np.asarray(xyz * (1 + depths / ranges).astype(np.float32)[:, None])
