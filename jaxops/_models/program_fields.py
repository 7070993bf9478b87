"""The types and attributes in a program's JSON, each checked as it is read."""

import math
import reprlib
from typing import Any, TypeVar

from jaxops._models.program import Value

_T = TypeVar("_T")

DTYPES = {
    "bool": "bool",
    "ui8": "uint8",
    "i8": "int8",
    "i16": "int16",
    "i32": "int32",
    "i64": "int64",
    "bf16": "bfloat16",
    "f16": "float16",
    "f32": "float32",
    "f64": "float64",
    "c64": "complex64",
    "c128": "complex128",
}
_KINDS = {"0.t_dtensor": "tensor", "0.t_vec": "list", "1.t_dense_tensor_array": "array"}
_JSON_NAMES = {dict: "an object", list: "a list", str: "a string", int: "an integer"}
# JSON has no infinity or NaN.
_NOT_FINITE = {"INF": math.inf, "-INF": -math.inf, "NaN": math.nan}
_MAX_RANK = 32
_MAX_ARRAY_DEPTH = 4


def expect(value: Any, kind: type[_T], what: str) -> _T:
    """`value`, which must be of exactly this type. An integer must fit 64 bits."""
    if type(value) is not kind or (isinstance(value, int) and not -(2**63) <= value < 2**63):
        expected = _JSON_NAMES.get(kind, f"a {kind.__name__}")
        raise ValueError(f"{what} must be {expected}, got {reprlib.repr(value):.80}")
    return value


def field(parent: Any, key: str, kind: type[_T], default: _T | None = None) -> _T:
    """A field of a JSON object. Without a default, it must be there."""
    if key not in expect(parent, dict, f'what holds "{key}"') and default is None:
        raise ValueError(f'the field "{key}" is missing')
    return expect(parent.get(key, default), kind, f'the field "{key}"')


def read_value(number: int, declared: Any, stops_gradient: bool = False) -> Value:
    """The value with this id and declared type."""
    kind = _KINDS.get(field(declared, "#", str), "absent")
    if kind in ("list", "absent"):
        return Value(number, kind, stops_gradient=stops_gradient)
    parts = field(declared, "D", list)
    if len(parts) < (2 if kind == "tensor" else 1):
        raise ValueError(f"the type of value {number} is incomplete")
    dtype = DTYPES.get(field(parts[0], "#", str).removeprefix("0.t_"))
    shape = _integers(parts[1], f"the shape of value {number}") if kind == "tensor" else None
    if shape and len(shape) > _MAX_RANK:
        raise ValueError(f"value {number} has {len(shape)} axes")
    return Value(number, kind, dtype, shape, stops_gradient)


def read_attributes(entries: list[Any]) -> dict[str, Any]:
    """Attributes by name. A list becomes a tuple, and a dtype its name, or None if undefined."""
    attributes = {}
    for entry in entries:
        name = field(entry, "N", str)
        if name in attributes:
            raise ValueError(f"the attribute {reprlib.repr(name)} is given twice")
        attributes[name] = _attribute(
            field(entry, "AT", dict), f"the attribute {reprlib.repr(name)}"
        )
    return attributes


def _attribute(attribute: Any, what: str, depth: int = 0) -> Any:
    kind, value = field(attribute, "#", str), attribute.get("D")
    match kind:
        case "0.a_bool":
            return expect(value, bool, what)
        case "0.a_i32" | "0.a_i64" | "0.a_index":
            return expect(value, int, what)
        case "0.a_f32" | "0.a_f64":
            special = _NOT_FINITE.get(field(attribute, "VD", str, ""))
            return _real(value, what) if special is None else special
        case "0.a_c64" | "0.a_c128":
            return _complex(value, what)
        case "0.a_str" | "0.a_tensorname" | "1.a_layout":
            return expect(value, str, what)
        case "0.a_array":
            if depth == _MAX_ARRAY_DEPTH:
                raise ValueError(f"{what} is nested too deeply")
            return tuple(_attribute(item, what, depth + 1) for item in expect(value, list, what))
        case "1.a_intarray":
            return _integers(value, what)
        case "1.a_scalar":
            return _scalar(expect(value, list, what)[1:], what)
        case "1.a_dtype":
            return _dtype(expect(value, str, what), what)
        case "1.a_place":
            return tuple(expect(value, list, what))
    raise ValueError(f"{what} is of the unknown kind {reprlib.repr(kind)}")


def _integers(values: Any, what: str) -> tuple[int, ...]:
    item = f"each item of {what}"
    return tuple(expect(value, int, item) for value in expect(values, list, what))


def _real(value: Any, what: str) -> float:
    """A formatter may have rewritten 1.0 as 1, or 1e+20 in full."""
    is_whole = type(value) is int and value.bit_length() < 1024
    return float(value) if is_whole else expect(value, float, what)


def _complex(parts: Any, what: str) -> complex:
    if len(expect(parts, list, what)) != 2:
        raise ValueError(f"{what} must be a real and an imaginary part, got {len(parts)} items")
    return complex(_real(parts[0], what), _real(parts[1], what))


def _scalar(parts: list[Any], what: str) -> Any:
    if len(parts) != 1:
        return _complex(parts, what)
    return parts[0] if isinstance(parts[0], int) else _real(parts[0], what)


def _dtype(name: str, what: str) -> str | None:
    if name.startswith("Undefined"):
        return None
    if name not in DTYPES.values():
        raise ValueError(f"{what} names the dtype {reprlib.repr(name)}, which is not supported")
    return name
