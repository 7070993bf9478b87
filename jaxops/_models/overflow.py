"""Finding int64 results that wrap, since they are computed in int32 while x64 is off.

An op runs a second time in float32. That estimate is rough, but a result that has wrapped is at
least 2**32 from the true one.
"""

import collections
import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._core.dtypes import is_inexact
from jaxops._models.operands import as_data
from jaxops._models.program import Op

MESSAGE = (
    "an int64 value does not fit int32, to which it is narrowed while x64 is off. Turn "
    "jax_enable_x64 on."
)

# Their terms can be so large that an estimate of what is left, once they cancel, means nothing.
_PRODUCTS = ("matmul", "bmm", "mv", "dot", "einsum", "multi_dot", "addmm", "baddbmm", "cross")
_MAX_TERMS = 2.0**40
# These leave int32 even from small operands.
_EXPONENTIAL = ("pow", "elementwise_pow", "bitwise_left_shift", "prod", "cumprod")
_DIVISIONS = ("divide", "floor_divide", "trunc_divide")
# These go wrong only with a constant that does not fit.
_BOUNDED = ("bitwise_and", "bitwise_or", "bitwise_xor", "remainder")
# For each op that can wrap, the positions of the operands that hold numbers, not axes or indices.
_NUMBERS: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(("add", "subtract", "multiply", "scale", "kron", *_DIVISIONS), (0, 1)),
    **dict.fromkeys(("elementwise_pow", "bitwise_left_shift", "bitwise_right_shift"), (0, 1)),
    **dict.fromkeys(("abs", "square", "pow", "increment", "cast", "add_n"), (0,)),
    **dict.fromkeys(("sum", "nansum", "mean", "trace", "reduce_as", "cumsum"), (0,)),
    **dict.fromkeys(("prod", "cumprod", "segment_pool", "send_u_recv"), (0,)),
    **dict.fromkeys(("scatter", "scatter_nd_add", "index_add", "index_put"), (0, 2)),
    **dict.fromkeys(("send_ue_recv", "send_uv"), (0, 1)),
    **dict.fromkeys(_PRODUCTS, (0, 1, 2)),
    **dict.fromkeys(_BOUNDED, (0, 1)),
    "put_along_axis": (0, 2),
    "bincount": (1,),
}
# The square of a smaller constant fits.
_LARGE = 2**15


def is_narrowing() -> bool:
    """Whether int64 is computed in int32."""
    return not jax.enable_x64.value


def _name(op: Op) -> str:
    return op.name.removesuffix("_")


def find_arithmetic(ops: Collection[Op], dtypes: Mapping[int, str | None]) -> set[Op]:
    """The ops whose int64 result may not fit int32."""

    def can_wrap(op: Op) -> bool:
        if _name(op) not in _NUMBERS or not op.results or op.results[0].dtype != "int64":
            return False
        source = dtypes.get(op.operands[0])
        if _name(op) in ("cast", "sum", "nansum") and source == "bool":
            return False
        return _name(op) != "cast" or not (source or "").startswith("int")

    return set(filter(can_wrap, ops))


def find_growing(ops: Collection[Op], for_sizes: Collection[Op]) -> list[int]:
    """The ids that can be large though no input or weight decides them, unlike sizes."""
    looped = {x for op in ops if op.name == "while" for x in op.blocks[0].walk()}
    constants = {op.results[0].id: _largest(op) for op in ops if op.results}

    def grows(op: Op) -> bool:
        name = _name(op)
        if name == "randint" or _LARGE <= _largest(op) < 2**31 - 1:
            return True
        if op in for_sizes:
            return False
        multiplies = name in ("multiply", "square") or (
            name == "scale" and constants.get(op.operands[1]) != 1
        )
        return name in _EXPONENTIAL or _largest(op) >= _LARGE or (multiplies and op in looped)

    return [x.id for op in ops if grows(op) for x in op.results[:1]]


def _largest(op: Op) -> float:
    """The magnitude of the numbers that are written in an op."""
    found = [op.attributes.get(name) for name in ("value", "values", "bias")]
    return max((abs(x) for x in jax.tree.leaves(found) if isinstance(x, (int, float))), default=0)


def reached(sources: Sequence[int], edges: Collection[tuple[int, int]]) -> set[int]:
    """The ids that follow from `sources`, along edges of (target, source)."""
    targets = collections.defaultdict(list)
    for target, source in edges:
        targets[source].append(target)
    found, waiting = set(), list(sources)
    while waiting:
        found.add(number := waiting.pop())
        waiting += targets.pop(number, ())
    return found


