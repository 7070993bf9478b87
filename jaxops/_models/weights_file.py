"""Reading `.pdiparams`, which holds the stored weights without names, in the order of the names."""

import math
import struct
from collections.abc import Mapping
from typing import BinaryIO

import jax.numpy as jnp
import numpy as np

from jaxops._models.program import Value

_HEADER = struct.Struct("<IQIi")


def read_weights(file: BinaryIO, declared: Mapping[str, Value]) -> dict[str, np.ndarray]:
    """The arrays of these names."""
    weights = {}
    for name, value in sorted(declared.items()):
        file.read(_HEADER.unpack(file.read(_HEADER.size))[3])
        dtype, shape = jnp.dtype(value.dtype), value.shape or ()
        data = file.read(math.prod(shape) * dtype.itemsize)
        weights[name] = np.frombuffer(data, dtype).reshape(shape)
    return weights
