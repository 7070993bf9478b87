"""Einstein summation, and `tensordot` as a case of it."""

from __future__ import annotations

import collections
import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from opt_einsum import DynamicProgramming

from jaxops._core.arguments import (
    ArrayLike,
    IntsLike,
    as_array,
    as_arrays,
    as_count,
    as_sizes,
    describe,
)
from jaxops._core.axes import Axes, as_axis
from jaxops._core.dtypes import DType, accumulation_dtype, cast, common_dtype
from jaxops._core.errors import error, op
from jaxops._core.narrowing import refusing_overflow
from jaxops._core.sizes import check_result_size
from jaxops._core.staging import compiled
from jaxops._numerics import sums
from jaxops._numerics.replication import broadcast_product
from jaxops._ops.products.equations import axis_letters, parse_equation

# An exact search for the order of more operands takes too long.
_MAX_SEARCHED_OPERANDS = 8


@op
@refusing_overflow
def einsum(equation: str, *operands: ArrayLike, name: str | None = None) -> Array:
    """A sum of products over lettered axes, contracted in a cheap order. Any size may be 0.

    Args:
        equation: Static. As in NumPy, and an axis of size 1 broadcasts. A letter that appears twice
            in the result makes a diagonal, and an ellipsis that the result lacks is summed.
        *operands: One array for each term.

    Returns:
        An array in the promoted dtype.

    Examples:
        >>> jaxops.einsum("ij,j", [[1, 2], [3, 4]], [1, 1]).tolist()
        [3, 7]
        >>> jaxops.einsum("i->ii", [1, 2]).tolist()
        [[1, 0], [0, 2]]
    """
    if not isinstance(equation, str):
        raise error(TypeError, f"equation must be a string, got {describe(equation)}.")
    arrays = as_arrays(operands, "operands")
    inputs, result = parse_equation(equation, tuple(x.shape for x in arrays))
    return _contract(*arrays, inputs=inputs, result=result, dtype=common_dtype(*arrays))


@op
@refusing_overflow
def tensordot(
    x: ArrayLike, y: ArrayLike, axes: IntsLike | Sequence[IntsLike] = 2, name: str | None = None
) -> Array:
    """The sum of products over pairs of axes; 0 if a pair is empty. An axis of size 1 broadcasts.

    Args:
        x: An array of any shape.
        y: Likewise.
        axes: Static. A number n pairs the last n axes of `x` with the first n of `y`. Two lists
            pair the axes of `x` in the first with those of `y` in the second; a shorter list is
            extended with the remaining entries of the longer. One flat list names the same axes of
            both, so `[1, 0]` does not mean `[[1], [0]]` as it does in NumPy.

    Returns:
        An array in the promoted dtype, with the other axes of `x` and then those of `y`.

    Examples:
        >>> jaxops.tensordot([[1, 2], [3, 4]], [1, 10], [[0], [0]]).tolist()
        [31, 42]
    """
    x, y = as_array(x, "x"), as_array(y, "y")
    pairs = dict(zip(*_paired_axes(axes, x.ndim, y.ndim), strict=True))
    letters = axis_letters(x.ndim + y.ndim)
    left, right = letters[: x.ndim], list(letters[x.ndim :])
    for i, j in pairs.items():
        if x.shape[i] != y.shape[j] and 1 not in (x.shape[i], y.shape[j]):
            raise error(
                ValueError,
                f"axes pairs axis {i} of x, of shape {x.shape}, with axis {j} of y, of shape "
                f"{y.shape}. Their sizes must be equal or 1.",
            )
        right[j] = left[i]
    sizes = zip([*left, *right], (*x.shape, *y.shape), strict=True)
    kept = {letter: size for letter, size in sizes if (letter in left) != (letter in right)}
    check_result_size(list(kept.values()))
    inputs = left, "".join(right)
    return _contract(x, y, inputs=inputs, result="".join(kept), dtype=common_dtype(x, y))


def _paired_axes(axes: Any, x_rank: int, y_rank: int) -> list[Axes]:
    """The axes of `x` and of `y` that `tensordot` sums over."""

    def is_list(value: Any) -> bool:
        return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0

    if not is_list(axes):
        count = as_count(axes, "axes")
        if count > min(x_rank, y_rank):
            raise error(
                ValueError, f"axes is {count}, but x and y have only {x_rank} and {y_rank} axes."
            )
        return [tuple(range(x_rank - count, x_rank)), tuple(range(count))]
    # As in Paddle, lists after the second are ignored.
    lists = [*axes, ()][:2] if len(axes) and is_list(axes[0]) else [axes, ()]
    first, second = (as_sizes(each, "axes") for each in lists)
    paired = []
    for name, rank, own, other in (("x", x_rank, first, second), ("y", y_rank, second, first)):
        given = own + other[len(own) :]
        paired.append(tuple(as_axis(axis, rank, f"for {name}, axes entry") for axis in given))
        if len(set(paired[-1])) != len(given) or len(given) > rank:
            raise error(
                ValueError, f"axes must name distinct axes of the {rank}-D {name}, got {given}."
            )
    return paired


