"""Messages of optional packages, whose installed release may not be the one that we know."""

from collections.abc import Callable
from typing import Any

import numpy as np
from rosbags.interfaces import Nodetype

from gbnet_ros.io.types import STORE, deserialise
from gbnet_ros.ros.process import message_class

_IDL_NAMES = {"bool": "boolean", "byte": "octet", "float32": "float", "float64": "double"}


def adapter(kind: str, installed: Any) -> Callable[[bytes], Any]:
    """Return what makes our CDR bytes of `kind` fit to publish as the class `installed`.

    CDR has no field names, so a release that adds one would misread the bytes. Its messages are
    filled by name, which is slower.
    """
    if _is_same(kind, installed):
        return lambda raw: raw
    return lambda raw: _filled(installed, deserialise(raw, kind))


def _nested(installed: Any) -> dict[str, Any]:
    """Return the class of each field that holds messages, by its name."""
    kinds = zip(installed.get_fields_and_field_types(), installed.SLOT_TYPES, strict=True)
    inner = {name: getattr(slot, "value_type", slot) for name, slot in kinds}
    return {
        name: message_class("/".join(slot.namespaced_name()))
        for name, slot in inner.items()
        if hasattr(slot, "namespaces")
    }


def _is_same(kind: str, installed: Any) -> bool:
    ours = [(name, _spelling(field)) for name, field in STORE.fielddefs[kind][1]]
    return ours == list(installed.get_fields_and_field_types().items()) and all(
        _is_same(f"{inner.__module__.partition('.')[0]}/msg/{inner.__name__}", inner)
        for inner in _nested(installed).values()
    )


def _spelling(field: Any) -> str:
    """Write a field's type, as rosbags holds it, in the way of rclpy."""
    node, detail = field
    if node == Nodetype.BASE:
        return str(_IDL_NAMES.get(detail[0], detail[0]))
    if node == Nodetype.NAME:
        return str(detail.replace("/msg/", "/"))
    inner, size = _spelling(detail[0]), detail[1]
    if node == Nodetype.ARRAY:
        return f"{inner}[{size}]"
    return f"sequence<{inner}, {size}>" if size else f"sequence<{inner}>"


def _filled(installed: Any, ours: Any) -> Any:
    """Fields that we do not know keep their defaults."""
    message, nested = installed(), _nested(installed)
    for name, spelling in installed.get_fields_and_field_types().items():
        value = getattr(ours, name, None)
        if value is None:
            continue
        if name in nested and isinstance(value, list):
            value = [_filled(nested[name], item) for item in value]
        elif name in nested:
            value = _filled(nested[name], value)
        elif isinstance(value, np.ndarray):
            value = value.tolist()
        elif spelling == "octet":
            value = bytes([value])
        setattr(message, name, value)
    return message
