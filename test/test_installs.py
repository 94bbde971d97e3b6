"""The package as pip installs it, away from the checkout."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
from helpers import BIN, ROOT, packed_cloud, refusal

SOURCES = ("gbnet_ros", "training", "config", "launch", "models", "resource")
ROS_PACKAGES = ("rclpy", "rpyutils", "*_msgs", "*_interfaces", "rosidl_*", "ament_index_python")
#: The versions in Ubuntu 22.04 (Humble, Python 3.10) and 24.04 (Jazzy), as PyPI has them.
#: 22.04's PyYAML 5.4.1 no longer builds, so 6.0 stands in.
JAMMY = """coverage==6.2 jinja2==3.0.3 markupsafe==2.0.1 matplotlib==3.5.1 numpy==1.21.5
    packaging==21.3 pandas==1.3.5 pillow==9.0.1 psutil==5.9.0 pygments==2.11.2 pyparsing==2.4.7
    python-dateutil==2.8.1 pytz==2022.1 pyyaml==6.0 scipy==1.8.0 six==1.16.0"""
NOBLE = (
    """coverage==7.4.4 jinja2==3.1.2 markupsafe==2.1.5 numpy==1.26.4 packaging==24.0
    pandas==2.1.4 pillow==10.2.0 psutil==5.9.8 pygments==2.17.2 pyparsing==3.1.1
    python-dateutil==2.8.2 pytz==2024.1 pyyaml==6.0.1 rich==13.7.1 scipy==1.11.4 six==1.16.0
    typing-extensions==4.10.0"""
    + " matplotlib==3.6.3" * (sys.version_info < (3, 12))
)
APT = (JAMMY if sys.version_info < (3, 11) else NOBLE).split()


def uv(*arguments, **options):
    """uv does as pip does, faster."""
    return subprocess.check_output([BIN / "uv", "--quiet", *arguments], text=True, **options)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, committed in a repository of its own."""
    folder = tmp_path_factory.mktemp("git") / "gbnet_ros"
    shutil.copytree(
        ROOT,
        folder,
        ignore=shutil.ignore_patterns(
            ".*", "*.egg-info", "__pycache__", "build", "out", "runs", "data"
        ),
    )
    for command in (
        "init -q",
        "add .",
        "-c user.name=test -c user.email=test@localhost commit -qm all",
    ):
        subprocess.run(["git", *command.split()], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    out = tmp_path_factory.mktemp("dist")
    uv("build", "--python", sys.executable, "--out-dir", out, repository)  # by way of an sdist
    return next(out.glob("*.whl"))


def test_a_wheel_carries_every_file(repository, wheel):
    carried = [
        name.replace("gbnet_training/", "training/") for name in zipfile.ZipFile(wheel).namelist()
    ]
    files = subprocess.check_output(
        ["git", "ls-files", *SOURCES[:-1]], cwd=repository, text=True
    ).split()
    assert [file for file in files if not any(name.endswith(file) for name in carried)] == []


@pytest.fixture(scope="module")
def venv(repository, tmp_path_factory):
    """The manual's install, from a git URL, in a venv that sees Ubuntu's old packages.

    pip leaves what a system package satisfies. uv does the same, in a tenth of the time, when it
    is given those versions as its last answer.
    """
    folder = tmp_path_factory.mktemp("ubuntu")
    venv, apt, answer = folder / "venv", folder / "dist-packages", folder / "answer.txt"
    (limits,) = re.findall(
        r"pip install \./src/gbnet_ros (.*)", (ROOT / "docs/install.md").read_text()
    )
    uv("venv", "--python", sys.executable, venv)
    uv("pip", "install", "--python", venv, "--target", apt, "--no-deps", *APT)
    (next(venv.glob("lib/*/site-packages")) / "system.pth").write_text(
        f"import site; site.addsitedir({str(apt)!r})"
    )
    answer.write_text("\n".join(APT))
    resolved = uv(
        *("pip", "compile", "--python", venv, "--no-header", "--no-annotate", "-o", answer, "-"),
        input="\n".join([f"gbnet_ros @ git+{repository.as_uri()}", *shlex.split(limits)]),
    )
    wanted = [line for line in (resolved or answer.read_text()).splitlines() if line not in APT]
    uv("pip", "install", "--python", venv, "--no-deps", *wanted)
    return venv


def run_in(venv, program, *arguments):
    clean = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    return subprocess.run(
        [venv / "bin" / program, *arguments],
        cwd=venv.parent,
        env=clean,
        capture_output=True,
        text=True,
        check=False,
    )


def test_the_install_keeps_ubuntus_packages_in_use_and_brings_no_torch(venv):
    program = "import yaml, importlib.util as u; print(yaml.__file__, u.find_spec('torch'), "
    where, *heavy = run_in(venv, "python", "-c", program + "u.find_spec('open3d'))").stdout.split()
    assert "dist-packages" in where
    assert heavy == ["None", "None"]
    assert "`train` extra" in refusal(run_in(venv, "gbnet", "train", "finetune", "--data", "."))


def test_after_the_install_the_commands_find_cars(venv, scan_file):
    done = run_in(venv, "gbnet", "run", scan_file, "--out", "run")
    assert (done.returncode, "Warning" in done.stderr) == (0, False), done.stderr
    found = json.loads((venv.parent / "run/detections.jsonl").read_text())["objects"]
    assert [each["class"] for each in found].count("car") >= 5
    assert run_in(venv, "gbnet", "eval", scan_file, "--out", "eval").returncode == 0
    assert "ROS 2" in refusal(run_in(venv, "gbnet", "play", scan_file))


def test_after_the_install_the_node_finds_cars(venv, scan, tmp_path):
    rclpy = pytest.importorskip("rclpy")
    from ros.rig import Rig

    # Sourcing ROS puts its packages on PYTHONPATH. Ours may lie among others, which must not help.
    for name in ROS_PACKAGES:
        for package in Path(rclpy.__file__).parents[1].glob(name):
            (tmp_path / package.name).symlink_to(package)
    if not rclpy.ok():
        rclpy.init()
    with closing(Rig()) as rig:
        node = rig.start_node(folder=venv / "bin", env=os.environ | {"PYTHONPATH": str(tmp_path)})
        assert "ready for clouds" in node.log, node.log
        rig.listen("detections")
        found = rig.ask(rig.publisher(), packed_cloud(scan))["detections"].detections
    assert [each.results[0].hypothesis.class_id for each in found].count("car") >= 5


def test_the_run_time_resolves_to_wheels_for_a_jetson(wheel):
    """JetPack 6 is Ubuntu 22.04 on Arm, with Python 3.10, NumPy 1 and CUDA 12."""
    metadata = next(name for name in zipfile.ZipFile(wheel).namelist() if name.endswith("METADATA"))
    lines = zipfile.ZipFile(wheel).read(metadata).decode().splitlines()
    wanted = [
        line.split(": ", 1)[1]
        for line in lines
        if line.startswith("Requires-Dist") and "extra ==" not in line
    ]
    target = (
        "--python-version",
        "3.10",
        "--python-platform",
        "aarch64-manylinux_2_35",
        "--only-binary",
        ":all:",
    )
    resolved = uv(
        "pip",
        "compile",
        *target,
        "--python",
        sys.executable,
        "-",
        input="\n".join([*wanted, "numpy<2", "cuda-bindings<13"]),
    )
    assert "numpy==1." in resolved
    assert "onnxruntime==" in resolved
