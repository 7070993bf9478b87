"""The step `recurrence`: one direction of one recurrent layer, over all time steps.

Each pass is one scan, with only the products that depend on the step before. The input's term and
the gradients of the weights are large products outside it.

Arrays are time-major, and of one float dtype of at least 32 bits. `is_valid` is None, or a mask of
shape (time, batch, 1). Where it is false, `x` must be finite, the state stays and the output is 0.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxops._core.dispatch import Implementation
from jaxops._core.internals.primitives import Target
from jaxops._core.sharding import vary_like
from jaxops._core.sizes import Size
from jaxops._core.steps import Step, fold_batch, step, unfold_batch
from jaxops._native.calls import native
from jaxops._numerics.sums import total
from jaxops._ops.recurrent import native as kernels
from jaxops._ops.recurrent import xla
from jaxops._ops.recurrent.cells import CELLS, State
from jaxops._ops.recurrent.products import product_over_time
from jaxops._ops.recurrent.weights import Weights
from jaxops._ops.recurrent.xla import Run


def _scan_by_kernel(
    x: Array, is_valid: Array | None, initial: State, weights: Weights, **options: Any
) -> Run:
    types = recurrence.results(x, is_valid, initial, weights, **options)
    # The kernel adds the second bias to the hidden state's term, so only a GRU needs two.
    first, second = (
        jnp.zeros(len(weights.weight_hh), x.dtype) if b is None else b for b in weights[2:4]
    )
    of_input = product_over_time(x, weights.weight_ih, None)
    if CELLS[options["kind"]].adds_terms:
        second += first
    else:
        of_input += first[None, None]
    return kernels.scan(
        "recurrence", types, weights, is_valid, of_input, second, initial, **options
    )


def _scan_backwards_by_kernel(
    g: Run, run: Run, is_valid: Array | None, weights: Weights, **options: Any
) -> Any:
    types = recurrence_vjp.results(g, run, is_valid, weights, **options)
    d_outputs = jnp.zeros_like(run.before[0]) if g.outputs is None else g.outputs
    arrays = d_outputs, g.final, run.before, run.terms
    return kernels.scan("recurrence_vjp", types, weights, is_valid, *arrays, **options)


def _kernel_can_scan_backwards(g: Run, run: Run, _: Any, weights: Weights, **__: Any) -> bool:
    """Only derivatives of higher order give cotangents to `before` and `terms`."""
    return not jax.tree.leaves((g.before, g.terms)) and kernels.can_scan(run.terms[0], weights)


def _shares_weights(mapped: Any, *_: Any, **__: Any) -> bool:
    return not any(jax.tree.leaves(mapped[3]))


def _should_merge(target: Target, mapped: Any, *_: Any, **__: Any) -> bool:
    return _shares_weights(mapped) and not target.is_partitioned


def _should_merge_backwards(target: Target, mapped: Any, *_: Any, **__: Any) -> bool:
    """Under `jacrev` the items share one `Run`, which merging would copy."""
    return _should_merge(target, mapped) and all(jax.tree.leaves(mapped[1]))


def _batch(step: Step, size: Size, mapped: Any, *args: Any, **options: Any) -> Any:
    """Join the batches of items that share their weights. Each array's batch axis is at -2."""

    def fold(x: Array, is_mapped: bool) -> Array:
        return fold_batch(x, is_mapped, size, x.ndim - is_mapped - 2)

    if not _shares_weights(mapped):  # Only `recurrence` comes here, from one of several vmaps.
        axes = jax.tree.map(lambda is_mapped: 0 if is_mapped else None, mapped)
        return jax.vmap(functools.partial(xla.scan, **options), axes)(*args)
    run = step(*jax.tree.map(fold, args[:3], mapped[:3]), args[3], **options)
    return jax.tree.map(lambda x: unfold_batch(x, size, x.ndim - 2), run)


@step(
    [
        native(
            _scan_backwards_by_kernel,
            _kernel_can_scan_backwards,
            is_faster=lambda g, run, _, weights, **__: kernels.is_faster(run.terms[0], weights),
        ),
        Implementation("plain", xla.scan_backwards),
    ],
    batch=_batch,
    should_merge=_should_merge_backwards,
)
def recurrence_vjp(g: Run, run: Run, is_valid: Array | None, weights: Weights, **_: Any) -> Any:
    """The scan backwards: the cotangents of the terms and of the initial state.

    With a projection it also gives that one's input and cotangent, for each time step.
    """
    projected = None if weights.weight_ho is None else (run.before[-1], run.before[0])
    shaped = run.terms, g.final, projected
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), shaped)


def _backward(
    g: Run,
    run: Run,
    x: Array,
    is_valid: Array | None,
    initial: State,
    weights: Weights,
    *,
    live: Any,
    **options: Any,
) -> tuple[Any, ...]:
    g = g._replace(final=vary_like(xla.plus(jax.tree.map(jnp.zeros_like, initial), g.final), run))
    saved = run._replace(outputs=None, final=None)  # type: ignore[arg-type]
    d_terms, d_initial, projected = recurrence_vjp(g, saved, is_valid, weights, **options)
    d_biases = [total(d, (0, 1)) for d in d_terms]
    d_weights = Weights(
        product_over_time(x, None, d_terms[0]),
        product_over_time(run.before[0], None, d_terms[-1]),
        None if weights.bias_ih is None else d_biases[0],
        None if weights.bias_hh is None else d_biases[-1],
        None if projected is None else product_over_time(projected[1], None, projected[0]),
    )
    dx = product_over_time(None, weights.weight_ih, d_terms[0]) if live[0] else None
    return dx, None, d_initial, d_weights


@step(
    [
        native(
            _scan_by_kernel,
            lambda x, _, __, weights, **___: kernels.can_scan(x, weights),
            is_faster=lambda x, _, __, weights, **___: kernels.is_faster(x, weights),
        ),
        Implementation("plain", xla.scan),
    ],
    backward=_backward,
    skips_unused=True,
    batch=_batch,
    should_merge=_should_merge,
    merge_avoids_copies=_shares_weights,
)
def recurrence(
    x: Array, is_valid: Array | None, initial: State, weights: Weights, *, kind: str, reverse: bool
) -> Any:
    """The `Run` of `CELLS[kind]` over `x`, from the last time step to the first if `reverse`."""

    def rows(width: Size) -> Any:
        return jax.ShapeDtypeStruct((*x.shape[:2], width), x.dtype)

    before = tuple(rows(state.shape[-1]) for state in initial)
    final: Any = tuple(jax.ShapeDtypeStruct(state.shape, x.dtype) for state in initial)
    terms = (rows(weights.weight_hh.shape[-2]),) * (1 if CELLS[kind].adds_terms else 2)
    return Run(before[0], final, before, terms)
