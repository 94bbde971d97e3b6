import ast
import subprocess
import sys

import pytest
from helpers import BUNDLES, ROOT


def importers(package):
    found = set()
    for path in [*ROOT.glob("gbnet_ros/**/*.py"), *ROOT.glob("training/**/*.py")]:
        for node in ast.walk(ast.parse(path.read_text())):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            names += [node.module or ""] if isinstance(node, ast.ImportFrom) else []
            if any(name.split(".")[0] == package for name in names):
                found.add(path.relative_to(ROOT).as_posix())
    return found


@pytest.mark.parametrize(
    ("package", "home"),
    [("rclpy", "gbnet_ros/ros/"), ("torch", "training/"), ("gbnet_training", "gbnet_ros/cli/")],
)
def test_heavy_packages_stay_at_home(package, home):
    assert importers(package)
    assert [path for path in importers(package) if not path.startswith(home)] == []


def test_the_demo_needs_no_torch_open3d_or_ros(tmp_path):
    program = f"""
import sys, pathlib
class Absent:
    def find_spec(self, name, *_):
        if name in ("torch", "open3d", "rclpy", "onnx", "cuda", "h5py"):
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, Absent())
from gbnet_training.simulation.recording import record_drive
from gbnet_ros.cli import main
record_drive(pathlib.Path({str(tmp_path / "bag")!r}), frames=1)
sys.argv = ["gbnet", "run", {str(tmp_path / "bag")!r}, "--out", {str(tmp_path / "out")!r}]
main()
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    assert (tmp_path / "out/preview.png").is_file()


def test_shipped_bundles_stay_small_and_have_cards():
    assert sum(path.stat().st_size for path in ROOT.glob("models/**/*")) < 25e6
    assert all("non-commercial" in (bundle / "README.md").read_text() for bundle in BUNDLES)
