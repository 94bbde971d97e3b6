"""Generate message packages into this venv, for the ROS wheels, which lack them.

A machine with a ROS distribution has the real packages and does not need this. With no arguments it
builds those that the node needs. An argument is a folder, or a package in gbnet_ros/io/definitions.
"""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy as np

DEFINITIONS = Path(__file__).resolve().parents[1] / "gbnet_ros/io/definitions"
PREFIX = Path(sys.prefix)
NEEDED = ("tf2_msgs", "vision_msgs")

CMAKE = """cmake_minimum_required(VERSION 3.20)
project({name})
find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
foreach(dependency {dependencies})
  find_package(${{dependency}} REQUIRED)
endforeach()
file(GLOB messages RELATIVE ${{CMAKE_SOURCE_DIR}} msg/*.msg)
rosidl_generate_interfaces({name} ${{messages}} DEPENDENCIES {dependencies})
ament_package()
"""
MANIFEST = """<package format="3">
  <name>{name}</name><version>0.0.0</version><description>Generated for tests</description>
  <maintainer email="nobody@example.invalid">gbnet_ros</maintainer><license>Apache-2.0</license>
  <member_of_group>rosidl_interface_packages</member_of_group>
  <export><build_type>ament_cmake</build_type></export>
</package>
"""


def relocate_wheels() -> None:
    """The wheels' CMake files name the Python folders of the machine that built them."""
    for path in (PREFIX / "share").rglob("*.cmake"):
        text = path.read_text()
        moved = re.sub(r'/opt/python/[^;"]*/numpy/_?core/include', np.get_include(), text)
        moved = re.sub(
            r'/opt/python/[^;"]*/include/python[\d.]+', sysconfig.get_path("include"), moved
        )
        if moved != text:
            path.write_text(moved)


def dependencies(package: Path) -> list[str]:
    """Return the other packages whose types this one's fields have."""
    text = "\n".join(path.read_text() for path in package.glob("msg/*.msg"))
    return sorted(set(re.findall(r"^(\w+)/", text, re.MULTILINE)) - {package.name})


def generate(package: Path) -> None:
    if importlib.util.find_spec(package.name) is None:
        for name in dependencies(package):
            if (DEFINITIONS / name).is_dir():
                generate(DEFINITIONS / name)
        print(f"Generating {package.name}")
        with tempfile.TemporaryDirectory() as folder:
            build(package, Path(folder))
        importlib.invalidate_caches()


def build(package: Path, source: Path) -> None:
    shutil.copytree(package / "msg", source / "msg")
    (source / "CMakeLists.txt").write_text(
        CMAKE.format(name=package.name, dependencies=" ".join(dependencies(package)))
    )
    (source / "package.xml").write_text(MANIFEST.format(name=package.name))
    options = {
        "CMAKE_INSTALL_PREFIX": PREFIX,
        "CMAKE_PREFIX_PATH": PREFIX,
        "CMAKE_INSTALL_LIBDIR": "lib",
        "Python3_EXECUTABLE": sys.executable,
        "BUILD_TESTING": "OFF",
    }
    paths = {
        "PATH": f"{PREFIX / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "AMENT_PREFIX_PATH": str(PREFIX),
    }
    for command in (
        [
            "cmake",
            "-G",
            "Ninja",
            "-B",
            "build",
            *(f"-D{key}={value}" for key, value in options.items()),
        ],
        ["cmake", "--build", "build", "--target", "install"],
    ):
        step = subprocess.run(
            command, cwd=source, env=os.environ | paths, capture_output=True, text=True, check=False
        )
        if step.returncode:
            sys.exit(
                f"{step.stdout}{step.stderr}\ncannot build {package.name}: it needs gcc, g++ "
                "and Python's headers"
            )


def main() -> None:
    relocate_wheels()
    for name in sys.argv[1:] or NEEDED:
        generate(Path(name) if Path(name, "msg").is_dir() else DEFINITIONS / name)


if __name__ == "__main__":
    main()
