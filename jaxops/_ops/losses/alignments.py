"""The recursion of `ctc_loss`, which sums the probabilities of all alignments.

At position j, an alignment has spelt j classes of the label, and is either in the last of them or
in the blank after it. From one frame to the next it stays, moves from a class to that blank, or
moves on to the next class. Between two equal classes it cannot skip the blank.

Over thousands of frames a log probability reaches -10,000, where float32 keeps three decimals. So
each is held as a whole number, which adds exactly up to 2**24, and a small rest.

A label may need a class that is masked by a logit such as -1e9. Its log probability then has no
digits left to tell the alignments apart. So the shares of such a sequence are computed again, from
the logits themselves, with the huge terms in a third part.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.dispatch import Implementation
from jaxops._core.lengths import is_within
from jaxops._core.recomputing import recomputed
from jaxops._core.sharding import vary_like
from jaxops._core.sizes import Size
from jaxops._core.steps import Step, fold_batch, is_unsharded, step, unfold_batch
from jaxops._numerics.extremes import subtract_max
from jaxops._numerics.ranges import all_in_batch
from jaxops._numerics.sums import total
from jaxops._numerics.workarounds import lazy_cond
from jaxops._steps.softmax import stop_gradient_max

# Below this, the rounding of a log probability would show in the shares.
_LOWEST_ACCURATE = -256
# The least magnitude that is kept out of the whole part, so that thousands of terms add exactly.
_HUGE = 2**12


class _Log(NamedTuple):
    """Log probabilities of shape (batch, 1 + longest), as `huge + whole + rest`."""

    whole: Array
    rest: Array
    huge: Any = None


def _carried(x: _Log) -> _Log:
    """The same values, with a rest of at most 1/2. An infinity or a NaN moves to the whole part."""
    units = jnp.floor(x.rest + 0.5)
    return _Log(x.whole + units, jnp.where(jnp.isfinite(units), x.rest - units, 0), x.huge)


def _added(x: _Log, y: _Log) -> _Log:
    """The sum of two probabilities, with right derivatives at a tie and finite ones at 0."""
    huge = None
    if x.huge is not None:
        huge = jnp.where((x.huge < y.huge) & (y.whole > -jnp.inf), y.huge, x.huge)
        huge = jnp.where(x.whole == -jnp.inf, y.huge, huge)
        x, y = (_Log(each.whole + (each.huge - huge), each.rest) for each in (x, y))
    whole = jnp.maximum(x.whole, y.whole)
    a, b = (each.whole - jnp.where(whole == -jnp.inf, 0, whole) + each.rest for each in (x, y))
    high, low = jnp.where(a < b, b, a), jnp.where(a < b, a, b)
    return _Log(whole, high + jnp.log1p(jnp.exp(low - jnp.where(high == -jnp.inf, 0, high))), huge)


def _times(x: _Log, logs: Array) -> _Log:
    """The product of `x` and `exp(logs)`."""
    if x.huge is None:
        return _Log(x.whole, x.rest + logs)
    units = jnp.where(jnp.isfinite(logs), jnp.round(logs), 0)
    term = jnp.where(abs(units) < _HUGE, 0, units)
    huge = x.huge + term
    # Knuth's two-sum gives what that sum lost. If even this is huge, it would swamp the whole part;
    # alignments that meet the same mask equally often lose the same.
    added = huge - x.huge
    lost = (x.huge - (huge - added)) + (term - added)
    whole = x.whole + (units - term) + jnp.where(abs(lost) <= 4 * _HUGE, lost, 0)
    fits = jnp.isfinite(huge)
    return _Log(jnp.where(fits, whole, -jnp.inf), x.rest + (logs - units), jnp.where(fits, huge, 0))


def _where(mask: Array, x: Any, y: Any) -> Any:
    return jax.tree.map(functools.partial(jnp.where, mask), x, y)


def _shifted(x: _Log) -> _Log:
    """Each probability at the next position, and a probability of 0 at the first."""

    def shift(part: Array, first: float) -> Array:
        return jnp.concatenate([jnp.full_like(part[:, :1], first), part[:, :-1]], 1)

    huge = None if x.huge is None else shift(x.huge, 0)
    return _Log(shift(x.whole, -jnp.inf), shift(x.rest, 0), huge)


def _sum_alignments(
    logs: Array, may_skip: Array, frames: Array, lengths: Array, *, with_huge: bool
) -> tuple[Array, Array]:
    """The log likelihoods and their gradient. If `with_huge`, only the gradient has meaning."""
    positions = lax.broadcasted_iota(lengths.dtype, may_skip.shape, 1)

    @recomputed
    def advance(states: tuple[_Log, _Log], frame: tuple[Array, Array]) -> tuple[Any, None]:
        (in_blank, in_class), (logs, is_valid) = map(_carried, states), frame
        if with_huge:  # A huge term that the whole frame shares could make the sum overflow.
            peak = stop_gradient_max(logs, 1)
            logs = subtract_max(logs, jnp.where(abs(peak) < 2**24, 0, peak))
        to_blank = _added(in_blank, in_class)
        to_class = _added(in_class, _shifted(_where(may_skip, to_blank, in_blank)))
        after = _times(to_blank, logs[:, :1]), _times(to_class, logs)
        return _where(is_valid, after, states), None

    def log_likelihoods(logs: Array) -> Array:
        zeros = jnp.zeros(may_skip.shape, logs.dtype)
        huge = zeros if with_huge else None
        start = (
            _Log(jnp.where(positions == 0, zeros, -jnp.inf), zeros, huge),
            _Log(zeros - jnp.inf, zeros, huge),
        )
        sequence = logs, is_within(frames, logs.shape[0])[..., None]
        end = _added(*map(_carried, lax.scan(advance, vary_like(start, logs), sequence)[0]))
        return jnp.where(positions == lengths[:, None], end.whole + end.rest, 0).sum(1)

    found, pull_back = jax.vjp(log_likelihoods, logs)
    return found, pull_back((found != -jnp.inf).astype(logs.dtype))[0]


def _in_xla(logs: Array, logits: Array, *labelling: Array) -> tuple[Array, Array]:
    found, shares = _sum_alignments(logs, *labelling, with_huge=False)
    is_inexact = ((logs < _LOWEST_ACCURATE) & (shares > jnp.finfo(logs.dtype).eps)).any((0, 2))

    is_inexact = is_inexact[None, :, None]
    # One array for both kinds of sequence saves memory.
    mixed = jnp.where(is_inexact, logits, shares)

    def from_logits() -> Array:
        # Each alignment takes one class in each frame, so the softmax's divisors cancel.
        return jnp.where(is_inexact, _sum_alignments(mixed, *labelling, with_huge=True)[1], mixed)

    shares = lazy_cond(all_in_batch(~is_inexact), lambda: mixed, from_logits)
    return jnp.where(found >= 0, 0, -found), shares


def _batch(step: Step, size: Size, mapped: Any, *arrays: Array) -> tuple[Array, Array]:
    pairs = zip(arrays, mapped, (1, 1, 0, 0, 0), strict=True)
    losses, shares = step(*(fold_batch(x, is_mapped, size, axis) for x, is_mapped, axis in pairs))
    return unfold_batch(losses, size, 0), unfold_batch(shares, size, 1)


@step([Implementation("plain", _in_xla)], backward=None, batch=_batch, should_merge=is_unsharded)
def ctc_alignments(
    logs: Array, logits: Array, may_skip: Array, frames: Array, lengths: Array
) -> Any:
    """Each sequence's loss, and the share of its probability that passes through each of `logs`.

    The shares are 0 for padding, and for a sequence that has no alignment.

    Args:
        logs: Log probabilities of shape (time, batch, 1 + longest): the blank's, and then those of
            the label's classes.
        logits: The logits of the same classes.
        may_skip: A mask of shape (batch, 1 + longest), of the classes that differ from the next.
        frames: Each sequence's number of frames.
        lengths: Each label's length.
    """
    shapes = logs.shape[1:2], logs.shape
    return tuple(jax.ShapeDtypeStruct(shape, logs.dtype) for shape in shapes)


@jax.custom_jvp
def alignment_losses(
    logs: Array, logits: Array, may_skip: Array, frames: Array, lengths: Array
) -> Array:
    """The losses of `ctc_alignments`, differentiated by its shares."""
    return ctc_alignments(logs, logits, may_skip, frames, lengths)[0]


@alignment_losses.defjvp
def _losses_jvp(arrays: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    losses, shares = ctc_alignments(*arrays)
    return losses, -total(shares * tangents[0], (0, 2))
