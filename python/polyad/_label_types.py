"""Labels of any type, as a model file holds them."""

import base64
import datetime
import decimal
import math
import uuid
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray


def storable(label: Any) -> Any:
    """The label as the library holds it: a flag, a number or text. Distinct labels of one type stay distinct."""
    label = label.item() if isinstance(label, np.number | np.bool_) and not isinstance(label, np.timedelta64) else label
    if isinstance(label, bytes):
        return label.replace(b"\\", b"\\\\").decode(errors="backslashreplace")
    is_number = (isinstance(label, int) and abs(label) < 2**63) or (isinstance(label, float) and math.isfinite(label))
    return label if is_number else str(label)


def _pandas(kind: str) -> Callable[..., Any]:
    return lambda *parts: getattr(import_module("pandas"), kind)(*parts)


def _timestamp(text: str, zone: str | None) -> Any:
    stamp = _pandas("Timestamp")(text)
    return stamp if zone is None else stamp.tz_convert(zone)


def _isoformat(label: Any) -> list[Any]:
    return [label.isoformat()]


_TYPES: dict[str, tuple[Callable[[Any], list[Any]], Callable[..., Any]]] = {
    "int": (lambda label: [str(label)], int),
    "bytes": (lambda label: [label.hex()], bytes.fromhex),
    "tuple": (lambda label: [typed(part) for part in label], lambda *parts: tuple(map(untyped, parts))),
    "date": (_isoformat, datetime.date.fromisoformat),
    "datetime": (_isoformat, datetime.datetime.fromisoformat),
    "time": (_isoformat, datetime.time.fromisoformat),
    "timedelta": (lambda label: [label.days, label.seconds, label.microseconds], datetime.timedelta),
    "Decimal": (lambda label: [str(label)], decimal.Decimal),
    "UUID": (lambda label: [str(label)], uuid.UUID),
    "Timestamp": (lambda label: [label.isoformat(), getattr(label.tz, "key", None)], _timestamp),
    "Timedelta": (lambda label: [str(label)], _pandas("Timedelta")),
    "Period": (lambda label: [str(label.start_time), label.freqstr], _pandas("Period")),
    "Interval": (
        lambda label: [typed(label.left), typed(label.right), label.closed],
        lambda left, right, closed: _pandas("Interval")(untyped(left), untyped(right), closed),
    ),
}
"""For each type that JSON lacks, by its name: what takes a label apart, and what makes it again from those parts."""


def typed(label: Any) -> Any:
    """A label as JSON: the name of its type and its parts or, for any other type, the label as it is `storable`."""
    name = type(label).__name__
    return [name, *_TYPES[name][0](label)] if name in _TYPES else storable(label)


def untyped(stored: Any) -> Any:
    """The inverse of `typed`."""
    return _TYPES[stored[0]][1](*stored[1:]) if isinstance(stored, list) else stored


def typed_array(labels: NDArray[Any]) -> dict[str, Any]:
    """A vector of labels as JSON, with their types."""
    if labels.dtype.hasobject or labels.dtype.kind == "V":
        return {"objects": [typed(label) for label in labels.tolist()]}
    return {"dtype": labels.dtype.str, "bytes": base64.b64encode(labels.tobytes()).decode()}


def untyped_array(stored: dict[str, Any]) -> NDArray[Any]:
    """The inverse of `typed_array`."""
    if "objects" in stored:
        return np.fromiter(map(untyped, stored["objects"]), object)
    return np.frombuffer(base64.b64decode(stored["bytes"]), stored["dtype"]).copy()
