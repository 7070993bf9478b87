"""A call whose lowering is chosen late, when the platform and all `vmap` sizes are known."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
from jax import Array

from jaxops._core.internals.avals import traced_types
from jaxops._core.internals.primitives import define_primitive
from jaxops._core.sharding import vary_like

_Result = TypeVar("_Result")


def deferred(lower: Callable[..., Any], function: Callable[..., _Result], *args: Any) -> _Result:
    """`function(*args)`, lowered as `lower(target, function, *arrays)`.

    `target` is the `Target` of the lowering, and `arrays` are the leaves of `args`. The call has no
    derivative, and `function` must not close over a tracer.
    """
    leaves, structure = jax.tree.flatten(vary_like(args, args))

    @jax.jit  # Traced once.
    def of_leaves(*leaves: Array) -> _Result:
        return function(*jax.tree.unflatten(structure, leaves))

    types = tuple(traced_types(of_leaves, *leaves))
    results = _bind(*leaves, lower=lower, function=of_leaves, types=types)
    return jax.tree.unflatten(jax.tree.structure(jax.eval_shape(of_leaves, *leaves)), results)


def _batch(
    arrays: Sequence[Array], dims: Any, vmap: Any, *, lower: Any, function: Any, **_: Any
) -> list[Array]:
    return jax.tree.leaves(deferred(lower, vmap(function, tuple(dims)), *arrays))


_bind = define_primitive(
    "jaxops_deferred",
    result_types=lambda *_, types, **__: types,
    compute=lambda target, *xs, lower, function, **_: jax.tree.leaves(lower(target, function, *xs)),
    batch=_batch,
    by_platform=True,
)
