"""Looking at how a traced array was computed. This may steer speed and memory, but no result."""

from typing import Any

from jax import Array
from jax.core import Tracer

from jaxops._core.internals.jaxprs import primitive_calls
from jaxops._core.sizes import surely_less

# What XLA computes again for each consumer, rather than store.
_FUSED = frozenset(
    {"broadcast_in_dim", "reshape", "transpose", "squeeze", "convert_element_type", "stop_gradient"}
    | {"add", "add_any", "sub", "mul", "div", "neg", "abs", "sign", "square", "integer_pow", "pow"}
    | {"sqrt", "rsqrt", "exp", "log", "log1p", "tanh", "logistic", "max", "min", "select_n"}
    | {"eq", "ne", "lt", "le", "gt", "ge", "and", "or", "not", "jit", "custom_jvp_call"}
    | {"jaxops_surrogate", "jaxops_guard_cotangent"}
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
    if not isinstance(x, Tracer):
        return False
    whole = _staged(x)
    if not surely_less(_MIN_ELEMENTS, whole.size):
        return False

    def is_large(array: Any) -> bool:
        return not surely_less(_MIN_GROWTH * array.size, whole.size + 1)

    pending: list[Any] = [whole]
    seen: set[int] = set()
    while pending and len(seen) <= _MAX_EQUATIONS:
        equation: Any = getattr(pending.pop(), "parent", None)
        if equation is None or not _is_fused(equation.primitive, equation.params):
            return False
        inner = equation.params.get("jaxpr", equation.params.get("call_jaxpr"))
        for primitive, types, params in primitive_calls(inner) if inner is not None else ():
            if any(map(is_large, types)) and not _is_fused(primitive, params):
                return False
        if id(equation) not in seen:
            seen.add(id(equation))
            pending += filter(is_large, equation.in_tracers)
    return not pending


def _staged(x: Any) -> Any:
    """The array that stands for `x` in the program, under all vmaps and derivatives."""
    while not hasattr(x, "parent"):
        inner = getattr(x, "val", getattr(x, "primal", None))
        if not isinstance(inner, Tracer):
            break
        x = inner
    return x


def _is_fused(primitive: Any, params: dict[str, Any]) -> bool:
    if primitive.name == "dot_general":  # An outer product is a multiplication.
        return not params["dimension_numbers"][0][0]
    return primitive.name in _FUSED
