"""ROS message types without ROS. The node and the bags both exchange them as CDR bytes."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from gbnet_ros.errors import InputError

CLOUD = "sensor_msgs/msg/PointCloud2"
TF = "tf2_msgs/msg/TFMessage"

# Every type that we use has the same wire format from Humble on.
STORE = get_typestore(Stores.ROS2_JAZZY)
for _path in sorted((Path(__file__).parent / "definitions/vision_msgs/msg").glob("*.msg")):
    STORE.register(get_types_from_msg(_path.read_text(), f"vision_msgs/msg/{_path.stem}"))

#: Message classes by their short names, as in `msg.Header`.
msg: Any = SimpleNamespace(**{name.rpartition("/")[2]: kind for name, kind in STORE.types.items()})


def serialise(message: Any) -> bytes:
    return bytes(STORE.serialize_cdr(message, message.__msgtype__))


def deserialise(raw: bytes, kind: str) -> Any:
    try:
        return STORE.deserialize_cdr(memoryview(raw), kind)
    except SerdeError as error:
        raise InputError(f"a {kind} message is damaged: check its publisher") from error


def time_of(stamp_ns: int) -> Any:
    return msg.Time(*divmod(stamp_ns, 10**9))
