"""NaN in a whole result, and in the gradients of its op's inputs, if a flag turns out true.

A cotangent travels only along sound indices, of which there may be none. So each input has an
anchor: a scalar zero that the result depends on, whose cotangent is added to all of the input's.
Under vmap, only that scalar is then held for each item.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.dtypes import is_complex, real_dtype
from jaxops._core.internals.avals import is_zero, zeros_of
from jaxops._core.internals.primitives import Target, define_primitive
from jaxops._core.sharding import vary_like
from jaxops._core.sizes import surely_less
from jaxops._core.surrogates import with_derivative_of

# From this size on, a pass over the result costs more than a loop that is not entered.
_MANY_ELEMENTS = 2**14


def nan_if(is_faulty: Array, x: Array, inputs: Sequence[Array]) -> Array:
    """The inexact `x`, unless the scalar `is_faulty` is true."""
    arrays = (is_faulty, x, *map(_anchor, inputs))
    return _bind(*vary_like(arrays, arrays), is_value=True)[0]


def _anchor(x: Array) -> Array:
    """JAX differentiates it as the sum of `x`. Nothing reads its value, so none is computed."""
    return with_derivative_of(
        lambda x: lax.reduce_sum(x, range(x.ndim)),
        lambda x: vary_like(jnp.zeros((), x.dtype), x),
        x,
    )


def _times_nan(is_faulty: Array, x: Array) -> Array:
    factor = jnp.where(is_faulty, np.nan, jnp.ones((), real_dtype(x.dtype)))
    factor = lax.expand_dims(factor, range(factor.ndim, x.ndim))
    return lax.complex(x.real * factor, x.imag * factor) if is_complex(x.dtype) else x * factor


def _lower(target: Target, is_faulty: Array, x: Array, *_: Array, is_value: bool) -> list[Array]:
    # A value comes from a scatter or a kernel. A tangent is often a sum, which XLA need not store.
    is_stored = is_value and not surely_less(x.size, _MANY_ELEMENTS)
    if target.platform != "cpu" or target.is_partitioned or not is_stored:
        return [_times_nan(is_faulty, x)]

    def once(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        return jnp.zeros_like(carry[0]), _times_nan(*carry)

    # A loop works in place, where a conditional would copy.
    return [lax.while_loop(lambda carry: carry[0].any(), once, (is_faulty, x))[1]]


def _jvp(arrays: Sequence[Array], tangents: Sequence[Any], *, is_value: bool) -> Any:
    dx = zeros_of(jax.typeof(arrays[1])) if is_zero(tangents[1]) else tangents[1]
    anchors = (t for t in tangents[2:] if not is_zero(t))
    return _bind(*arrays, is_value=is_value), _bind(arrays[0], dx, *anchors, is_value=False)


def _transpose(
    cotangents: Sequence[Array], arrays: Sequence[Array], is_linear: Any, **_: Any
) -> list[Any]:
    is_faulty, anchors = arrays[0], arrays[2:]
    # Where the anchors poison all gradients, the cotangent is spared a pass.
    g = cotangents[0] if any(is_linear[2:]) else _bind(is_faulty, cotangents[0], is_value=False)[0]
    return [None, g, *(jnp.where(is_faulty, np.nan, zero) for zero in anchors)]


def _batch(
    arrays: Sequence[Array], dims: Any, vmap: Callable[..., Any], **params: Any
) -> list[Array]:
    return _bind(*vmap(lambda *items: items, tuple(dims))(*arrays), **params)


_bind = define_primitive(
    "jaxops_nan_if",
    result_types=lambda _, x, *__, **___: [x],
    compute=_lower,
    jvp=_jvp,
    transpose=_transpose,
    batch=_batch,
    by_platform=True,
)
