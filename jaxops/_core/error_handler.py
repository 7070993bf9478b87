"""An XLA FFI handler that returns an error. It is written in ctypes, so it needs no compiler.

The structures declare only the leading fields of their counterparts in `xla/ffi/api/c_api.h`.
"""

import ctypes
import functools
import json
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any

import jax
import numpy as np
from jax import Array

_TARGET = "jaxops_fail"
_METADATA_EXTENSION, _INVALID_ARGUMENT = 1, 3


def _structure(**fields: Any) -> Any:
    return type("Structure", (ctypes.Structure,), {"_fields_": list(fields.items())})


_HEAD: dict[str, Any] = {"struct_size": c_size_t, "extension": c_void_p}
_Version = _structure(**_HEAD, major=c_int, minor=c_int)
_Metadata = _structure(struct_size=c_size_t, version=_Version, traits=ctypes.c_uint32)
_Extension = _structure(struct_size=c_size_t, kind=c_int, next=c_void_p, data=POINTER(_Metadata))
_ErrorArguments = _structure(**_HEAD, message=c_char_p, code=c_int)
_CreateError = ctypes.CFUNCTYPE(c_void_p, POINTER(_ErrorArguments))
_Api = _structure(**_HEAD, version=_Version, internal=c_void_p, create_error=_CreateError)
_Buffer = _structure(**_HEAD, dtype=c_int, data=c_void_p, rank=c_int64, sizes=POINTER(c_int64))
_Operands = _structure(**_HEAD, count=c_int64, kinds=c_void_p, buffers=POINTER(POINTER(_Buffer)))
_Frame = _structure(
    struct_size=c_size_t,
    extension=POINTER(_Extension),
    api=POINTER(_Api),
    context=c_void_p,
    stage=c_int,
    operands=_Operands,
)


def _contents(buffer: Any, dtype: Any) -> np.ndarray:
    size = buffer.sizes[0] * np.dtype(dtype).itemsize
    return np.frombuffer(ctypes.string_at(buffer.data, size), dtype)


@ctypes.CFUNCTYPE(c_void_p, POINTER(_Frame))
def _handler(pointer: Any) -> int | None:
    frame, api = pointer.contents, pointer.contents.api.contents
    if frame.extension and frame.extension.contents.kind == _METADATA_EXTENSION:
        # At registration, XLA calls the handler once to query its metadata.
        metadata = frame.extension.contents.data.contents
        metadata.version, metadata.traits = api.version, 0
        return None
    text, numbers = (frame.operands.buffers[i].contents for i in range(2))
    template, dtype = json.loads(_contents(text, np.uint8).tobytes())
    message = template.format(*_contents(numbers, dtype)).encode()
    size = ctypes.sizeof(_ErrorArguments)
    return api.create_error(_ErrorArguments(size, None, message, _INVALID_ARGUMENT))


@functools.cache
def _register() -> None:
    jax.ffi.register_ffi_target(_TARGET, jax.ffi.pycapsule(_handler), platform="cpu")


def fail(template: str, numbers: Array, *, has_side_effect: bool) -> Array:
    """Abort a CPU program with the error `template.format(*numbers)`.

    The result is a placeholder bool, which is never produced.
    """
    _register()
    text = np.frombuffer(json.dumps([template, numbers.dtype.str]).encode(), np.uint8)
    result = jax.ShapeDtypeStruct((), bool)
    return jax.ffi.ffi_call(_TARGET, result, has_side_effect=has_side_effect)(text, numbers)
