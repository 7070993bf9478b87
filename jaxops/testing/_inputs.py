"""Checks that vary the input's dtype and make its axes empty."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext

import jax.numpy as jnp
import numpy as np

from jaxops._core.dtypes import is_complex, is_inexact
from jaxops.testing._derivatives import require_finite
from jaxops.testing._findings import AuditFailure, NotApplicable, summary
from jaxops.testing._probe import (
    Arrays,
    Probe,
    all_finite,
    double_precision,
    inexact,
    require_close,
    tolerance,
)

# Pairs of an array's position among the arguments and one of its axes.
_AxisGroup = frozenset[tuple[int, int]]


def scope_for(name: str) -> AbstractContextManager[object]:
    """A scope in which arrays of the named dtype keep their width."""
    return double_precision() if name == "float64" else nullcontext()


def _require_matching(gradients: Arrays, arrays: Arrays) -> None:
    for gradient, x in zip(gradients, inexact(arrays), strict=True):
        if (gradient.shape, gradient.dtype) != (x.shape, x.dtype):
            raise AuditFailure(
                f"the backward pass gives {gradient.dtype}{list(gradient.shape)} for an input "
                f"of {x.dtype}{list(x.shape)}"
            )


def check_backward_in(probe: Probe, arrays: Arrays) -> tuple[Arrays, Arrays] | None:
    """If `arrays` work forward they work backward. Gives results and gradients, if they do."""
    try:
        results, gradients = probe.gradients(arrays)
    except Exception as failure:
        try:
            probe.eager(arrays)
        except Exception:
            return None
        raise AuditFailure(f"works forward, but the backward pass {summary(failure)}") from failure
    _require_matching(gradients, arrays)
    return results, gradients


def check_dtype(probe: Probe, name: str) -> None:
    """A float dtype that works forward has a backward pass of that dtype, finite if it can be."""
    probe.needs_float_argument()
    dtype = jnp.dtype(name)
    with np.errstate(over="ignore"):
        arrays = [
            x.astype(dtype) if is_inexact(x.dtype) and not is_complex(x.dtype) else x
            for x in probe.arrays
        ]
    with scope_for(name):
        outcome = check_backward_in(probe, arrays)
    if outcome is None:
        raise NotApplicable("the function refuses this dtype")
    results, gradients = outcome
    is_suspect = all_finite(results) and not all_finite(gradients)
    limit = float(jnp.finfo(dtype).max) / 2
    if is_suspect and all_finite(probe.gradients(probe.arrays)[1], limit):
        require_finite(gradients, "the backward pass")


def _axis_groups(arrays: Arrays) -> Iterator[_AxisGroup]:
    """Each axis alone, and together with the axes that may have to match it."""
    axes = [(i, axis) for i, x in enumerate(arrays) for axis in range(x.ndim) if x.shape[axis]]
    for i, axis in axes:
        alike = [(j, k) for j, k in axes if arrays[j].shape[k] == arrays[i].shape[axis]]
        yield frozenset([(i, axis)])
        yield frozenset((j, k) for j, k in alike if k == axis)
        yield frozenset(alike)


def _resized(arrays: Arrays, group: _AxisGroup, grow: bool) -> Arrays:
    resized = list(arrays)
    for i, axis in group:
        size = arrays[i].shape[axis]
        resized[i] = np.take(resized[i], np.arange(size + 2 if grow else 0) % size, axis)
    return resized


def _is_fair_refusal(probe: Probe, group: _AxisGroup, failure: Exception) -> bool:
    if isinstance(failure, ValueError):
        return True
    remaining = _resized(probe.arrays, group, grow=False)
    if isinstance(failure, IndexError) and any(x.dtype.kind in "iu" and x.size for x in remaining):
        return True  # No index is valid in an empty axis.
    try:
        probe.compiled.eval_shape(_resized(probe.arrays, group, grow=True))
    except Exception:
        return True  # Any other size fails too, so emptiness is not the cause.
    return False


def _check_emptied(probe: Probe, group: _AxisGroup, backward: bool) -> None:
    arrays = _resized(probe.arrays, group, grow=False)
    try:
        want = probe.eager(arrays)
    except Exception as failure:
        if _is_fair_refusal(probe, group, failure):
            return
        raise
    if backward:
        results, gradients = probe.gradients(arrays)
        require_close(results, want, tolerance(want), "compiled against eager")
        _require_matching(gradients, arrays)
        if all_finite(want):
            require_finite(gradients, "the backward pass")


def check_empty(probe: Probe) -> None:
    """With any axis empty the function works, forward and backward, or raises ValueError."""
    groups = dict.fromkeys(_axis_groups(probe.arrays))
    if not groups:
        raise NotApplicable("no argument has an axis")
    try:
        probe.gradients(probe.arrays)
        backward = True
    except Exception:
        backward = False  # Other checks report that.
    problems = []
    for group in groups:
        try:
            _check_emptied(probe, group, backward)
        except Exception as failure:
            shapes = ", ".join(str(x.shape) for x in _resized(probe.arrays, group, grow=False))
            problems.append(f"with shapes {shapes}: {summary(failure)}")
    if problems:
        raise AuditFailure("; ".join(problems))
