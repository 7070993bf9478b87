"""Identities that keep a cotangent from being summed while it is still a broadcast.

JAX sums a cotangent wherever the forward pass broadcast an operand, also by `vmap`. If a mean
follows, that cotangent is itself a broadcast, and the sum races (see `workarounds.unfused`). Those
sums are JAX's own, so they cannot be isolated. Instead the cotangent passes through a select, which
XLA cannot hand to the faulty library, and which costs nothing once LLVM has folded it.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import jaxlib.version
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jaxops._core.dtypes import accumulation_dtype
from jaxops._core.internals.avals import is_zero

FUSED_SUMS_FAIL = jaxlib.version.__version_info__ < (0, 12, 2)


def guard_cotangent(x: Array) -> Array:
    """`x`, with a cotangent that is not a broadcast."""
    return _guard.bind(x, is_active=True) if FUSED_SUMS_FAIL and _floats(x) else x


def guard_if_shared(results: Any, operands: Any) -> Any:
    """`results`, with `guard_cotangent` applied if a `vmap` shares one of the float operands."""
    floats = _floats(operands)
    if not (FUSED_SUMS_FAIL and floats and len(jax.tree.leaves(operands)) > 1):
        return results
    return jax.tree.map(
        lambda y: _guard.bind(y, *floats, is_active=False) if _floats(y) else y, results
    )


def sum_of_items(x: Array) -> Array:
    """The sum over the first axis, in at least 32 bits, with no producer of `x` fused into it."""
    return (_selected(x) if FUSED_SUMS_FAIL else x).sum(0, accumulation_dtype(x.dtype))


def _selected(x: Array) -> Array:
    return jnp.where(lax.broadcasted_iota(jnp.int32, x.shape, 0) != -1, x, 0)


def _floats(tree: Any) -> list[Array]:
    return [x for x in jax.tree.leaves(tree) if jnp.issubdtype(jax.typeof(x).dtype, jnp.floating)]


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], *, is_active: bool) -> Any:
    tangent = tangents[0]
    if is_active and not is_zero(tangent):
        tangent = guard_cotangent(tangent)
    return _guard.bind(*primals, is_active=is_active), tangent


def _transpose(g: Any, x: Any, *operands: Any, is_active: bool) -> list[Any]:
    if is_active and not is_zero(g) and jnp.ndim(g):
        g = _selected(g)
    return [g if ad.is_undefined_primal(x) else None, *[None] * len(operands)]


def _batch(arrays: Sequence[Array], dims: Sequence[Any], *, is_active: bool) -> Any:
    if dims[0] is None:
        return arrays[0], None
    if None in dims:
        return guard_cotangent(arrays[0]), dims[0]
    return _guard.bind(*arrays, is_active=is_active), dims[0]


# Returns its first operand. While it is not active, it only watches how `vmap` treats the others.
_guard = Primitive("jaxops_guard_cotangent")
_guard.def_impl(lambda x, *_, is_active: x)
_guard.def_abstract_eval(lambda x, *_, is_active: x)
mlir.register_lowering(_guard, lambda _, x, *__, is_active: [x])
ad.primitive_jvps[_guard] = _jvp
ad.primitive_transposes[_guard] = _transpose
batching.primitive_batchers[_guard] = _batch
