"""Raising an error from a compiled program, at almost no cost while there is no error.

The check declares no JAX effect, so dispatch stays fast and the program can be cached. It is not
removed as dead code, because the op's result depends on the flag that it returns.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.error_handler import fail
from jaxops._core.internals.primitives import Target, define_primitive
from jaxops._core.sharding import vary_like


def raise_if(is_faulty: Array, template: str, *numbers: Array) -> Array:
    """Raise `template.format(*numbers)` at run time if `is_faulty`. Returns that scalar flag."""
    # The handler takes at least one number, which a template need not show.
    arrays = (is_faulty, *(numbers or [jnp.zeros((), jnp.int32)]))
    axes = jax.sharding.get_abstract_mesh().manual_axes
    return _bind(*vary_like(arrays, arrays), template=template, axes=tuple(axes))[0]


def _raise_on_host(template: str, numbers: Any) -> None:
    raise ValueError(template.format(*numbers.tolist()))


def _lower(
    target: Target, flags: Array, *numbers: Array, template: str, axes: tuple[Any, ...]
) -> list[Array]:
    if target.is_exported:
        raise ValueError("A program cannot be exported inside jaxops.check_indices().")
    is_faulty, first = flags.any(), flags.argmax()
    values = jnp.stack([x.ravel()[first].astype(numbers[0].dtype) for x in numbers])
    if axes:
        # All devices must raise, since one that went on would hang at the next psum. They all
        # report the numbers of one faulty device.
        device = jnp.where(is_faulty, lax.axis_index(axes), -1)
        chosen = lax.pmax(device, axes)
        is_faulty, values = chosen >= 0, lax.psum(jnp.where(device == chosen, values, 0), axes)

    def failing() -> Array:
        if target.platform == "cpu":
            # A side effect keeps XLA from hoisting the call out of a loop that may never run. But
            # XLA cannot replicate a side effect in a partitioned program.
            return fail(template, values, has_side_effect=not target.is_partitioned)
        jax.debug.callback(functools.partial(_raise_on_host, template), values)
        return jnp.array(True)

    return [flags | vary_like(lax.cond(is_faulty, failing, lambda: jnp.array(False)), flags)]


def _batch(arrays: Sequence[Array], dims: Any, vmap: Any, **params: Any) -> list[Array]:
    return _bind(*vmap(lambda *items: items, tuple(dims))(*arrays), **params)


_bind = define_primitive(
    "jaxops_raise_if",
    result_types=lambda flags, *_, **__: [flags],
    compute=_lower,
    batch=_batch,
    by_platform=True,
)