def widened(x: Any) -> Any:
    """A concrete int32 operand as int64 in NumPy, where `sizes.py` then cannot wrap it."""
    is_concrete = isinstance(x, (np.ndarray, jax.Array)) and not isinstance(x, jax.core.Tracer)
    return np.asarray(x, np.int64) if is_concrete and x.dtype == np.int32 else x


def check_on_host(x: Any) -> None:
    """Refuse NumPy integers that JAX would wrap."""
    is_wide = isinstance(x, np.ndarray) and x.dtype == np.int64
    if is_wide and is_narrowing() and (x != x.astype(np.int32)).any():
        raise ValueError(MESSAGE)


def check_constants(op: Op, operands: list[Any]) -> None:
    """Refuse a constant that does not fit, before the op words a vaguer error or clips it."""
    constants = [operands[i] for i in _NUMBERS[_name(op)] if i < len(operands)]
    for x in jax.tree.leaves([constants, np.array(op.attributes.get("bias", 0))]):
        is_numeric = isinstance(x, np.ndarray) and x.dtype.kind in "if"
        if is_numeric and _is_outside(x.astype(float)).any():
            raise ValueError(MESSAGE)


def _is_outside(x: Any) -> Any:
    return (x >= 2.0**31) | (x < -(2.0**31))


def _as_floats(x: Any) -> Any:
    return jax.tree.map(lambda a: jnp.trunc(jnp.asarray(a).astype("float32")), as_data(x))


def has_wrapped(
    op: Op, operands: list[Any], results: Any, translate: Callable[[Op, list[Any]], Any]
) -> Any:
    """A scalar flag for an op of `find_arithmetic`. `translate` runs an op without this check."""
    name, result = _name(op), jnp.asarray(_first(results))
    numbers = [i for i in _NUMBERS[name] if i < len(operands) and operands[i] is not None]
    x, y = as_data([*operands, None][:2])
    if name in _BOUNDED:
        return np.False_
    if name in _DIVISIONS:
        return jnp.any((x == -(2**31)) & (y == -1))
    if name == "bitwise_right_shift":  # A logical one moves the upper bits of a negative number in.
        return jnp.any((x < 0) & (y > 0) & (y < 64) & (not op.attributes["is_arithmetic"]))
    floats = [_as_floats(a) if i in numbers else a for i, a in enumerate(operands)]
    # A cast from floats does not wrap but saturates, and so may be close to the estimate.
    flags = [
        _is_outside(floats[i])
        for i in numbers
        if isinstance(operands[i], jax.Array)
        and (is_inexact(operands[i].dtype) or operands[i].dtype == np.uint32)
    ]
    on_floats = functools.partial(translate, _on_floats(op))
    if name == "cast":
        return jnp.any(flags[0]) if flags else np.False_
    if name == "bitwise_left_shift":
        x, y = jnp.broadcast_arrays(*floats)
        estimate = jnp.where((y >= 0) & (y < 64), x * jnp.exp2(y), 0)
    else:
        estimate = _first(on_floats(floats))
    flags.append(abs(estimate - result.astype("float32")) > 2.0**30)
    if name == "mean":  # It is the sum that wraps.
        terms, means = (jnp.asarray(a.size).astype("float32") for a in (floats[0], result))
        flags.append(_is_outside(estimate * (terms / means)))
    if name == "cross":
        flags.append(abs(floats[0]).max(initial=0) * abs(floats[1]).max(initial=0) > _MAX_TERMS)
    elif name in _PRODUCTS:
        flags.append(abs(_first(on_floats(jax.tree.map(abs, floats)))) > _MAX_TERMS)
    return functools.reduce(jnp.logical_or, map(jnp.any, flags))


def _first(results: Any) -> Any:
    return results[0] if isinstance(results, tuple) else results


def _on_floats(op: Op) -> Op:
    """The op without its integer `dtype`, and with its numbers truncated as integers have them."""
    changes: dict[str, Any] = {"dtype": None} if "dtype" in op.attributes else {}
    changes |= {k: float(int(op.attributes[k])) for k in ("y", "bias") if k in op.attributes}
    return Op(op.name, op.operands, op.results, {**op.attributes, **changes}, op.layer)
