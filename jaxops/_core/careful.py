"""A careful computation that JAX sees as the plain one that it stands for.

Guards and repairs hide that a function is linear, and have no useful derivative. Here they are
one primitive, whose derivatives and transpose are those of the plain form. `checkify` does not
look inside, so it does not mistake a guard for a fault.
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


def standing_for(
    plain: Callable[..., Array], careful: Callable[..., Array], *arrays: Any, linear: bool = False
) -> Array:
    """`careful(*arrays)`, which must be `plain(*arrays)` but for rounding and range.

    Neither function may close over a traced value. If they are `linear` in all inexact arrays
    together, tangents are computed with care too.
    """
    leaves, structure = jax.tree.flatten(vary_like(arrays, arrays))

    def on_leaves(function: Callable[..., Array]) -> Callable[..., Array]:
        return lambda *leaves: function(*jax.tree.unflatten(structure, leaves))

    forms = _Forms(on_leaves(plain), on_leaves(careful), linear)
    return _bind(*leaves, forms=forms, result_type=traced_types(forms.plain, *leaves)[0])[0]


def show_to_checkify(results: Sequence[Array]) -> None:
    """Dead code, by which `checkify` sees a NaN in the results of one of our primitives."""
    for result in results:
        if is_inexact(result.dtype):
            lax.add(result, result)


class _Forms(NamedTuple):
    plain: Callable[..., Array]
    careful: Callable[..., Array]
    linear: bool

    def __repr__(self) -> str:
        return "linear" if self.linear else "nonlinear"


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
    plain, careful = (vmap(form, tuple(dims)) for form in (forms.plain, forms.careful))
    return [standing_for(plain, careful, *arrays, linear=forms.linear)]


_bind = define_primitive(
    "jaxops_careful",
    result_types=lambda *_, result_type, **__: [result_type],
    compute=lambda *arrays, forms, **_: [forms.careful(*arrays)],
    jvp=_jvp,
    transpose=_transpose,
    batch=_batch,
)
