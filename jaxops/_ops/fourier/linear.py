"""A linear function whose transpose is written by hand, because JAX's would be slow or wrong."""

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxops._core.internals.avals import traced_types
from jaxops._core.internals.primitives import define_primitive

_Map = Callable[[Array], Array]


def linear_map(forward: _Map, transpose: _Map, x: Array) -> Array:
    """`forward(x)`. Derivatives of every order and mode call only `forward` and `transpose`.

    Both must accept any leading batch axes, and close over no tracer.
    """
    return _bind(x, maps=(forward, transpose), result_type=traced_types(forward, x)[0])[0]


def _jvp(arrays: Sequence[Array], tangents: Sequence[Array], **params: Any) -> Any:
    return _bind(*arrays, **params), _bind(*tangents, **params)


def _transpose(
    cotangents: Sequence[Array], *_: Any, maps: tuple[_Map, _Map], **__: Any
) -> list[Array]:
    return [linear_map(maps[1], maps[0], cotangents[0])]


def _batch(
    arrays: Sequence[Array], dims: Sequence[int], _: Any, *, maps: tuple[_Map, _Map], **__: Any
) -> list[Array]:
    return [linear_map(*maps, jnp.moveaxis(arrays[0], dims[0], 0))]


_bind = define_primitive(
    "jaxops_linear_map",
    result_types=lambda _, *, result_type, **__: [result_type],
    compute=lambda x, *, maps, **_: [maps[0](x)],
    jvp=_jvp,
    transpose=_transpose,
    batch=_batch,
)
