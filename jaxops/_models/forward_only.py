"""An identity that refuses reverse mode with a message that names the model's loop.

Without it, the user would get JAX's own error about a `lax.while_loop` that they never wrote.
"""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxops._core.dtypes import is_inexact
from jaxops._core.internals.avals import is_zero
from jaxops._core.internals.primitives import define_primitive


def forward_only(x: Array, message: str) -> Array:
    """`x`. A cotangent that reaches it raises a ValueError with this message."""
    return _bind(x, message=message)[0] if is_inexact(x.dtype) else x


def _jvp(arrays: Sequence[Array], tangents: Sequence[Any], *, message: str) -> Any:
    return _bind(*arrays, message=message), [
        t if is_zero(t) else forward_only(t, message) for t in tangents
    ]


def _transpose(*_: Any, message: str) -> Any:
    raise ValueError(message)


def _batch(arrays: Sequence[Array], dims: Sequence[Any], _: Any, *, message: str) -> list[Array]:
    return _bind(jnp.moveaxis(arrays[0], dims[0], 0), message=message)


_bind = define_primitive(
    "jaxops_forward_only",
    result_types=lambda x, message: [x],
    compute=lambda x, message: [x],
    batch=_batch,
    jvp=_jvp,
    transpose=_transpose,
)
