import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from helpers import SHARED

from gbnet_ros.io.files import read_bin
from gbnet_ros.pipeline import Pipeline
from gbnet_training.simulation.recording import record_drive
from gbnet_training.simulation.street import drive

# All ROS traffic stays on loopback, in a domain for each test process.
os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ["ROS_LOCALHOST_ONLY"] = "1"
os.environ["ROS_DOMAIN_ID"] = str(20 + os.getpid() % 80)
os.environ.pop("ROS_STATIC_PEERS", None)
os.environ.setdefault("OMP_NUM_THREADS", "1")
# A shell's background job ignores Ctrl-C, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "data/unpack.py").is_file():
        pytest.skip(f"no public data at {SHARED}: set GBNET_SHARED")
    return SHARED


@pytest.fixture(scope="session")
def unpacked(shared, tmp_path_factory):
    """Return a function that unpacks the named data sets, once, and gives their folder."""
    folder, done = tmp_path_factory.mktemp("data"), set()

    def unpack(*names):
        if missing := set(names) - done:
            subprocess.run(
                [sys.executable, shared / "data/unpack.py", folder, *missing], check=True
            )
            done.update(missing)
        return folder

    return unpack


@pytest.fixture(scope="session")
def simulated():
    """A simulated scan and its world."""
    return next(drive(seed=7, frames=1))


@pytest.fixture(scope="session")
def scan(shared):
    """The points of a real street scan. A test that a simulated one serves takes `simulated`."""
    return read_bin(shared / "data/clouds/kitti_000008.bin")


@pytest.fixture(scope="session")
def scan_file(scan, tmp_path_factory):
    path = tmp_path_factory.mktemp("scan") / "000008.bin"
    np.column_stack([scan, np.zeros(len(scan))]).astype("<f4").tofile(path)
    return path


@pytest.fixture(scope="session")
def drive_bag(tmp_path_factory):
    path = tmp_path_factory.mktemp("bags") / "drive"
    record_drive(path, frames=8)
    return path


@pytest.fixture(scope="session")
def _loaded():
    return Pipeline()


@pytest.fixture
def pipeline(_loaded):
    config = _loaded.config
    yield _loaded
    _loaded.configure(config)
    _loaded.reset()
    _loaded.transforms = type(_loaded.transforms)()
