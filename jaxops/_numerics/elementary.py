"""Functions whose derivative is a quotient. It is a `stable_divide`, for higher derivatives."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._numerics.workarounds import stable_divide

_Function = Callable[[Array], Array]


def _with_jvp(function: _Function, jvp: Callable[[Array, Array, Array], Array]) -> _Function:
    """`jvp` takes the tangent, the result and the argument."""
    differentiable = jax.custom_jvp(lambda x: function(x))
    differentiable.defjvps(jvp)
    return differentiable


log = _with_jvp(jnp.log, lambda dx, _, x: stable_divide(dx, x))
log1p = _with_jvp(jnp.log1p, lambda dx, _, x: stable_divide(dx, 1 + x))
rsqrt = _with_jvp(lax.rsqrt, lambda dx, y, x: dx * (-0.5 * stable_divide(y, x)))
