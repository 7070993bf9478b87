"""Checks that a transformation leaves results as they are."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.experimental import checkify

from jaxops.testing._findings import AuditFailure, NotApplicable
from jaxops.testing._probe import (
    Arrays,
    Probe,
    host,
    inexact,
    require_close,
    tolerance,
    variant_of,
    with_inexact,
)


def check_jit(probe: Probe) -> None:
    """The compiled function gives the eager results."""
    want = probe.eager(probe.arrays)
    got = host(probe.compiled(probe.arrays))
    require_close(got, want, tolerance([*probe.arrays, *want]), "compiled against eager")


def _varying(arrays: Arrays, positions: set[int]) -> Arrays:
    return [variant_of(x) if i in positions else x for i, x in enumerate(arrays)]


def check_vmap(probe: Probe) -> None:
    """Mapping over each array alone, and over all, gives the results of a loop."""
    arrays, count = probe.arrays, len(probe.arrays)
    if not count:
        raise NotApplicable("no argument is an array")
    choices = [{i} for i in range(count)] + ([set(range(count))] if count > 1 else [])

    @jax.jit
    def mapped(single: list[Any], stacked: list[Any]) -> list[Any]:
        return [
            jax.vmap(probe.apply, ([0 if i in positions else None for i in range(count)],))(
                [stacked[i] if i in positions else single[i] for i in range(count)]
            )
            for positions in choices
        ]

    first = probe.eager(arrays)
    results = mapped(arrays, [np.stack([x, variant_of(x)]) for x in arrays])
    for positions, got in zip(choices, results, strict=True):
        second = probe.eager(_varying(arrays, positions))
        want = [np.stack(pair) for pair in zip(first, second, strict=True)]
        what = f"mapped over arrays {sorted(positions)} against a loop"
        require_close(host(got), want, tolerance([*arrays, *want]), what)


def check_nesting(probe: Probe) -> None:
    """Gradients are the same through vmap, inside checkpoint, inside scan."""
    probe.needs_derivative()
    items = [probe.arrays, _varying(probe.arrays, set(range(len(probe.arrays))))]
    weights = probe.cotangents(probe.arrays)

    def twice(values: Any) -> np.ndarray:
        return np.stack([np.stack(values)] * 2)

    @jax.jit
    def gradients(arrays: list[Any], weights: list[Any]) -> list[Any]:
        def nested(varied: list[Any]) -> list[Any]:
            return inexact(
                lax.map(jax.checkpoint(jax.vmap(probe.apply)), with_inexact(arrays, varied))
            )

        return jax.vjp(nested, inexact(arrays))[1](weights)[0]

    got = gradients(
        [twice(pair) for pair in zip(*items, strict=True)], [twice([w, w]) for w in weights]
    )
    each = [probe.gradients(item, weights)[1] for item in items]
    want = [twice(pair) for pair in zip(*each, strict=True)]
    require_close(host(got), want, tolerance(probe.arrays), "nested against plain gradients")


def check_checkify(probes: Sequence[Probe]) -> None:
    """The values and gradients of valid calls set off none of checkify's checks."""

    def run(arrays: list[Any], weights: list[Any]) -> list[Any]:
        return [probe.vjp(*args) for probe, *args in zip(probes, arrays, weights, strict=True)]

    checked = jax.jit(checkify.checkify(run, checkify.all_checks))
    failure, _ = checked([p.arrays for p in probes], [p.cotangents(p.arrays) for p in probes])
    if message := failure.get():
        raise AuditFailure(f"checkify reports: {message}")