@compiled
def _contract(*arrays: Array, inputs: tuple[str, ...], result: str, dtype: DType) -> Array:
    distinct = "".join(dict.fromkeys(result))
    axes = list(zip("".join(inputs), (n for x in arrays for n in x.shape), strict=True))
    sizes = {letter: n for letter, n in axes if n != 1}
    if 0 in sizes.values():
        return jnp.zeros([sizes.get(letter, 1) for letter in result], dtype)

    # How many axes longer than 1 have each letter.
    uses = collections.Counter(c for c, n in axes if n != 1)
    wide = accumulation_dtype(dtype)

    def sum_unshared_axes(term: str, x: Array) -> Array:
        unshared = tuple(i for i, c in enumerate(term) if uses[c] == 1 and c not in result)
        return sums.total(cast(x, wide), unshared, keepdims=True) if unshared else x

    def aligned(term: str, x: Array) -> Array:
        own = [c for c in distinct if c in term]
        x = jnp.einsum(f"{term}->{''.join(own)}", cast(x, wide))
        return jnp.expand_dims(x, [i for i, c in enumerate(distinct) if c not in own])

    def multiply(*arrays: Array) -> Array:
        with jax.numpy_dtype_promotion("standard"):
            return _einsum_like_terms_first(list(zip(inputs, arrays, strict=True)), distinct, wide)

    operands = (sum_unshared_axes(t, cast(x, dtype)) for t, x in zip(inputs, arrays, strict=True))
    terms = math.prod(n for c, n in sizes.items() if uses[c] > 1 and c not in result)
    results = math.prod(n for c, n in sizes.items() if uses[c] == 1 and c in result)
    # With nothing to sum, avoid `jnp.einsum`: its gradient is a fused sum of products, which XLA
    # can miscompile (see `workarounds.unfused`).
    if terms == 1:
        total = functools.reduce(broadcast_product, map(aligned, inputs, operands))
    else:
        total = sums.product(multiply, *operands, terms=terms, results=results)
    return cast(total if distinct == result else _onto_diagonals(total, distinct, result), dtype)


def _einsum_like_terms_first(operands: list[tuple[str, Array]], result: str, dtype: DType) -> Array:
    """`jnp.einsum`, in an order that avoids a scaled copy of a large operand for each vmap item.

    The default search misses the cheapest order of "kd,d,nd->kn". For "nd,d,nd->n" all orders cost
    the same, so operands with the same axes are contracted first.
    """

    def contract(operands: list[tuple[str, Array]], result: str) -> Array:
        terms, arrays = zip(*operands, strict=True)
        is_exact = 2 < len(operands) <= _MAX_SEARCHED_OPERANDS
        search: Any = DynamicProgramming(search_outer=True) if is_exact else "auto"
        equation = f"{','.join(terms)}->{result}"
        return jnp.einsum(equation, *arrays, preferred_element_type=dtype, optimize=search)

    axes = [{c for c, n in zip(term, x.shape, strict=True) if n != 1} for term, x in operands]
    for i, j in itertools.combinations(range(len(operands)), 2):
        if len(operands) > 2 and axes[i] == axes[j]:
            others = [each for k, each in enumerate(operands) if k not in (i, j)]
            needed = result + "".join(term for term, _ in others)
            term = "".join(c for c in dict.fromkeys(operands[i][0] + operands[j][0]) if c in needed)
            product = contract([operands[i], operands[j]], term)
            return _einsum_like_terms_first([*others, (term, product)], result, dtype)
    return contract(operands, result)


def _onto_diagonals(x: Array, letters: str, result: str) -> Array:
    shape = [x.shape[letters.index(letter)] for letter in result]
    x = lax.broadcast_in_dim(x, shape, [result.index(letter) for letter in letters])
    for axis, letter in enumerate(result):
        first, own = (
            lax.broadcasted_iota(jnp.int32, shape, i) for i in (result.index(letter), axis)
        )
        x = jnp.where(first == own, x, 0)
    return x
