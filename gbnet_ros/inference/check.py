"""Whether an engine gives the labels that ONNX Runtime gives in float32."""

from itertools import pairwise

import numpy as np

from gbnet_ros.errors import ModelError, UnavailableError
from gbnet_ros.geometry.clusters import Clusters
from gbnet_ros.inference import tensorrt_builder
from gbnet_ros.inference.backend import Backend
from gbnet_ros.inference.bundle import MIN_AGREEMENT, Bundle, Contract
from gbnet_ros.inference.cluster_features import cluster_features
from gbnet_ros.inference.crops import crop, small_regions
from gbnet_ros.inference.onnx_runtime import OnnxRuntime
from gbnet_ros.inference.scene_input import sample_scene
from gbnet_ros.inference.segment_input import segment_input
from gbnet_ros.inference.segments import cut_segments
from gbnet_ros.inference.tensorrt_runtime import TensorRT
from gbnet_ros.inference.tensors import points_per_sample
from gbnet_ros.inference.voxel_grid import VoxelGrid
from gbnet_ros.utils.arrays import Floats


def example_inputs(contract: Contract, batch: int) -> dict[str, Floats]:
    """Return seeded blocks and rounded blocks of street sizes, as the node would show them."""
    rng, count = np.random.default_rng(0), contract.points
    if contract.normalisation == "levelled":
        return {"points": np.stack([_example_scene(contract, rng) for _ in range(batch)])}
    if contract.normalisation == "segments":
        return _example_tiles(contract, batch, rng)
    points = rng.normal(size=(batch, count, 3))
    power = rng.uniform(2, 12, (batch, 1, 1))
    points /= (np.abs(points) ** power).sum(-1, keepdims=True) ** (1 / power)
    half = np.exp(rng.uniform(-1.5, (1, 0, 0.3), (batch, 1, 3)))
    points = (
        points * half + half * (0, 0, 1) + rng.uniform((4, -20, 0.2), (40, 20, 0.3), (batch, 1, 3))
    )
    flat = points.reshape(-1, 3).astype(np.float32)
    ids = np.repeat(np.arange(batch, dtype=np.int32), count)
    if contract.sees_crops:
        grid = VoxelGrid.of(flat, flat[:, 2].copy(), np.ones(len(flat), bool))
        return crop(grid, small_regions(points[:, 0, :2]), contract.task, count, 1.7).inputs
    views = cluster_features(Clusters.group(flat, flat[:, 2].copy(), ids, 1), count, 1.7)
    more = rng.random((batch, count, contract.channels - 3), np.float32)
    categories = np.eye(max(1, len(contract.categories)), dtype=np.float32)
    inputs = {
        "points": np.dstack([views.points, more]),
        "cues": views.cues,
        "category": categories[np.arange(batch) % len(categories)],
    }
    return {name: inputs[name] for name in contract.inputs}


def _example_scene(contract: Contract, rng: np.random.Generator) -> Floats:
    """Return blocks of furniture sizes, or of street sizes for a model with larger voxels."""
    count, blocks = 2 * contract.points, rng.integers(12, size=2 * contract.points)
    half = rng.uniform(0.2, 0.8, (12, 3))
    centres = rng.uniform((1, -2, 0), (5, 2, 0), (12, 3)) + half * (0, 0, 1)
    normals = np.eye(3)[rng.integers(3, size=count)] * (-1, 1, 1)
    on_faces = np.where(normals != 0, normals, rng.uniform(-1, 1, (count, 3)))
    points = (centres[blocks] + on_faces * half[blocks]) * contract.voxel_m / 0.03
    return sample_scene(
        points.astype(np.float32), normals.astype(np.float32), contract.points, contract.voxel_m
    ).points


def _example_tiles(contract: Contract, batch: int, rng: np.random.Generator) -> dict[str, Floats]:
    """Return tiles of a street of blocks, some flat and some thin, each of several segments."""
    blocks = batch * contract.points // 4
    half = np.exp(rng.uniform(-3, 1, (blocks, 1, 3)))
    points = rng.uniform(-1, 1, (blocks, 64, 3)) * half + half * (0, 0, 1)
    points += rng.uniform((-50, -50, 0.2), (50, 50, 1), (blocks, 1, 3))
    flat = points.reshape(-1, 3).astype(np.float32)
    ids = np.repeat(np.arange(blocks, dtype=np.int32), 64)
    segments = cut_segments(Clusters.group(flat, flat[:, 2].copy(), ids, 1), contract.voxel_m)
    tensors = segment_input(segments, 1.7, contract.inputs).tensors
    return {name: values[:batch] for name, values in tensors.items()}


def agreement(backend: Backend, bundle: Bundle) -> float:
    """Return the share of equal labels, over batches that use every bucket."""
    sizes = tensorrt_builder.buckets(points_per_sample(bundle.manifest.inputs.values()))
    inputs = example_inputs(bundle.manifest, 4 * sizes[-1] + 1)
    expected = OnnxRuntime(bundle.graph(), contract=bundle.manifest).run(inputs)[0].argmax(-1)
    ends = np.cumsum([0, *sizes, len(expected)])
    batches = [backend.run({name: v[a:b] for name, v in inputs.items()}) for a, b in pairwise(ends)]
    if not all(np.isfinite(output).all() for outputs in batches for output in outputs):
        return 0.0
    return float(
        np.mean(np.concatenate([outputs[0] for outputs in batches]).argmax(-1) == expected)
    )


def check_engine(bundle: Bundle, precision: str) -> str:
    """Build and check an engine, and say how it went. With no GPU, only prove that it builds."""
    try:
        engine = TensorRT(bundle, precision)
    except UnavailableError as error:
        precisions = (
            [p for p in bundle.manifest.hashes if p != "int8"]
            if precision == "auto"
            else [precision]
        )
        for name in precisions:
            tensorrt_builder.build_engine(
                bundle.graph(name),
                tensorrt_builder.buckets(points_per_sample(bundle.manifest.inputs.values()))[-1],
            )
        reason = str(error).split(":")[0]
        return f"builds in {' and '.join(precisions)}; not cached or checked, as {reason}"
    share = agreement(engine, bundle)
    if share < MIN_AGREEMENT:
        raise ModelError(
            f"{bundle.folder} in {engine.precision} agrees with ONNX Runtime on only "
            f"{share:.1%} of "
            "labels: set precision to float32, or backend to onnxruntime"
        )
    return f"cached in {engine.precision} for {engine.device}; {share:.1%} of labels agree"
