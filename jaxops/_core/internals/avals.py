"""The types of traced values (avals), symbolic zeros, and the scope outside any trace."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
from jax import Array
from jax.custom_derivatives import SymbolicZero
from jax.interpreters import ad

from jaxops._core.dtypes import is_inexact


def is_zero(tangent: Any) -> bool:
    """Whether a tangent is a symbolic zero, which JAX knows to be zero while tracing."""
    return isinstance(tangent, SymbolicZero | ad.Zero)


def tangent_type(x: Array) -> Any:
    """The type of the tangents of `x`."""
    return jax.typeof(x).to_tangent_aval()


def zero_tangent(x: Array) -> Any:
    """The symbolic zero that a primitive's JVP rule returns for a constant result `x`."""
    return ad.Zero(tangent_type(x))


def with_zero_tangents(results: Sequence[Array], tangents: Sequence[Any]) -> Any:
    """`(results, tangents)` for a JVP rule, with symbolic zeros for integer and bool results."""
    pairs = zip(results, tangents, strict=True)
    return results, [t if is_inexact(x.dtype) else zero_tangent(x) for x, t in pairs]


def zeros_of(array_type: Any) -> Array:
    """An array of zeros with this abstract type, including its sharding."""
    return ad.zeros_like_aval(array_type)


def traced_types(function: Callable[..., Any], *args: Any) -> list[Any]:
    """The types of a function's results, with their shardings."""
    return jax.make_jaxpr(function)(*args).out_avals


def type_like(array_type: Any, shape: tuple[Any, ...], dtype: Any) -> Any:
    """An unsharded type of this shape and dtype, with the mesh and varying axes of `array_type`."""
    sharding = array_type.sharding.update(spec=jax.P(*[None] * len(shape)))
    return array_type.update(shape=shape, dtype=dtype, weak_type=False, sharding=sharding)


def varying_axes(x: Array) -> frozenset[Any]:
    """Inside shard_map, the mesh axes along which `x` differs between devices."""
    return varying_axes_of_type(jax.typeof(x))


def varying_axes_of_type(array_type: Any) -> frozenset[Any]:
    """`varying_axes` of the arrays that have this abstract type."""
    return array_type.manual_axis_type.varying


def outside_any_trace() -> contextlib.AbstractContextManager[None]:
    """A scope in which ops on concrete arrays run at once, even while a `jit` is being traced."""
    mesh = jax.sharding.get_abstract_mesh()
    return _outside_shard_map(mesh) if mesh.manual_axes else jax.core.eval_context()


@contextlib.contextmanager
def _outside_shard_map(mesh: Any) -> Iterator[None]:
    automatic = dict.fromkeys(mesh.manual_axes, jax.sharding.AxisType.Auto)
    with jax.core.eval_context(), jax.sharding.use_abstract_mesh(mesh.update_axis_types(automatic)):
        yield
