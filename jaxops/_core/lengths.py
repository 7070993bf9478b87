"""The lengths of padded sequences: conversion, range checks, and masks."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, as_array, is_readable
from jaxops._core.asserts import assert_shape
from jaxops._core.errors import error, op_name
from jaxops._core.faults import raise_if_checking, raises_faults
from jaxops._core.indices import as_integers, signed, size_like
from jaxops._core.sizes import MAX_AXIS, Size, is_static


def as_lengths(value: ArrayLike, name: str, count: Size, limit: Size, source: str) -> Array:
    """One length for each of `count` sequences, which the argument `source` pads to `limit`.

    A concrete length outside 0 to `limit` raises ValueError, and a traced one raises inside
    `check_indices()`. Otherwise the op must find it with `is_bad_length`, and give NaN.
    """
    lengths = as_integers(value, name)
    assert_shape(lengths, name, (count,), "to give each sequence one")
    message = f"{name} holds {{}}, but must lie between 0 and {limit}, the length of {source}."
    if is_readable(lengths):
        values = np.asarray(lengths)
        for length in (int(values.min(initial=0)), int(values.max(initial=0))):
            if not 0 <= length <= (limit if is_static(limit) else MAX_AXIS):
                raise error(ValueError, message.format(length))
    elif raises_faults() and count != 0:
        is_bad, lengths = is_bad_length(lengths, limit), signed(lengths)
        flag = raise_if_checking(is_bad.any(), f"{op_name()}: {message}", lengths[is_bad.argmax()])
        return jnp.where(flag, -1, lengths)
    return as_array(lengths, name)


def is_bad_length(lengths: Array, limit: Size) -> Array:
    """A mask of the lengths that lie outside 0 to `limit`."""
    lengths = signed(lengths)
    return (lengths < 0) | (lengths > size_like(limit, lengths))


def is_within(lengths: Array, limit: Size) -> Array:
    """A mask of shape (limit, sequences), which is false for padding."""
    lengths = signed(lengths)
    return lax.iota(lengths.dtype, limit)[:, None] < lengths[None]
