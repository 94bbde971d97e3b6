import ast
import runpy
import subprocess
import sys

import pytest
from helpers import BUNDLES, ROOT


def imports():
    """Yield each source file with the dotted name of each thing that it imports."""
    for path in [*ROOT.glob("gbnet_ros/**/*.py"), *ROOT.glob("training/**/*.py")]:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
                prefix = node.module.split(".") if isinstance(node, ast.ImportFrom) else []
                for alias in node.names:
                    yield path.relative_to(ROOT).as_posix(), prefix + alias.name.split(".")


IMPORTS = list(imports())


def importers(package):
    return {path for path, names in IMPORTS if names[0] == package}


@pytest.mark.parametrize(
    "init",
    sorted({path.with_name("__init__.py") for path in ROOT.glob("gbnet_ros/*/*.py")}),
    ids=lambda p: p.parent.name,
)
def test_other_packages_use_only_what_a_package_calls_public(init):
    package = init.parent.name
    public = runpy.run_path(init)["__all__"]
    used = {
        names[2]
        for path, names in IMPORTS
        if names[:2] == ["gbnet_ros", package] and not path.startswith(f"gbnet_ros/{package}/")
    }
    assert used <= set(public)


def test_geometry_knows_no_configuration():
    own = [names for path, names in IMPORTS if path.startswith("gbnet_ros/geometry/")]
    assert {names[1] for names in own if names[0] == "gbnet_ros"} == {"geometry", "utils"}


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
    assert sum(path.stat().st_size for path in ROOT.glob("models/**/*")) < 30e6
    for bundle in BUNDLES:
        card, is_open = (bundle / "README.md").read_text(), "lidar_open" in bundle.parts[-2:]
        assert ("Apache-2.0" in card, "non-commercial" in card) == (is_open, not is_open)
