"""docs/tutorial.md, run as it is written; and the sorting of examples that it describes."""

import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
import torch
from helpers import BIN, ROOT, gbnet, refusal
from PIL import Image

from gbnet_ros.cloud import Cloud
from gbnet_ros.config import load_config
from gbnet_ros.errors import InputError
from gbnet_ros.inference.bundle import Bundle
from gbnet_ros.inference.check import example_inputs
from gbnet_ros.labelling.example import Example
from gbnet_ros.pipeline import Pipeline
from gbnet_training.checkpoint import Checkpoint
from gbnet_training.datasets.examples import Examples
from gbnet_training.model import build_model
from gbnet_training.recipe import load_recipe
from gbnet_training.simulation.street import drive
from gbnet_training.transfer import adopt


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tutorial")
    blocks = re.findall(r"```bash\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    script = "".join(block for block in blocks if not block.startswith(("ros2", "pip")))
    path = {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(["bash", "-e", "-c", script], cwd=folder, env=os.environ | path, check=True)
    return folder


@pytest.fixture
def examples(done, tmp_path):
    return shutil.copytree(done / "examples", tmp_path / "examples")


def test_thirty_examples_teach_a_class_and_the_old_ones_stay(done):
    report = json.loads((done / "after/report.json").read_text())
    assert len(list((done / "examples/cone").iterdir())) <= 30
    assert report["confusion"]["cone"]["cone"] >= 0.9 * report["truth_count"]["cone"]
    assert report["ap_bev"]["cone"] > 0.8
    assert report["comparison"]["ap_bev.car"]["change"] > -0.03
    assert report["comparison"]["ap_bev.pedestrian"]["change"] > -0.01


def test_the_odds_among_classes_that_nothing_was_moved_to_stay_exact(done):
    old, new = (Checkpoint.of_bundle(name) for name in ("lidar", done / "runs/finetune/bundle"))
    (taught,) = new.record.recipe.network.head.adapters
    rest = [row for row in range(len(old.record.contract.classes)) if row not in taught]
    inputs = list(map(torch.from_numpy, example_inputs(old.record.contract, 16).values()))
    (before, old_boxes), (after, new_boxes) = old.model()(*inputs), new.model()(*inputs)
    assert len(rest) > 2
    torch.testing.assert_close(after[:, rest], before[:, rest])
    torch.testing.assert_close(new_boxes, old_boxes)


def test_the_other_networks_come_along_and_a_taught_objects_points_take_its_class(done):
    bundle = done / "runs/finetune/bundle"
    old, new = (
        {stage.folder.name: stage.graph() for stage in Bundle.load(name).stages()[1:]}
        for name in ("lidar", bundle)
    )
    assert "labeller" in new
    assert new == old
    pipeline = Pipeline(load_config(overrides={"model": str(bundle)}))
    result = pipeline.process(Cloud(next(drive(2, 1, cones=20))[1].xyz))
    cones = [found.id for found in result.objects if found.name == "cone"]
    assert cones
    assert (result.is_labelled("cone") == np.isin(result.instances, cones)).all()


def test_teaching_again_freezes_the_first_adapter(done, examples):
    (examples / "post").mkdir()
    for path in sorted(examples.glob("unknown/*_0.png"))[:5]:
        path.rename(examples / "post" / path.name)
    recipe = load_recipe("finetune", {"schedule.start_from": str(done / "runs/finetune/bundle")})
    dataset = Examples(examples, recipe)
    first = Checkpoint.of_bundle(recipe.schedule.start_from)
    model = build_model(dataset.recipe.network, dataset.contract).eval()
    adopt(model, dataset.contract, first)
    inputs = list(map(torch.from_numpy, example_inputs(dataset.contract, 16).values()))
    torch.testing.assert_close(model(*inputs)[0][:, :-1], first.model()(*inputs)[0])
    assert {name for name, _ in model.named_children()} - set(dataset.recipe.schedule.frozen) == {
        "adapter1"
    }


def test_moving_one_view_moves_its_track_and_tracks_are_not_split(examples):
    (examples / "Lamp post").mkdir()
    for path in sorted(examples.glob("unknown/*_0.png"))[:5]:
        path.rename(examples / "Lamp post" / path.name)
    dataset = Examples(examples, load_recipe("finetune"))
    assert set(dataset.contract.taught) == {"Lamp post", "cone"}
    tracks, names = np.array([e.track for e in dataset._examples]), np.array(dataset._names)
    assert not set(tracks[names == "Lamp post"]) & set(tracks[names == "unknown"])
    assert not set(tracks[dataset._held]) & set(tracks[~dataset._held])
    assert "Lamp post" in names[dataset._held]


def test_sorting_that_cannot_be_learned_is_refused(examples):
    first = sorted(examples.glob("cone/*_2.png"))[0]
    (examples / "bin").mkdir()
    moved = first.rename(examples / "bin" / first.name)
    with pytest.raises(InputError, match="show one object"):
        Examples(examples, load_recipe("finetune"))
    for path in examples.glob(f"cone/{first.name[:-5]}*"):
        path.unlink()
    with pytest.raises(InputError, match="at least 3"):
        Examples(examples, load_recipe("finetune"))
    Image.open(moved).rotate(90).save(moved)
    with pytest.raises(InputError, match="carries no points"):
        Example.load(moved)


def test_sorted_examples_are_never_overwritten_nor_a_stale_run_resumed(done, examples):
    assert "not empty" in refusal(gbnet("extract", done / "first", "--out", examples))
    sorted(examples.glob("cone/*"))[0].unlink()
    assert "another data.sorting" in refusal(
        gbnet("train", "finetune", "--data", examples, cwd=done)
    )
