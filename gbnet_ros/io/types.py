"""ROS message types without ROS. The node and the bags both exchange them as CDR bytes."""

from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from gbnet_ros.errors import InputError

CLOUD = "sensor_msgs/msg/PointCloud2"
TF = "tf2_msgs/msg/TFMessage"
DETECTIONS = "vision_msgs/msg/Detection3DArray"
LABEL_INFO = "vision_msgs/msg/LabelInfo"
GRID = "nav_msgs/msg/OccupancyGrid"
TRACKED_OBJECTS = "autoware_perception_msgs/msg/TrackedObjects"
COLLISION_OBJECT = "moveit_msgs/msg/CollisionObject"
STRING = "std_msgs/msg/String"
_DEFINITIONS = Path(__file__).parent / "definitions"

# Every type that we use has the same wire format from Humble on.
STORE = get_typestore(Stores.ROS2_JAZZY)
for _path in sorted(_DEFINITIONS.glob("*/msg/*.msg")):
    if (_kind := f"{_path.parts[-3]}/msg/{_path.stem}") not in STORE.types:
        STORE.register(get_types_from_msg(_path.read_text(), _kind))

#: Message classes by their short names, as in `msg.Header`.
msg: Any = SimpleNamespace(**{name.rpartition("/")[2]: kind for name, kind in STORE.types.items()})


def serialise(message: Any) -> bytes:
    return bytes(STORE.serialize_cdr(message, message.__msgtype__))


def deserialise(raw: bytes, kind: str, *, ros1: bool = False) -> Any:
    if ros1 and kind not in _ros1_store().types:
        raise InputError(f"{kind} differs in ROS 1: convert the bag to ROS 2 with rosbags-convert")
    try:
        return (_ros1_store().deserialize_ros1 if ros1 else STORE.deserialize_cdr)(
            memoryview(raw), kind
        )
    except Exception as error:  # rosbags passes on whatever its generated code raises.
        raise InputError(f"a {kind} message is damaged: check its publisher") from error


@cache
def _ros1_store() -> Any:
    store = get_typestore(Stores.ROS1_NOETIC)
    store.register(get_types_from_msg((_DEFINITIONS / f"{TF}.msg").read_text(), TF))
    return store


def time_of(stamp_ns: int) -> Any:
    return msg.Time(*divmod(stamp_ns, 10**9))
