"""Giving values the same type, as `lax.cond` needs of branches, and loops need of their carry.

Paddle is less strict. In JAX the shape, the dtype, the sharding and, inside `shard_map`, the
varying mesh axes must all match.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.arguments import is_traced
from jaxops._core.internals.avals import varying_axes, varying_axes_of_type
from jaxops._models.operands import as_data


def dtype_of(x: Any) -> Any:
    """The dtype that a value or an abstract type has in JAX."""
    return jax.dtypes.canonicalize_dtype(as_data(x).dtype)


def varying_axes_of(*values: Any) -> frozenset[Any]:
    """Inside shard_map, the mesh axes over which any of the values or abstract types varies."""
    types = [jax.typeof(x) if is_traced(x) else x for x in jax.tree.leaves(values)]
    abstract = [x for x in types if isinstance(x, jax.core.ShapedArray)]
    return frozenset().union(*map(varying_axes_of_type, abstract))


def partition_of(*values: Any) -> tuple[Any, ...]:
    """The partition spec of the first value that is sharded over explicit mesh axes, or ()."""
    types = [jax.typeof(x) if isinstance(x, Array) else x for x in values]
    specs = [tuple(x.sharding.spec) for x in types if isinstance(x, jax.core.ShapedArray)]
    return next(filter(any, specs), ())


def with_type(x: Any, shape: Any, dtype: Any, axes: frozenset[Any], split: Any = ()) -> Array:
    """`x` with this shape, dtype, varying mesh axes and partition spec, and not weakly typed."""
    x = jnp.broadcast_to(jnp.asarray(as_data(x), dtype), shape)
    if any(split) and split != partition_of(x):
        x = jax.sharding.reshard(x, jax.P(*split))
    missing = tuple(sorted(axes - varying_axes(x), key=str))
    return lax.pcast(x, missing, to="varying") if missing else x
