"""Checks of derivatives against finite differences and against each other."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from jaxops.testing._findings import AuditFailure, NotApplicable
from jaxops.testing._probe import (
    Arrays,
    Probe,
    double_precision,
    exact,
    host,
    in_double,
    inexact,
    noise_like,
    require_close,
    tolerance,
    with_inexact,
)


@contextlib.contextmanager
def _most_precise(probe: Probe) -> Iterator[Arrays]:
    """The sample in double precision if the function takes that, else as given."""
    arrays = in_double(probe.arrays)
    with double_precision():
        try:
            probe.compiled.eval_shape(arrays)
        except Exception:
            pass
        else:
            yield arrays
            return
    yield probe.arrays


def _finite_cotangents(probe: Probe, arrays: Arrays) -> Arrays:
    """Weights that leave out the results which are not finite: those have no derivative."""
    weights = probe.cotangents(arrays)
    results = inexact(probe.gradients(arrays, weights)[0])
    return [
        np.where(np.isfinite(exact(r)), w, np.zeros_like(w))
        for r, w in zip(results, weights, strict=True)
    ]


def _terms(weights: Arrays, values: Arrays) -> np.ndarray:
    """The terms of the pairing under which JAX transposes: Re(w v), without conjugation."""
    pairs = ((exact(w), exact(v)) for w, v in zip(weights, values, strict=True))
    terms = [(w * np.where(w == 0, 0, v)).real.ravel() for w, v in pairs]
    return np.concatenate(terms or [np.zeros(0)])


def _require_derivative(terms: np.ndarray, along: Callable[[float], float], what: str) -> None:
    """Compare a claimed derivative, the sum of `terms`, with central differences of `along`."""

    def difference(step: float) -> float:
        return (along(step) - along(-step)) / (2 * step)

    claimed, fine, finer = terms.sum(), difference(1e-5), difference(1e-6)
    scale, floor = max(float(np.linalg.norm(terms)), abs(fine)), 1e-8 * max(abs(along(0)), 1e-3)
    if fine != 0 and abs(fine - finer) <= 1e-6 * scale + floor:
        estimates, allowed = [fine], 1e-4 * scale + floor
    else:  # Rounding inside the function, or a kink nearby: try other steps, less strictly.
        estimates = [difference(step) for step in (1e-2, 2e-3, 1e-8)][: 3 if fine else 2]
        estimates += [fine] if claimed == 0 else []
        allowed = 1e-2 * max(float(np.linalg.norm(terms)), abs(estimates[0])) + floor
    if not any(abs(claimed - estimate) <= allowed for estimate in estimates):
        raise AuditFailure(
            f"{what} is {claimed:.6g}, but finite differences give {estimates[0]:.6g}"
        )


def _directions(arrays: Arrays, seed: int) -> Arrays:
    """Random steps in proportion to each inexact array's values."""
    floats = inexact(arrays)
    sizes = [np.abs(x[np.isfinite(x)]) for x in map(exact, floats)]
    return [
        np.asarray(exact(step) * (np.median(size[size > 0]) if size.any() else 1)).astype(
            step.dtype
        )
        for step, size in zip(noise_like(floats, seed), sizes, strict=True)
    ]


def _moved(arrays: Arrays, directions: Arrays, step: float) -> Arrays:
    pairs = zip(inexact(arrays), directions, strict=True)
    return with_inexact(
        arrays, [np.asarray(exact(x) + step * exact(d)).astype(x.dtype) for x, d in pairs]
    )


def require_finite(gradients: Arrays, what: str) -> None:
    """Refuse NaN and infinity."""
    for position, gradient in enumerate(gradients):
        if not np.isfinite(exact(gradient)).all():
            raise AuditFailure(f"{what} of float argument {position} holds NaN or infinity")


def check_gradient(probe: Probe) -> None:
    """Each argument's gradient is finite, and agrees with finite differences."""
    probe.needs_derivative()
    require_finite(
        probe.gradients(probe.arrays, _finite_cotangents(probe, probe.arrays))[1], "the gradient"
    )
    check_finite_differences(probe)


