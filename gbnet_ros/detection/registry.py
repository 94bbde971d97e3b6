"""The detectors that the setting `detector` can choose."""

from collections.abc import Callable

from gbnet_ros.config import Config
from gbnet_ros.detection.clusters import ClusterDetector
from gbnet_ros.detection.detector import Detector
from gbnet_ros.detection.votes import VoteDetector
from gbnet_ros.errors import ConfigError

DETECTORS: dict[str, Callable[[Config], Detector]] = {
    "clusters": ClusterDetector,
    "votes": VoteDetector,
}


def open_detector(config: Config) -> Detector:
    if config.detector not in DETECTORS:
        raise ConfigError(
            f"bad setting 'detector': choose from {', '.join(DETECTORS)}, not {config.detector!r}"
        )
    return DETECTORS[config.detector](config)
