"""Where the shipped bundles, presets and launch files are."""

from pathlib import Path

from gbnet_ros.errors import ConfigError


def share(folder: str) -> Path:
    """Return `models`, `config` or `launch`, from a checkout, a pip install or a colcon install."""
    package = Path(__file__).resolve().parents[1]
    for root in (package.parent, *(prefix / "share/gbnet_ros" for prefix in package.parents)):
        if (root / "package.xml").is_file():
            return root / folder
    raise ConfigError(f"no share/gbnet_ros above {package}: install the package again")
