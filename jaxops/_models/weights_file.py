"""Reading and writing `.pdiparams`, which holds weights without names, sorted by their names."""

import io
import math
import os
import struct
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

import jax.numpy as jnp
import numpy as np

from jaxops._core.sizes import MAX_ELEMENTS
from jaxops._models.program import Value

# A version, the count of LoD levels, a version, and the length of the description that follows.
_HEADER = struct.Struct("<IQIi")
_MAX_DESCRIPTION_BYTES = 512
# On a CPU, JAX adopts an array that is aligned so, and does not copy it.
_ALIGNMENT = 64
# The description is a protobuf of two fields, both of varints. These are their tags.
_TYPE, _SIZE = 0x08, 0x10
_TYPE_CODES = {
    "bool": 0,
    "int16": 1,
    "int32": 2,
    "int64": 3,
    "float16": 4,
    "float32": 5,
    "float64": 6,
    "uint8": 20,
    "int8": 21,
    "bfloat16": 22,
    "complex64": 23,
    "complex128": 24,
}
_TYPE_NAMES = {code: name for name, code in _TYPE_CODES.items()}


def read_weight(file: io.BufferedReader, offset: int, value: Value) -> np.ndarray:
    """The array at an offset from `find_weights`."""
    shape, dtype = value.shape or (), jnp.dtype(value.dtype)
    size = math.prod(shape) * dtype.itemsize
    room = np.empty(size + _ALIGNMENT, np.uint8)
    data = room[-room.ctypes.data % _ALIGNMENT :][:size]
    file.seek(offset)
    if file.readinto(data.data) != size:
        raise ValueError(f"{file.name} was truncated while it was read.")
    if dtype == bool:  # XLA takes every bool to be 0 or 1.
        np.minimum(data, 1, out=data)
    return data.view(dtype).reshape(shape)


def find_weights(file: BinaryIO, declared: Mapping[str, Value]) -> dict[str, int]:
    """Where the elements of each weight begin. It checks the whole layout, and reads no element."""
    end, position = file.seek(0, os.SEEK_END), 0
    offsets: dict[str, int] = {}
    for name, value in sorted(declared.items()):
        if position == end:
            raise ValueError(
                f"it ends after {len(offsets)} of {len(declared)} weights, so it is truncated or "
                "holds the weights of another model"
            )
        file.seek(position)
        dtype, shape = _read_description(file, name)
        if (dtype, shape) != (value.dtype, value.shape):
            raise ValueError(
                f"it has {dtype} of shape {shape} where the program expects {name!r}, "
                f"{value.dtype} of shape {value.shape}, so it is damaged or holds the weights of "
                "another model"
            )
        if math.prod(filter(None, shape)) > MAX_ELEMENTS:
            raise ValueError(f"{name!r} of shape {shape} is too large for any file")
        offsets[name] = file.tell()
        size = math.prod(shape) * jnp.dtype(dtype).itemsize
        position = offsets[name] + size
        if position > end:
            raise ValueError(
                f"it is truncated: {name!r} of shape {shape} needs {size} bytes, but only "
                f"{end - offsets[name]} are left"
            )
    if position < end:
        raise ValueError(
            f"it has {end - position} bytes after the program's {len(declared)} weights, so it "
            "holds the weights of another model"
        )
    return offsets


def _read_description(file: BinaryIO, name: str) -> tuple[str, tuple[int, ...]]:
    def read(count: int) -> bytes:
        if len(data := file.read(count)) < count:
            raise ValueError(f"it is truncated in the header of {name!r}")
        return data

    *zeros, length = _HEADER.unpack(read(_HEADER.size))
    if not any(zeros) and 0 < length <= _MAX_DESCRIPTION_BYTES:
        numbers = list(_varints(read(length)))
        tags, values = numbers[::2], numbers[1::2]
        if tags == [_TYPE] + [_SIZE] * (len(values) - 1) and values and values[0] in _TYPE_NAMES:
            return _TYPE_NAMES[values[0]], tuple(values[1:])
    raise ValueError(
        f"the header of {name!r} is damaged, or paddle.jit.save did not write this file. A pickle "
        "from paddle.save is never read: load it in Paddle, and use jaxops.from_paddle"
    )


def _varints(data: bytes) -> Iterator[int]:
    number = shift = 0
    for byte in data:
        number |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            yield number
            number = shift = 0


def _as_varint(number: int) -> bytes:
    rest, low = divmod(number, 0x80)
    return bytes([low | 0x80]) + _as_varint(rest) if rest else bytes([low])


def write_weights(
    file: BinaryIO, weights: Mapping[str, Any], declared: Mapping[str, Value]
) -> None:
    """Write each weight in its declared dtype."""
    for name, value in sorted(declared.items()):
        array = np.asarray(weights[name]).astype(jnp.dtype(value.dtype), order="C", copy=False)
        description = bytes([_TYPE, _TYPE_CODES[array.dtype.name]])
        description += b"".join(bytes([_SIZE]) + _as_varint(size) for size in array.shape)
        file.write(_HEADER.pack(0, 0, 0, len(description)) + description)
        file.write(array.reshape(-1).view(np.uint8).data)
