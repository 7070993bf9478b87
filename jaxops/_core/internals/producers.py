"""Looking at how a traced array was computed. It picks between ways to the same result."""

import itertools
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.core import Tracer

from jaxops._core.internals.jaxprs import CHECKPOINT, primitive_calls
from jaxops._core.sizes import surely_less

# What XLA computes again for each consumer, rather than store.
_FUSED = frozenset(
    {"broadcast_in_dim", "reshape", "transpose", "squeeze", "convert_element_type", "stop_gradient"}
    | {"add", "add_any", "sub", "mul", "div", "neg", "abs", "sign", "square", "integer_pow", "pow"}
    | {"sqrt", "rsqrt", "exp", "expm1", "exp2", "log", "log1p", "sin", "cos", "tanh", "logistic"}
    | {"erf", "floor", "round", "is_finite", "max", "min", "clamp", "select_n", CHECKPOINT}
    | {"eq", "ne", "lt", "le", "gt", "ge", "and", "or", "not", "jit", "custom_jvp_call"}
    | {"jaxops_surrogate", "jaxops_guard_cotangent", "jaxops_mapped_like", "jaxops_chunked"}
    | {"jaxops_divide"}
)
# Storing a smaller array costs little.
_MIN_ELEMENTS = 2**20
# The arrays that a pairwise one is made of are at least this many times smaller.
_MIN_GROWTH = 8
_MAX_EQUATIONS = 32


def is_pairwise(x: Array) -> bool:
    """Whether `x` is large, and computed elementwise from much smaller arrays: `a[:, None] - b`.

    XLA need not store such an array. An argument of the innermost jit or loop does not count, since
    its origin cannot be seen.
    """
    return bool(pairwise_primitives(x))


def pairwise_primitives(x: Array) -> set[str]:
    """If `is_pairwise(x)`, the names of the primitives that compute it; otherwise an empty set."""
    whole = _staged(x) if isinstance(x, Tracer) else None
    if whole is None or not surely_less(_MIN_ELEMENTS, whole.size):
        return set()

    def is_large(array: Any) -> bool:
        return not surely_less(_MIN_GROWTH * array.size, whole.size + 1)

    pending, names = [whole], set()
    for array in itertools.islice(pending, _MAX_EQUATIONS):  # The list grows meanwhile.
        equation: Any = getattr(array, "parent", None)
        if equation is None:
            return set()
        inner = equation.params.get("jaxpr", equation.params.get("call_jaxpr"))
        names.add(_name(equation.primitive, equation.params))
        for primitive, types, params in () if inner is None else primitive_calls(inner):
            if any(map(is_large, types)):
                names.add(_name(primitive, params))
        pending += [
            a for a in equation.in_tracers if is_large(a) and not any(a is b for b in pending)
        ]
    return names if names <= _FUSED and len(pending) <= _MAX_EQUATIONS else set()


def may_become_pairwise(x: Array) -> bool:
    """Whether `x` is computed elementwise in a jit or loop, which a `vmap` may yet enclose."""
    equation = getattr(_staged(x), "parent", None) if isinstance(x, Tracer) else None
    is_fused = equation is not None and _name(equation.primitive, equation.params) in _FUSED
    return is_fused and jnp.issubdtype(x.dtype, jnp.floating) and not is_differentiated(x)


def is_differentiated(x: Any, min_elements: int = 0) -> bool:
    """Whether a derivative by `x` is being taken, with no jit or loop in between.

    With all its `vmap` axes, it must also have more than `min_elements`.
    """
    while hasattr(x, "batch_dim"):
        x = x.val
    return hasattr(x, "tangent") and surely_less(min_elements, _staged(x).size)


def _staged(x: Any) -> Any:
    """The array that stands for `x` in the program, under all vmaps and derivatives."""
    while not hasattr(x, "parent"):
        inner = getattr(x, "val", getattr(x, "primal", None))
        if not isinstance(inner, Tracer):
            break
        x = inner
    return x


def _name(primitive: Any, params: dict[str, Any]) -> str:
    is_outer_product = primitive.name == "dot_general" and not params["dimension_numbers"][0][0]
    return "mul" if is_outer_product else primitive.name
