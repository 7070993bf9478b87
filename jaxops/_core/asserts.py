"""Checks of shapes and dtypes.

Checks of the user's arguments always run, since a result would be wrong without them.
`assert_gives` checks jaxops's own gradient rules and implementations. It uses chex, so
`chex.disable_asserts()` turns it off.
"""

from typing import Any

import chex
from jax import Array

from jaxops._core.errors import error
from jaxops._core.sizes import Shape, Size


def assert_rank(x: Array, name: str, *ranks: int) -> None:
    """Require one of the given ranks."""
    if x.ndim not in ranks:
        expected = " or ".join(f"{rank}-D" for rank in ranks)
        raise error(ValueError, f"{name} must be {expected}, got shape {x.shape}.")


def assert_min_rank(x: Any, name: str, rank: int) -> None:
    """Require at least `rank` axes."""
    if x.ndim < rank:
        raise error(ValueError, f"{name} must be at least {rank}-D, got shape {x.shape}.")


def assert_shape(x: Array, name: str, shape: Shape, reason: str) -> None:
    """Require a shape that other arguments determine; `reason` says which arguments."""
    if x.shape != shape:
        raise error(ValueError, f"{name} must have shape {shape} {reason}, got {x.shape}.")


def assert_axis_size(x: Any, name: str, axis: int, size: Size, reason: str) -> None:
    """Require the size of one axis; `reason` says where it comes from."""
    if x.shape[axis] != size:
        raise error(
            ValueError,
            f"{name} of shape {x.shape} has size {x.shape[axis]} along axis {axis}, but needs "
            f"{size} {reason}.",
        )


def assert_bool(x: Array, name: str) -> None:
    """Require a boolean array."""
    if x.dtype != bool:
        raise error(
            TypeError, f"{name} must have dtype bool, got {x.dtype}. Pass `{name} != 0` instead."
        )


def assert_real(x: Array, name: str, reason: str = "complex numbers have no order") -> None:
    """Refuse a complex array."""
    if x.dtype.kind == "c":
        raise error(TypeError, f"{name} must be real, got {x.dtype}: {reason}.")


def assert_gives(found: Array, expected: Any, maker: str) -> None:
    """Require the shape and dtype of `expected`. `maker` names the code that produced `found`."""
    try:
        chex.assert_shape(found, expected.shape)
        chex.assert_equal(found.dtype, expected.dtype)
    except AssertionError:
        given, wanted = (f"{x.dtype}{list(x.shape)}" for x in (found, expected))
        raise AssertionError(f"{maker} gave {given} instead of {wanted}.") from None
