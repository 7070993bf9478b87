"""chex assertions, reworded as errors that a user can act on."""

import functools
from collections.abc import Callable
from typing import Any

import chex
import jax
import jax.numpy as jnp
from jax import Array

from jaxops._core.errors import error
from jaxops._core.sizes import Shape


class _AssertsDisabled(Exception):
    """Keeps a verdict out of the cache when `chex.disable_asserts` has made it meaningless."""


def _holds(assertion: Callable[..., None], *args: Any) -> bool:
    try:
        assertion(*args)
    except AssertionError:
        return False
    return True


@functools.lru_cache(maxsize=4096)
def _verdict(assertion: Callable[..., None], shape: Shape, dtype: Any, expected: Any) -> bool:
    if _holds(chex.assert_equal, True, False):
        raise _AssertsDisabled
    return _holds(assertion, jax.ShapeDtypeStruct(shape, dtype), expected)


def _satisfies(x: Array, assertion: Callable[..., None], expected: Any) -> bool:
    """Whether `assertion(x, expected)` holds. Cached, since chex takes as long as a whole op."""
    try:
        return _verdict(assertion, x.shape, x.dtype, expected)
    except _AssertsDisabled:
        return True


def _assert_rank_among(x: Array, ranks: tuple[int, ...]) -> None:
    chex.assert_rank(x, set(ranks))


def _assert_rank_at_least(x: Array, rank: int) -> None:
    chex.assert_shape(x, (..., *[None] * rank))


def _assert_kind_is_not(x: Array, kind: str) -> None:
    chex.assert_equal(x.dtype.kind == kind, False)


def assert_rank(x: Array, name: str, *ranks: int) -> None:
    """Require one of the given ranks."""
    if not _satisfies(x, _assert_rank_among, ranks):
        expected = " or ".join(f"{rank}-D" for rank in ranks)
        raise error(ValueError, f"{name} must be {expected}, got shape {x.shape}.")


def assert_min_rank(x: Array, name: str, rank: int) -> None:
    """Require at least `rank` axes."""
    if not _satisfies(x, _assert_rank_at_least, rank):
        raise error(ValueError, f"{name} must be at least {rank}-D, got shape {x.shape}.")


def assert_shape(x: Array, name: str, shape: Shape, reason: str) -> None:
    """Require an exact shape; `reason` says where it comes from."""
    if not _satisfies(x, chex.assert_shape, shape):
        raise error(ValueError, f"{name} must have shape {shape} {reason}, got {x.shape}.")


def assert_bool(x: Array, name: str) -> None:
    """Require a boolean array."""
    if not _satisfies(x, chex.assert_type, jnp.bool_):
        raise error(
            TypeError, f"{name} must have dtype bool, got {x.dtype}. Pass `{name} != 0` instead."
        )


def assert_real(x: Array, name: str, reason: str = "complex numbers have no order") -> None:
    """Refuse a complex array."""
    if not _satisfies(x, _assert_kind_is_not, "c"):
        raise error(TypeError, f"{name} must be real, got {x.dtype}: {reason}.")


def assert_gradient_matches(gradient: Array, x: Array, rule: str) -> None:
    """A failure here is a fault in a backward rule, not in the user's call."""
    if not _holds(chex.assert_trees_all_equal_shapes_and_dtypes, gradient, x):
        raise AssertionError(
            f"the gradient rule of {rule} gave {gradient.dtype}{list(gradient.shape)} for an "
            f"input of {x.dtype}{list(x.shape)}."
        )
