import os
import socket
import subprocess
import sys
import time

import pytest
import torch
from helpers import BIN, gbnet, refusal

from gbnet_ros.errors import ConfigError, ModelError, OutputError
from gbnet_training.checkpoint import Checkpoint
from gbnet_training.datasets.catalogue import open_dataset
from gbnet_training.recipe import load_recipe
from gbnet_training.trainer import BEST, LAST, train

RECIPE = "modelnet40_gbnet_compact"


@pytest.fixture
def command(generated, tiny):
    def words(out, **more):
        settings = [
            word for key, value in (tiny | more).items() for word in ("--set", f"{key}={value}")
        ]
        return ["train", RECIPE, "--data", str(generated), "--out", str(out), *settings]

    return words


def test_a_killed_run_resumes_to_the_same_weights(command, tmp_path):
    longer = {"schedule.epochs": 15}
    assert "Test: accuracy 1.0000" in gbnet(*command(tmp_path / "whole", **longer)).stdout
    process = subprocess.Popen([BIN / "gbnet", *command(tmp_path / "killed", **longer)])
    while process.poll() is None and not (tmp_path / "killed" / LAST).exists():
        time.sleep(0.01)
    process.kill()
    process.wait()
    assert Checkpoint.load(tmp_path / "killed" / LAST).record.epoch < 15
    assert "Resuming" in gbnet(*command(tmp_path / "killed", **longer)).stderr
    whole, resumed = (Checkpoint.load(tmp_path / run / LAST) for run in ("whole", "killed"))
    torch.testing.assert_close(resumed.weights, whole.weights, rtol=0, atol=0)
    assert list((tmp_path / "whole/tensorboard").glob("events.*"))


def test_two_processes_share_each_epoch(command, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node",
        "2",
        "--no-python",
    ]
    launcher += ["--master-addr", "127.0.0.1", "--master-port", port, "--local-addr", "127.0.0.1"]
    done = subprocess.run(
        [*launcher, BIN / "gbnet", *command(tmp_path / "run", **{"schedule.epochs": 20})],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert done.stdout.count("Test: accuracy 1.0000") == 1, done.stderr
    # 93 shapes make 5 steps of two batches of 8; one process would take 11.
    assert Checkpoint.load(tmp_path / "run" / LAST).state["0/0/step"] == 20 * 5


def test_a_nan_loss_stops_the_run_and_spares_the_last_checkpoint(generated, tiny, tmp_path):
    recipe = load_recipe(RECIPE, tiny)
    clean = open_dataset(generated, recipe)

    class Poisoned(type(clean)):
        def training(self, seed, epoch):
            samples = super().training(seed, epoch)
            return samples | {"points": samples["points"] * (float("nan") if epoch else 1)}

    with pytest.raises(ModelError, match=r"nan in epoch 2.*holds epoch 1"):
        train(Poisoned(generated, recipe), tmp_path)
    for name in (LAST, BEST):
        assert all(
            weight.isfinite().all() for weight in Checkpoint.load(tmp_path / name).weights.values()
        )
    assert train(clean, tmp_path).epoch == 2


def test_another_runs_folder_is_left_alone(generated, tiny, tmp_path):
    recipe = load_recipe(RECIPE, tiny)
    dataset = open_dataset(generated, recipe)
    train(dataset, tmp_path / "run")
    with pytest.raises(ConfigError, match=r"another schedule\.seed"):
        train(
            open_dataset(generated, load_recipe(RECIPE, tiny | {"schedule.seed": 1})),
            tmp_path / "run",
        )
    with pytest.raises(OutputError, match="other files"):
        train(dataset, tmp_path)


def test_another_runs_only_checkpoint_is_not_taken_for_a_leftover(generated, tiny, tmp_path):
    short = tiny | {"schedule.epochs": 1}
    train(open_dataset(generated, load_recipe(RECIPE, short)), tmp_path / "run")
    (tmp_path / "kept").mkdir()
    (tmp_path / "run" / BEST).rename(tmp_path / "kept" / BEST)
    with pytest.raises(ConfigError, match=r"another schedule\.epochs"):
        train(open_dataset(generated, load_recipe(RECIPE, tiny)), tmp_path / "kept")


def test_a_wrong_key_is_one_line(command, tmp_path):
    assert "network.gbnet.widths" in refusal(
        gbnet(*command(tmp_path, **{"network.gbnet.width": 3}))
    )
