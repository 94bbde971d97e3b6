"""The fast forms against the papers' equations, and against the GBNet authors' logits."""

import copy
import runpy
import subprocess
import sys

import numpy as np
import pytest
import torch

from gbnet_ros.errors import ModelError
from gbnet_ros.inference.bundle import Bundle
from gbnet_ros.inference.onnx_runtime import OnnxRuntime
from gbnet_ros.inference.tensorrt_builder import build_engine
from gbnet_training.authors import load_authors
from gbnet_training.export import export
from gbnet_training.networks.edges import nearest
from gbnet_training.networks.gbnet import GBNet, GBNetSize
from gbnet_training.networks.layers import Dense
from gbnet_training.networks.literal import LiteralGBNet, LiteralPAE
from gbnet_training.networks.pae import PAE, PAESize

# Descriptor, prominent, fine: the six rows of Table III.
ABLATIONS = [(0, 0, 0), (0, 1, 0), (0, 0, 1), (0, 1, 1), (1, 0, 0), (1, 1, 1)]


def stirred(network):
    """Move alpha, BatchNorm and the T-Net off their initial values, which hide whole branches."""
    torch.manual_seed(0)
    for name, tensor in network.double().state_dict().items():
        if name.endswith(("alpha", "running_var", "norm.weight")):
            tensor.uniform_(0.5, 1.5)
        elif name.endswith(("running_mean", "norm.bias", "matrix.weight")):
            tensor.normal_(0, 0.2)
    return network


def assert_equal_forms(fast, literal, channels):
    points = torch.rand(4, 32, channels, dtype=torch.float64)
    for training in (True, False):
        literal.train(training)
        ours, theirs = fast(points), literal(points)
        torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-9)
        gradients = [
            torch.autograd.grad(out[1].square().sum(), list(fast.parameters()))
            for out in (ours, theirs)
        ]
        torch.testing.assert_close(*gradients, rtol=1e-7, atol=1e-7)
    folded = copy.deepcopy(fast)
    for layer in folded.modules():
        if isinstance(layer, Dense):
            layer.fold()
    with torch.no_grad():
        torch.testing.assert_close(folded(points), theirs, rtol=0, atol=1e-9)


@pytest.mark.parametrize("channels", [3, 9])
@pytest.mark.parametrize(("descriptor", "prominent", "fine"), ABLATIONS)
def test_fast_gbnet_equals_the_equations(descriptor, prominent, fine, channels):
    size = GBNetSize(
        neighbours=5,
        widths=(8, 12),
        embedding=16,
        descriptor=descriptor,
        prominent=prominent,
        fine=fine,
    )
    fast = stirred(GBNet(size, 32, channels))
    assert_equal_forms(fast, LiteralGBNet(fast), channels)


@pytest.mark.parametrize(
    ("reference", "partners"), [("printed", 8), ("distance", 32), ("distance", 8)]
)
def test_fast_pae_equals_the_equations(reference, partners, monkeypatch):
    monkeypatch.setattr("gbnet_training.networks.pae._TILE_PAIRS", 100)
    size = PAESize(
        reference=reference,
        partners=partners,
        widths=(8, 12),
        embedding=16,
        transform=(8,),
        attention=4,
    )
    fast = stirred(PAE(size, 6))
    assert_equal_forms(fast, LiteralPAE(fast), 6)


@pytest.mark.parametrize(("points", "k"), [(20, 20), (64, 3), (150, 9)])
def test_the_cpu_search_equals_topk(points, k):
    x = torch.rand(3, points, 5, dtype=torch.float64)
    expected = (
        torch.cdist(x, x).topk(k, largest=False).indices + points * torch.arange(3)[:, None, None]
    )
    assert torch.equal(nearest(x, k), expected)


@pytest.mark.parametrize("reference", ["printed", "distance"])
def test_pae_on_4096_points_stays_under_1_gb(reference):
    program = f"""
import re, torch
from gbnet_training.networks.pae import PAE, PAESize
with torch.no_grad():
    PAE(PAESize(reference={reference!r}, partners=4096), 9).eval()(torch.rand(1, 4096, 9))
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
    assert int(subprocess.check_output([sys.executable, "-c", program])) < 1e6


@pytest.fixture(scope="module")
def authors(shared, tmp_path_factory):
    """A checkpoint as the authors release them, their clouds, and their logits."""
    weights = runpy.run_path(str(shared / "reference/gbnet_weights.py"))["state_dict"]()
    state = {f"module.{key}": torch.from_numpy(value) for key, value in weights.items()}
    path = tmp_path_factory.mktemp("authors") / "model.t7"
    torch.save(
        state | {"module.bn.num_batches_tracked": torch.tensor(7)},
        path,
        _use_new_zipfile_serialization=False,
    )
    expected = np.load(shared / "reference/gbnet_logits.npz")
    return path, expected["points"], expected["logits"]


def test_the_authors_weights_give_their_logits(authors):
    path, points, logits = authors
    checkpoint = load_authors(path)
    model = checkpoint.model().double()
    model.load_state_dict(checkpoint.weights)
    with torch.no_grad():
        assert np.abs(model(torch.from_numpy(points).double())[0].numpy() - logits).max() < 1e-9


def test_the_authors_weights_export_and_build(authors, tmp_path, monkeypatch):
    monkeypatch.setattr("gbnet_training.agreement._GENERATED_SETS", 2)  # Each takes a second.
    path, points, logits = authors
    export(path, tmp_path / "bundle", ["fp16", "int8"])
    bundle = Bundle.load(tmp_path / "bundle")
    assert (bundle.manifest.up_axis, list(bundle.manifest.inputs)) == ("y", ["points"])
    assert (
        np.abs(
            OnnxRuntime(bundle.graph()).run({"points": points.astype(np.float32)})[0] - logits
        ).max()
        < 0.02
    )
    (rounded,) = OnnxRuntime(bundle.graph("int8")).run({"points": points.astype(np.float32)})
    assert np.abs(rounded - logits).max() < 0.02
    # The last cloud's best two classes are 0.0007 apart, so the CPU's rounding decides its label.
    assert np.array_equal(rounded[:-1].argmax(1), logits[:-1].argmax(1))
    assert len(bundle.graph("int8")) < len(bundle.graph()) / 2
    assert all(build_engine(bundle.graph(precision), 32)[0] for precision in ("float32", "fp16"))


def test_pickled_code_is_refused_and_not_run(tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"weight": Payload()}, tmp_path / "model.t7")
    with pytest.raises(ModelError, match="will not be run"):
        load_authors(tmp_path / "model.t7")
    assert not (tmp_path / "ran").exists()
