"""The interface of a detector."""

from abc import ABC, abstractmethod

from gbnet_ros.detection.candidates import Candidates, ClassMap
from gbnet_ros.inference.backend import Backend
from gbnet_ros.preprocess.frame import PreprocessedFrame
from gbnet_ros.utils.arrays import Mask
from gbnet_ros.utils.timing import StageTimer


class Detector(ABC):
    """Made once from the `Config`, and then called for each frame.

    It may miss things: the obstacle points that none of its boxes holds are published as `unknown`.
    """

    class_map: ClassMap
    #: What runs its network, and one line that tells the user so.
    backend: Backend | None = None
    backend_report = "no network"

    @abstractmethod
    def detect(self, frame: PreprocessedFrame, shell: Mask | bool, timer: StageTimer) -> Candidates:
        """`shell` [M] marks a room's floor, walls and ceiling, or is False. Lap `timer` at will."""
