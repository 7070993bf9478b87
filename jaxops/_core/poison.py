"""A primitive that sets a result, and the gradients of the op's inputs, to NaN if a flag is true.

A NaN cotangent would reach an input only through valid indices, and there may be none. So each
input gets an anchor: a scalar zero that the result depends on, and whose cotangent is added to
every element of the input's gradient. Under vmap, only that scalar is held for each batch item.

Adding it costs a pass over the gradient. An input that went through `anchored` before the op read
it gets that pass only if there is a fault.

That cotangent in turn depends on all the anchors, and on one for the result's cotangent. So a
gradient of a gradient, as in training on forces, is poisoned too.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.dtypes import is_complex, real_dtype
from jaxops._core.internals.avals import is_zero, tangent_type, zeros_of
from jaxops._core.internals.primitives import Target, define_primitive
from jaxops._core.pushforward import pushforward
from jaxops._core.sharding import vary_like
from jaxops._core.sizes import surely_less
from jaxops._core.surrogates import with_derivative_of, with_transpose_of

# From this size on, a pass over the result costs more than a `while` loop that is not entered.
_MIN_ELEMENTS_FOR_LOOP = 2**14


def nan_if(is_faulty: Array, x: Array, inputs: Sequence[Array]) -> Array:
    """Set the inexact `x` and the gradients of `inputs` to NaN, if the scalar `is_faulty` holds."""
    arrays = (is_faulty, x, *map(_anchor, inputs))
    return _bind(*vary_like(arrays, arrays), is_primal=True)[0]


def _anchor(x: Array, batch_rank: int = 0) -> Array:
    """A zero for each batch item, with the derivative of its sum. No sum is ever computed."""
    return with_derivative_of(
        lambda x: lax.reduce_sum(x, range(batch_rank, x.ndim)),
        lambda x: zeros_of(jax.typeof(lax.reduce_sum(x, range(batch_rank, x.ndim)))),
        x,
    )


@jax.custom_jvp
def anchored(x: Array) -> tuple[Array, Array]:
    """`x` for the op to read, and an anchor to pass to `nan_if` in place of it."""
    return x, _anchor(x)


@anchored.defjvp
def _(primals: tuple[Array], tangents: tuple[Array]) -> Any:
    def pull_back(_: Any, cotangents: Sequence[Any]) -> list[Array]:
        g, poison = cotangents
        g = zeros_of(types[0]) if g is None else g
        return [g if poison is None else with_transpose_of(_plus, _plus_if_nan, g, poison)]

    results = primals[0], _anchor(primals[0])
    types = list(map(tangent_type, results))
    return results, tuple(pushforward(pull_back, [], tangents, types))


def _plus(x: Array, poison: Array) -> Array:
    return x + lax.broadcast(poison, x.shape)


def _plus_if_nan(x: Array, poison: Array) -> Array:
    """`_plus`, for a scalar that is 0 or NaN."""
    return _bind(poison != 0, x, is_primal=True)[0]


def _times_nan(is_faulty: Array, x: Array) -> Array:
    factor = jnp.where(is_faulty, np.nan, jnp.ones((), real_dtype(x.dtype)))
    factor = lax.expand_dims(factor, range(factor.ndim, x.ndim))
    return lax.complex(x.real * factor, x.imag * factor) if is_complex(x.dtype) else x * factor


def _lower(target: Target, is_faulty: Array, x: Array, *_: Array, is_primal: bool) -> list[Array]:
    # A primal comes from a scatter or a kernel, so it is in memory already. A tangent is often a
    # sum, which XLA can fuse with the multiplication and need not store.
    is_stored = is_primal and not surely_less(x.size, _MIN_ELEMENTS_FOR_LOOP)
    if target.platform != "cpu" or target.is_partitioned or not is_stored:
        return [_times_nan(is_faulty, x)]

    def once(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        return jnp.zeros_like(carry[0]), _times_nan(*carry)

    # A loop that runs at most once updates `x` in place, whereas `lax.cond` would copy it.
    return [lax.while_loop(lambda carry: carry[0].any(), once, (is_faulty, x))[1]]


def _jvp(arrays: Sequence[Array], tangents: Sequence[Any], *, is_primal: bool) -> Any:
    dx = zeros_of(jax.typeof(arrays[1])) if is_zero(tangents[1]) else tangents[1]
    anchors = (*arrays[2:], *(t for t in tangents[2:] if not is_zero(t)))
    return _bind(*arrays, is_primal=is_primal), _bind(arrays[0], dx, *anchors, is_primal=False)


def _transpose(
    cotangents: Sequence[Array], arrays: Sequence[Array], is_linear: Any, **_: Any
) -> list[Any]:
    is_faulty, g, anchors = arrays[0], cotangents[0], list(zip(arrays, is_linear, strict=True))[2:]
    inputs = [anchor for anchor, flag in anchors if not flag]

    def poisoned(x: Array, *inputs: Array) -> Array:
        return _bind(is_faulty, x, *inputs, is_primal=False)[0]

    if len(inputs) == len(anchors):
        return [None, poisoned(g, *inputs), *[None] * len(anchors)]
    # The anchors poison all the gradients anyway, which saves a pass over the cotangent.
    inputs.append(_anchor(g, is_faulty.ndim))
    return [None, g, *(poisoned(zero, *inputs) if flag else None for zero, flag in anchors)]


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
