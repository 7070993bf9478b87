"""The best paths through sequences of tags or tokens."""

from typing import Any

import numpy as np
from jax import Array, lax

import jaxops
from jaxops._core.counts import trimmed
from jaxops._core.dtypes import cast, common_float_dtype, widen_to_float
from jaxops._core.staging import compiled
from jaxops._models.detached import Concrete, Detached
from jaxops._models.operands import Tensor
from jaxops._models.registry import translates


@translates("viterbi_decode", results=2)
def viterbi_decode(
    potentials: Detached, transitions: Detached, lengths: Concrete, *, include_bos_eos_tag: bool
) -> Any:
    """The best scores, and their paths. Those are as long as the longest, and padded with 0."""
    shapes = potentials.shape, transitions.shape, lengths.shape
    if potentials.ndim != 3 or shapes[1:] != (shapes[0][2:] * 2, shapes[0][:1]):
        raise ValueError(f"the operands must have shapes (B, T, N), (N, N) and (B,), got {shapes}.")
    known, steps = np.asarray(lengths), potentials.shape[1]
    if (known < 0).any() or (known > steps).any():
        raise ValueError(f"lengths must be from 0 to {steps}, got {known.min()} to {known.max()}.")
    scores, paths = _viterbi(potentials, transitions, lengths, has_ends=include_bos_eos_tag)
    return scores, trimmed(paths, int(known.max(initial=0)), 1)


@compiled
def _viterbi(
    potentials: Array, transitions: Array, lengths: Array, *, has_ends: bool
) -> tuple[Array, Array]:
    """With `has_ends`, the last row of `transitions` starts a path and the one before ends it."""
    dtype = common_float_dtype(potentials, transitions)
    potentials = jaxops.transpose(widen_to_float(potentials, dtype), [1, 0, 2])
    transitions = widen_to_float(transitions, dtype)
    steps, _, tags = potentials.shape
    is_inside = jaxops.less_than(jaxops.arange(steps, dtype=lengths.dtype)[:, None], lengths)
    is_inside = is_inside[..., None]

    def extend(best: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        potential, is_inside = step
        moves = jaxops.add(best[..., None], transitions)
        longer = jaxops.add(jaxops.max(moves, 1), potential)
        previous = jaxops.where(is_inside, jaxops.argmax(moves, 1), jaxops.arange(tags))
        return jaxops.where(is_inside, longer, best), previous

    def retrace(tag: Array, previous: Array) -> tuple[Array, Array]:
        return jaxops.take_along_axis(previous, tag, 1), tag

    best = jaxops.add(potentials[0], transitions[-1]) if has_ends else potentials[0]
    best, history = lax.scan(extend, best, (potentials[1:], is_inside[1:]))
    if has_ends:
        best = jaxops.add(best, jaxops.where(is_inside[0], transitions[-2], 0))
    first, rest = lax.scan(retrace, jaxops.argmax(best, 1, keepdim=True), history, reverse=True)
    paths = jaxops.where(is_inside, jaxops.concat([first[None], rest]), 0)
    return cast(jaxops.max(best, 1), dtype), jaxops.t(paths[..., 0])


@translates("gather_tree")
def gather_tree(ids: Tensor, parents: Tensor) -> Any:
    """The whole sequence of each beam, from its last token back. Both are (time, batch, beams)."""

    def retrace(beams: Array, step: tuple[Array, Array]) -> tuple[Array, ...]:
        return tuple(jaxops.take_along_axis(x, beams, 1) for x in step)

    last = jaxops.expand(jaxops.arange(parents.shape[-1], dtype=parents.dtype), parents.shape[1:])
    return lax.scan(retrace, last, (parents, ids), reverse=True)[1]  # type: ignore[arg-type]
