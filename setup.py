"""Build script for both pip and colcon."""

from pathlib import Path

from setuptools import setup

NAME = "gbnet_ros"
SUBPACKAGES = sorted(path.parent.name for path in Path(NAME).glob("*/__init__.py"))
TRAINING_SUBPACKAGES = ["datasets", "networks", "simulation"]


def shared(folder: Path) -> tuple[str, list[str]]:
    return f"share/{NAME}/{folder}", sorted(str(p) for p in folder.iterdir() if p.is_file())


setup(
    name=NAME,
    version="0.3.0",
    description="Named 3D boxes from LiDAR and depth clouds, in ROS 2 and from bags",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=[
        NAME,
        *(f"{NAME}.{name}" for name in SUBPACKAGES),
        "gbnet_training",
        *(f"gbnet_training.{name}" for name in TRAINING_SUBPACKAGES),
    ],
    package_dir={"gbnet_training": "training"},
    package_data={
        NAME: [
            "py.typed",
            "io/definitions/*/msg/*.msg",
            "evaluation/report.html",
            "preprocess/*.npz",
        ],
        "gbnet_training": ["recipes/*.yaml"],
    },
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        (f"share/{NAME}/hook", ["resource/programs.dsv"]),
        shared(Path("launch")),
        shared(Path("config")),
        shared(Path("config/nav2")),
        *(shared(bundle) for bundle in sorted(Path("models").rglob("*")) if bundle.is_dir()),
    ],
    install_requires=[
        "backports.zstd; python_version < '3.14'",
        # Numba imports any `coverage` that it sees, and fails on the one that apt's colcon brings.
        "coverage>=7.6.1",
        "jinja2>=3",
        "laspy[lazrs]>=2.4",
        "lz4",
        "matplotlib>=3.7",
        "mcap>=1.2",
        "motmetrics>=1.4",
        "numba>=0.59",
        "numpy>=1.23",
        "onnxruntime>=1.17",
        "pillow>=9",
        "psutil>=5.9",
        "pydantic>=2.5",
        "pypcd4>=1.1",
        "pyyaml>=5.4",
        "rich>=13",
        "rosbags>=0.11",
        "scipy>=1.11",
        "typer>=0.12",
    ],
    extras_require={
        "train": [
            "accelerate",
            "h5py",
            "onnx",
            "onnxscript",
            "safetensors",
            "tensorboard",
            "torch>=2.9",  # for torch.optim.Muon
        ],
        "rooms": ["open3d"],
        "gpu": ["cuda-bindings", "tensorrt>=10.3"],  # CUDA 13, for drivers from 580 on
        "gpu-cu12": ["cuda-bindings>=12.6,<13", "tensorrt-cu12>=10.3"],
        "bench": ["open3d", "pypatchworkpp"],
    },
    entry_points={
        "console_scripts": ["gbnet = gbnet_ros.cli:main", "gbnet_node = gbnet_ros.ros.main:main"]
    },
)
