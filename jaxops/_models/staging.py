"""Tracing a block before it runs, to learn the types that its results have."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.arguments import is_traced
from jaxops._core.internals.avals import varying_axes, varying_axes_of_type
from jaxops._core.internals.jaxprs import evaluate
from jaxops._models.operands import as_data


class Staged:
    """A function without arguments, traced once.

    Attributes:
        leaves: Each array that it returns if that is concrete, and otherwise its abstract type.
        structure: The tree that holds them.
    """

    def __init__(self, function: Callable[[], Any]) -> None:
        self.leaves: list[Any] = []
        self.structure: Any = None

        def traced() -> list[Any]:
            results, self.structure = jax.tree.flatten(function())
            self.leaves = [jax.typeof(x) if is_traced(x) else x for x in results]
            self._are_traced = list(map(is_traced, results))
            return list(filter(is_traced, results))

        self._jaxpr = jax.make_jaxpr(traced)()

    def run(self) -> list[Any]:
        """The arrays that it returns."""
        results = iter(evaluate(self._jaxpr))
        pairs = zip(self.leaves, self._are_traced, strict=True)
        return [next(results) if flag else x for x, flag in pairs]


def is_placeholder(x: Any) -> bool:
    """Paddle gives a variable that is not assigned yet a constant scalar, which is 0."""
    return isinstance(x, np.ndarray) and x.shape == () and x.dtype != object and not x


def dtype_of(x: Any) -> Any:
    """The dtype that a value or an abstract type has in JAX."""
    return jax.dtypes.canonicalize_dtype(as_data(x).dtype)


def axes_of(*values: Any) -> frozenset[Any]:
    """Inside shard_map, the mesh axes over which any of the values or abstract types varies."""
    types = [jax.typeof(x) if is_traced(x) else x for x in jax.tree.leaves(values)]
    abstract = [x for x in types if isinstance(x, jax.core.ShapedArray)]
    return frozenset().union(*map(varying_axes_of_type, abstract))


def split_of(*values: Any) -> tuple[Any, ...]:
    """How the first of them that is split over explicit mesh axes is split."""
    types = [jax.typeof(x) if isinstance(x, Array) else x for x in values]
    specs = [tuple(x.sharding.spec) for x in types if isinstance(x, jax.core.ShapedArray)]
    return next(filter(any, specs), ())


def fitted(x: Any, shape: Any, dtype: Any, axes: frozenset[Any], split: Any = ()) -> Array:
    """`x` with this shape and dtype, not weakly typed, and placed on the mesh as given."""
    x = jnp.broadcast_to(jnp.asarray(as_data(x), dtype), shape)
    if any(split) and split != split_of(x):
        x = jax.sharding.reshard(x, jax.P(*split))
    missing = tuple(sorted(axes - varying_axes(x), key=str))
    return lax.pcast(x, missing, to="varying") if missing else x
