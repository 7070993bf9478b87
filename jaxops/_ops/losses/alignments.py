"""The recursion of `ctc_loss`, which sums the probabilities of all alignments.

At position j, an alignment has spelt j classes of the label, and is either in the last of them or
in the blank after it. From one frame to the next it stays, moves from a class to that blank, or
moves on to the next class. Between two equal classes it cannot skip the blank.

Over thousands of frames a log probability reaches -10,000, where float32 keeps three decimals. So
each is held as a whole number, which adds exactly up to 2**24, and a small rest.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.dispatch import Implementation
from jaxops._core.lengths import is_within
from jaxops._core.sharding import vary_like
from jaxops._core.sharing import recomputed
from jaxops._core.sizes import Size
from jaxops._core.steps import Step, fold_batch, is_unsharded, step, unfold_batch
from jaxops._numerics.sums import total


class _Log(NamedTuple):
    """Log probabilities of shape (batch, 1 + longest), as `whole + rest`."""

    whole: Array
    rest: Array


def _carried(x: _Log) -> _Log:
    """The same values, with a rest of at most 1/2. An infinity or a NaN moves to the whole part."""
    units = jnp.floor(x.rest + 0.5)
    return _Log(x.whole + units, jnp.where(jnp.isfinite(units), x.rest - units, 0))


def _added(x: _Log, y: _Log) -> _Log:
    """The sum of two probabilities, with right derivatives at a tie and finite ones at 0."""
    whole = jnp.maximum(x.whole, y.whole)
    a, b = (each.whole - jnp.where(whole == -jnp.inf, 0, whole) + each.rest for each in (x, y))
    high, low = jnp.where(a < b, b, a), jnp.where(a < b, a, b)
    return _Log(whole, high + jnp.log1p(jnp.exp(low - jnp.where(high == -jnp.inf, 0, high))))


def _where(mask: Array, x: Any, y: Any) -> Any:
    return jax.tree.map(functools.partial(jnp.where, mask), x, y)


def _shifted(x: Array, first: float) -> Array:
    return jnp.concatenate([jnp.full_like(x[:, :1], first), x[:, :-1]], 1)


def _in_xla(logs: Array, may_skip: Array, frames: Array, lengths: Array) -> tuple[Array, Array]:
    positions = lax.broadcasted_iota(lengths.dtype, may_skip.shape, 1)

    @recomputed
    def advance(states: tuple[_Log, _Log], frame: tuple[Array, Array]) -> tuple[Any, None]:
        (in_blank, in_class), (logs, is_valid) = map(_carried, states), frame
        to_blank = _added(in_blank, in_class)
        onward = _where(may_skip, to_blank, in_blank)
        to_class = _added(
            in_class, _Log(_shifted(onward.whole, -jnp.inf), _shifted(onward.rest, 0))
        )
        after = (
            _Log(to_blank.whole, to_blank.rest + logs[:, :1]),
            _Log(to_class.whole, to_class.rest + logs),
        )
        return _where(is_valid, after, states), None

    def log_likelihoods(logs: Array) -> Array:
        zeros = jnp.zeros(may_skip.shape, logs.dtype)
        start = (
            _Log(jnp.where(positions == 0, zeros, -jnp.inf), zeros),
            _Log(zeros - jnp.inf, zeros),
        )
        sequence = logs, is_within(frames, logs.shape[0])[..., None]
        end = _added(*map(_carried, lax.scan(advance, vary_like(start, logs), sequence)[0]))
        return jnp.where(positions == lengths[:, None], end.whole + end.rest, 0).sum(1)

    found, pull_back = jax.vjp(log_likelihoods, logs)
    (shares,) = pull_back((found != -jnp.inf).astype(logs.dtype))
    return jnp.where(found >= 0, 0, -found), shares


def _batch(step: Step, size: Size, mapped: Any, *arrays: Array) -> tuple[Array, Array]:
    pairs = zip(arrays, mapped, (1, 0, 0, 0), strict=True)
    losses, shares = step(*(fold_batch(x, is_mapped, size, axis) for x, is_mapped, axis in pairs))
    return unfold_batch(losses, size, 0), unfold_batch(shares, size, 1)


@step([Implementation("plain", _in_xla)], backward=None, batch=_batch, should_merge=is_unsharded)
def ctc_alignments(logs: Array, may_skip: Array, frames: Array, lengths: Array) -> Any:
    """Each sequence's loss, and the share of its probability that passes through each of `logs`.

    The shares are 0 for padding, and for a sequence that has no alignment.

    Args:
        logs: Log probabilities of shape (time, batch, 1 + longest): the blank's, and then those of
            the label's classes.
        may_skip: A mask of shape (batch, 1 + longest), of the classes that differ from the next.
        frames: Each sequence's number of frames.
        lengths: Each label's length.
    """
    shapes = logs.shape[1:2], logs.shape
    return tuple(jax.ShapeDtypeStruct(shape, logs.dtype) for shape in shapes)


@jax.custom_jvp
def alignment_losses(logs: Array, may_skip: Array, frames: Array, lengths: Array) -> Array:
    """The losses of `ctc_alignments`, differentiated by its shares."""
    return ctc_alignments(logs, may_skip, frames, lengths)[0]


@alignment_losses.defjvp
def _losses_jvp(arrays: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    losses, shares = ctc_alignments(*arrays)
    return losses, -total(shares * tangents[0], (0, 2))
