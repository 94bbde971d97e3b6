"""The whole-scene networks, their loss, and the data that they learn from."""

import numpy as np
import pytest
import torch

from gbnet_ros.config import load_config
from gbnet_ros.datasets.sunrgbd import CLASSES
from gbnet_ros.geometry.boxes import contains
from gbnet_ros.inference.bundle import Bundle
from gbnet_ros.inference.tensorrt_builder import build_engine
from gbnet_training.checkpoint import Checkpoint
from gbnet_training.datasets import labelled_scans
from gbnet_training.datasets.catalogue import open_dataset
from gbnet_training.datasets.pasting import PasteTarget
from gbnet_training.export import export
from gbnet_training.networks import nearby
from gbnet_training.networks.votes import BINS, Proposals
from gbnet_training.recipe import load_recipe
from gbnet_training.trainer import BEST, train
from gbnet_training.transfer import calibrate
from gbnet_training.vote_loss import VoteLoss, mean_ap, vote_loss

SMALL = {
    "data.points": 256,
    "network.gbnet.neighbours": 4,
    "network.pyramid.points": [128, 64, 16],
    "network.pyramid.widths": [16, 16, 16],
    "network.pyramid.neighbours": 6,
    "network.votes.seeds": 64,
    "network.votes.proposals": 32,
    "schedule.epochs": 1,
    "schedule.batch_size": 4,
}


@pytest.mark.parametrize(("count", "k"), [(20, 4), (300, 16), (1000, 12), (40, 32)])
def test_the_compiled_search_and_pooling_match_pytorchs(count, k, monkeypatch):
    torch.manual_seed(count)
    points, x, pool = (
        torch.rand(2, count, 3),
        torch.randn(2, count, 5, requires_grad=True),
        nearby.Pool(5, 7),
    )
    answers = []
    for compiled in (True, False):
        monkeypatch.setattr(nearby, "compiled_for", lambda _, own=compiled: own)
        rows = nearby.nearby(points[:, :9], points, k)
        pooled = pool(x, points, points[:, :9], rows)
        answers.append((rows, pooled, *torch.autograd.grad(pooled.sin().sum(), x)))
    for ours, theirs in zip(*answers, strict=True):
        assert torch.allclose(ours, theirs, atol=1e-4)


def perfect():
    """One box beside padding; two proposals on it, and one far from all."""
    box = torch.tensor([2, 1, 0.5, 2, 1, 1, 2 * np.pi / BINS * 3.25, 4])
    batch = {
        "boxes": torch.stack([box, torch.tensor([0, 0, 0, 1, 1, 1, 0, -1.0])])[None],
        "owners": torch.tensor([[0, 0, -1]]),
    }
    boxes, votes = box.repeat(1, 3, 1), box[:3].repeat(1, 3, 1)
    boxes[0, :, 7], votes[0, 2] = torch.tensor([20, 20, -20]), 0
    headings = torch.stack([30 * torch.eye(BINS)[3], torch.full((BINS,), 0.5)]).repeat(1, 3, 1, 1)
    return Proposals(
        30 * torch.eye(10)[[4, 4, 0]][None],
        boxes,
        votes,
        headings,
        box[3:6].log().repeat(1, 3, 10, 1),
    ), batch


@pytest.mark.parametrize("positives", ["near", "overlap"])
@pytest.mark.parametrize("damaged", [None, *Proposals._fields])
def test_the_vote_loss_is_zero_at_the_truth_and_sees_each_output(positives, damaged):
    found, batch = perfect()
    if damaged:
        values = getattr(found, damaged)
        found = found._replace(**{damaged: values.roll(1, -1) + 0.1})
    loss = vote_loss(found, batch, VoteLoss(positives=positives))
    assert loss > 0.1 if damaged else loss < 1e-3


def test_doubled_proposals_become_one_box():
    found, batch = perfect()
    assert mean_ap(found.logits.numpy(), found.boxes.numpy(), batch["boxes"].numpy()) == 1


def test_the_paper_size_recipe_reads_sun_rgbd_and_becomes_an_engine(unpacked, tmp_path):
    frames = unpacked("sunrgbd") / "sunrgbd_pc_bbox_votes_50k_v1_val"
    for split in ("train", "val"):  # The weights are thrown away, so one set can stand for both.
        (tmp_path / f"sunrgbd_pc_bbox_votes_50k_v1_{split}").symlink_to(frames)
    recipe = load_recipe("sunrgbd_votes", SMALL)
    dataset = open_dataset(tmp_path, recipe)
    samples = dataset.training(0, 0)
    for points, owners, boxes in zip(
        samples["points"], samples["owners"], samples["boxes"], strict=True
    ):
        inside = contains(boxes, points[:, :3], 0.25)
        assert inside[owners[owners >= 0], owners >= 0].all()
    assert (samples["owners"] >= 0).mean() > 0.1
    assert "map" in train(dataset, tmp_path / "run").test
    assert export(tmp_path / "run" / BEST, tmp_path / "bundle") < 0.02
    assert build_engine(Bundle.load(tmp_path / "bundle").graph(), 1)[0]


@pytest.fixture
def meshes(unpacked):
    pytest.importorskip("open3d", exc_type=ImportError)
    return unpacked("modelnet10")


def test_simulated_furniture_lies_in_its_boxes(meshes):
    samples = open_dataset(meshes, load_recipe("rooms_votes", {"data.scans": 30})).training(0, 0)
    inside = [
        contains(boxes, points[:, :3], 0.15)[owners[owners >= 0], owners >= 0]
        for points, owners, boxes in zip(
            samples["points"], samples["owners"], samples["boxes"], strict=True
        )
    ]
    assert np.concatenate(inside).mean() > 0.95
    assert len(np.unique(samples["boxes"][..., 7])) > len(CLASSES) / 2


def test_the_rgbd_preset_on_unseen_rooms(meshes, monkeypatch):
    from helpers import ROOT

    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    import rooms

    report = rooms.score(
        rooms.Pipeline(load_config("rgbd")), rooms.unseen_rooms(meshes, "test", 150)
    )
    assert report["point_miou"] >= 0.55
    assert report["map_3d"] >= 0.5


def test_pasted_things_stand_on_the_ground_and_cast_shadows(simulated):
    scan = labelled_scans.from_simulation(*simulated)
    crowded = PasteTarget(scan).populate([], 30, np.random.default_rng(0))
    new = crowded.owners >= len(scan.allowed)
    assert 1000 < new.sum() > len(crowded.xyz) - len(scan.xyz) + 500
    boxes = crowded.boxes[len(scan.allowed) :]
    assert np.median(boxes[:, 2] - boxes[:, 5] / 2) == pytest.approx(-1.7, abs=0.15)


@pytest.mark.parametrize("excess", [0, 1])
def test_calibration_undoes_overconfidence_and_a_bias_to_road_users(excess):
    logits = torch.randn(20_000, 8, generator=torch.Generator().manual_seed(0))
    labels = torch.multinomial(logits.softmax(-1), 1, generator=torch.Generator().manual_seed(1))
    before, bias = Checkpoint.of_bundle("lidar"), excess * (torch.arange(8) < 4)
    after = calibrate(before, 2 * (logits + bias), {"labels": labels[:, 0].numpy()})
    assert after.weights["logits.bias"] == pytest.approx(
        before.weights["logits.bias"] / 2 - bias, abs=0.05
    )