def check_finite_differences(probe: Probe) -> None:
    """Each argument's gradient agrees with finite differences, in two random directions."""
    with _most_precise(probe) as arrays:
        weights = _finite_cotangents(probe, arrays)
        gradients = probe.gradients(arrays, weights)[1]
        require_finite(gradients, "the gradient")

        directions = [_directions(arrays, seed) for seed in (1, 2)]
        # For a large sample, a second program that leaves out the gradient is worth compiling.
        is_large = sum(x.size for x in arrays) > 10_000

        def check(position: int, direction: Arrays) -> None:
            steps = [d if i == position else np.zeros_like(d) for i, d in enumerate(direction)]

            def loss(step: float) -> float:
                moved = _moved(arrays, steps, step)
                results = (
                    host(probe.compiled(moved)) if is_large else probe.gradients(moved, weights)[0]
                )
                return _terms(weights, inexact(results)).sum()

            _require_derivative(
                _terms(steps, gradients), loss, f"a derivative for float argument {position}"
            )

        for position, direction in itertools.product(range(len(gradients)), directions):
            check(position, direction)


def check_forward(probe: Probe) -> None:
    """Forward mode is the transpose of reverse mode."""
    probe.needs_derivative()
    arrays = probe.arrays
    weights, steps = _finite_cotangents(probe, arrays), _directions(arrays, seed=1)
    backward = _terms(steps, probe.gradients(arrays, weights)[1])
    push = jax.jit(lambda a, t: jax.jvp(probe.differentiable(a), (inexact(a),), (t,))[1])
    forward = _terms(weights, host(push(arrays, steps)))
    scale = max(np.abs(forward).sum(), np.abs(backward).sum())
    allowed = tolerance([*arrays, *weights]) * scale
    if not np.isfinite(backward).all():
        raise NotApplicable("the gradient is not finite")
    if not abs(forward.sum() - backward.sum()) <= allowed:
        raise AuditFailure(
            f"forward mode gives {forward.sum():.6g}, but reverse mode {backward.sum():.6g}"
        )


def check_second_order(probe: Probe) -> None:
    """Hessian-vector products, in every mix of modes, agree with finite differences."""
    probe.needs_derivative()
    with _most_precise(probe) as arrays:
        weights = _finite_cotangents(probe, arrays)
        steps, others = _directions(arrays, seed=1), _directions(arrays, seed=2)

        @jax.jit
        def curvature(
            arrays: list[Any], weights: list[Any], steps: list[Any], others: list[Any]
        ) -> Any:
            def gradient(varied: list[Any]) -> list[Any]:
                return probe.vjp(with_inexact(arrays, varied), weights)[1]

            def tangent(varied: list[Any]) -> list[Any]:
                return jax.jvp(probe.differentiable(arrays), (varied,), (steps,))[1]

            floats = inexact(arrays)
            return (
                jax.jvp(gradient, (floats,), (steps,))[1],
                jax.vjp(gradient, floats)[1](steps)[0],
                jax.vjp(tangent, floats)[1](weights)[0],
                jax.jvp(tangent, (floats,), (others,))[1],
            )

        forward, reverse, mixed, twice = map(host, curvature(arrays, weights, steps, others))
        rtol = 100 * tolerance(arrays)
        require_close(reverse, forward, rtol, "reverse over reverse")
        require_close(mixed, forward, rtol, "reverse over forward")
        terms = _terms(others, forward)
        if not abs(_terms(weights, twice).sum() - terms.sum()) <= rtol * (np.abs(terms).sum() + 1):
            raise AuditFailure("forward over forward differs from forward over reverse")

        def derivative(step: float) -> float:
            return _terms(others, probe.gradients(_moved(arrays, steps, step), weights)[1]).sum()

        _require_derivative(terms, derivative, "a second derivative")
