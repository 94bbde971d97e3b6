"""Road users and other movers, as autoware_perception_msgs/TrackedObjects."""

import hashlib
import struct

from gbnet_ros.outputs import cdr
from gbnet_ros.outputs.covariance import pose_covariances
from gbnet_ros.outputs.output_frame import OutputFrame
from gbnet_ros.result import Detection, Result, Vector

#: ObjectClassification's labels, for shipped classes and for those that a user may teach.
_LABELS = {"car": 1, "van": 1, "truck": 2, "bus": 3, "trailer": 4, "motorcycle": 5}
_LABELS |= {"cyclist": 6, "bicycle": 6, "pedestrian": 7, "person": 7}
_UNKNOWN, _SIGN_UNKNOWN, _AVAILABLE, _BOUNDING_BOX = 0, 1, 2, 0
_SEEN, _HIDDEN = 1.0, 0.5  # existence_probability
_FORWARD_COSINE = 0.9  # A box that travels within 26 degrees of its x axis faces that way.
# What is not estimated is zero, with the variance of a road user's usual range.
_SPEED_VARIANCE, _TURN_VARIANCE, _ACCELERATION_VARIANCE = 10.0**2, 1.0**2, 3.0**2
_UNESTIMATED = (_TURN_VARIANCE,) * 3 + (_ACCELERATION_VARIANCE,) * 3 + (_TURN_VARIANCE,) * 3

# object_id, existence_probability, one classification
_OPENING = struct.Struct("<Q8sfIB3xf")
_POSE = struct.Struct("<7d")
_DIAGONAL = "d48x" * 5 + "d"
# twist and its covariance; acceleration and its covariance
_MOTION = struct.Struct(f"<3d24x{_DIAGONAL}48x{_DIAGONAL}")
# orientation_availability, is_stationary; the shape's type, no footprint, dimensions
_CLOSING = struct.Struct("<B?Bx4x3d")


def tracked_objects(result: Result) -> bytes:
    """Include the road users that were lost from view a moment ago."""
    frame = OutputFrame.of(result)
    seen = [found for found in result.objects if found.name in _LABELS or found.moving]
    objects = frame.objects([*seen, *result.hidden])
    # Ids are unique within a node, and the sensor's name keeps two nodes' apart.
    source = hashlib.sha256(result.cloud.frame_id.encode()).digest()
    message = cdr.Message()
    message += cdr.header(frame.cloud) + cdr.count(len(objects))
    covariances = pose_covariances(objects, frame.up)
    for number, found in enumerate(objects):
        existence = _SEEN if number < len(seen) else _HIDDEN
        label = _LABELS.get(found.name, _UNKNOWN)
        message += _OPENING.pack(found.id, source, existence, 1, label, found.score)
        x, y, z = _own_velocity(found)
        is_known = found.ground_velocity is not None and found.velocity_variance is not None
        variance = found.velocity_variance if is_known else _SPEED_VARIANCE
        is_forward = x > _FORWARD_COSINE * (x * x + y * y) ** 0.5
        heading = _AVAILABLE if is_forward else _SIGN_UNKNOWN
        message.doubles(
            _POSE.pack(*found.center, *found.orientation)
            + covariances[number].tobytes()
            + _MOTION.pack(x, y, z, variance, variance, variance, *_UNESTIMATED)
            + _CLOSING.pack(heading, found.moving is False, _BOUNDING_BOX, *found.size)
        )
    return bytes(message)


def _own_velocity(found: Detection) -> Vector:
    """Autoware wants the velocity over the ground along the object's own axes."""
    (x, y, z, w), (u, v, t) = found.orientation, found.ground_velocity or (0.0, 0.0, 0.0)
    a, b, c = 2 * (v * z - t * y), 2 * (t * x - u * z), 2 * (u * y - v * x)
    return u + w * a + b * z - c * y, v + w * b + c * x - a * z, t + w * c + a * y - b * x
