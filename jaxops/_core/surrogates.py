"""Functions that are computed by one formula, and differentiated by another.

The guards that keep a formula accurate, such as selections and rescaling, hide from JAX that it is
linear, and have no useful derivative. So the `guarded` form runs inside a primitive, and JAX
differentiates and transposes a `plain` form of the same function. `checkify` does not look inside a
primitive, so it does not mistake a guard for an error.

None of the functions passed to this module may close over a tracer.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
from jax import Array, lax

from jaxops._core.dtypes import is_inexact
from jaxops._core.internals.avals import traced_types, zeros_of
from jaxops._core.internals.primitives import define_primitive
from jaxops._core.pushforward import is_live, over_live_inputs, transposed
from jaxops._core.sharding import vary_like


def with_derivative_of(
    plain: Callable[..., Array], guarded: Callable[..., Array], *arrays: Any
) -> Array:
    """`guarded(*arrays)`, with the derivatives of `plain`. The two may differ only in rounding."""
    return _apply(_Forms(plain, guarded, linear=False), *arrays)


def with_transpose_of(
    plain: Callable[..., Array], guarded: Callable[..., Array], *arrays: Any
) -> Array:
    """Like `with_derivative_of`, for a function that is linear in its inexact arrays.

    Tangents go through `guarded` too, and only the transpose uses `plain`.
    """
    return _apply(_Forms(plain, guarded, linear=True), *arrays)


def hide_from_checkify(function: Callable[..., Array], *arrays: Any) -> Array:
    """`function(*arrays)`, unseen by `checkify`, for deliberate NaNs or out-of-range indices."""
    return with_derivative_of(function, function, *arrays)


def show_to_checkify(results: Sequence[Array]) -> None:
    """Add dead code that lets `checkify` see a NaN in the results of a jaxops primitive."""
    for result in results:
        if is_inexact(result.dtype):
            lax.add(result, result)


class _Forms(NamedTuple):
    plain: Callable[..., Array]
    guarded: Callable[..., Array]
    linear: bool

    def __repr__(self) -> str:
        return "linear" if self.linear else "nonlinear"


def _apply(forms: _Forms, *arrays: Any) -> Array:
    leaves, structure = jax.tree.flatten(vary_like(arrays, arrays))

    def on_leaves(function: Callable[..., Array]) -> Callable[..., Array]:
        return lambda *leaves: function(*jax.tree.unflatten(structure, leaves))

    flat = _Forms(on_leaves(forms.plain), on_leaves(forms.guarded), forms.linear)
    return _bind(*leaves, forms=flat, result_type=traced_types(flat.plain, *leaves)[0])[0]


def _jvp(
    arrays: Sequence[Array], tangents: Sequence[Any], *, forms: _Forms, result_type: Any
) -> Any:
    bind = functools.partial(_bind, forms=forms, result_type=result_type)
    if not forms.linear:
        return bind(*arrays), [jax.jvp(*over_live_inputs(forms.plain, arrays, tangents))[1]]

    def varied(x: Array, tangent: Any) -> Array:
        if not is_inexact(x.dtype):
            return x
        return tangent if is_live(x, tangent) else zeros_of(jax.typeof(x))

    return bind(*arrays), bind(*map(varied, arrays, tangents))


def _transpose(
    cotangents: Sequence[Array],
    arrays: Sequence[Array],
    is_linear: Sequence[bool],
    *,
    forms: _Forms,
    **_: Any,
) -> list[Array | None]:
    return transposed(lambda *xs: [forms.plain(*xs)], cotangents, arrays, is_linear)


def _batch(
    arrays: Sequence[Array],
    dims: Sequence[int | None],
    vmap: Callable[..., Any],
    *,
    forms: _Forms,
    **_: Any,
) -> list[Array]:
    plain, guarded = (vmap(form, tuple(dims)) for form in (forms.plain, forms.guarded))
    return [_apply(_Forms(plain, guarded, forms.linear), *arrays)]


_bind = define_primitive(
    "jaxops_surrogate",
    result_types=lambda *_, result_type, **__: [result_type],
    compute=lambda *arrays, forms, **_: [forms.guarded(*arrays)],
    jvp=_jvp,
    transpose=_transpose,
    batch=_batch,
)
