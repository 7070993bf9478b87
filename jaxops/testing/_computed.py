"""The check that an operand which is computed inside the jit acts as if it were passed in.

XLA computes such an operand anew for each of its readers, and may round it differently each time.
"""

import itertools
from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._core.dtypes import is_complex, is_inexact
from jaxops.testing._findings import AuditFailure, NotApplicable
from jaxops.testing._probe import Arrays, Probe, all_finite, exact, host, tolerance

_SCALE, _BIAS = 1.37, 0.37


class _Producer(NamedTuple):
    """`make(seed(x))` is about `x`, after exactly one rounding."""

    name: str
    seed: Callable[[np.ndarray], np.ndarray]
    make: Callable[[Any], Any]


def _by_matrix(x: Any) -> Any:
    if not x.ndim or x.shape[-1] > 256:
        return x * _SCALE
    return jnp.matmul(x, _SCALE * jnp.eye(x.shape[-1], dtype=x.dtype))


_SCALED = _Producer("scaled", lambda x: x / _SCALE, lambda x: x * _SCALE)
_BIASED = _Producer("biased", lambda x: x - _BIAS, lambda x: x + _BIAS)
_MULTIPLIED = _Producer("multiplied by a matrix", lambda x: x / _SCALE, _by_matrix)
# In float32 a product fuses with the next sum. In a half type any rounding may be skipped.
_CASES = [
    ("float32", _SCALED),
    ("bfloat16", _BIASED),
    ("bfloat16", _MULTIPLIED),
    ("float16", _SCALED),
]


def check_computed(
    probe: Probe,
    corners: Sequence[Arrays] = (),
    dtypes: Container[str] = ("float32", "bfloat16", "float16"),
) -> None:
    """Results and gradients are those for the same operands passed in.

    At the sample they may differ by what a last digit of the operands changes. At `corners`, which
    are other values with ties and zero distances, they may not.
    """
    probe.needs_float_argument()
    if not all_finite(probe.arrays) or not any(map(_is_real_float, probe.arrays)):
        raise NotApplicable("the sample is complex, or is not finite")
    cases = [(name, p) for name, p in _CASES if name in dtypes and _has_gradient(probe, name)]
    if not cases:
        raise NotApplicable("it has no gradient in float32 or a half type")

    def operands(seeds: list[list[Any]]) -> list[list[Any]]:
        pairs = zip(cases, seeds, strict=True)
        return [[p.make(x) if _is_real_float(x) else x for x in arrays] for (_, p), arrays in pairs]

    @jax.jit
    def inside(seeds: list[list[Any]], weights: list[list[Any]]) -> list[Any]:
        return list(map(probe.vjp, operands(seeds), weights))

    outside = jax.jit(operands)
    for sample in (probe.arrays, *corners):
        seeds = [_in(name, sample, producer.seed) for name, producer in cases]
        weights = list(map(probe.cotangents, seeds))
        found = zip(cases, outside(seeds), weights, inside(seeds, weights), strict=True)
        for (name, producer), arrays, cotangents, got in found:
            what = f"with {name} operands {producer.name} in the same jit"
            _compare(
                probe, host(arrays), cotangents, got, what, is_strict=sample is not probe.arrays
            )


def _is_real_float(x: Any) -> bool:
    return is_inexact(x.dtype) and not is_complex(x.dtype)


def _in(name: str, arrays: Arrays, change: Callable[[np.ndarray], np.ndarray]) -> Arrays:
    with np.errstate(over="ignore"):
        return [
            np.asarray(change(exact(x))).astype(jnp.dtype(name)) if _is_real_float(x) else x
            for x in arrays
        ]


def _has_gradient(probe: Probe, name: str) -> bool:
    """Other checks report a dtype that fails."""
    arrays = _in(name, probe.arrays, np.asarray)
    try:
        probe.gradients(arrays)
    except Exception:
        return False
    return all_finite(arrays)


def _nudged(arrays: Arrays, seed: int) -> Arrays:
    """Each float a last digit larger or smaller: all alike for seeds 0 and 1, else at random."""
    rng = np.random.default_rng(seed)

    def nudge(x: np.ndarray) -> np.ndarray:
        signs = rng.choice([-1, 1], x.shape) if seed > 1 else 2 * seed - 1
        return np.asarray(exact(x) * (1 + signs * float(jnp.finfo(x.dtype).eps))).astype(x.dtype)

    return [nudge(x) if _is_real_float(x) else x for x in arrays]


def _compare(
    probe: Probe, arrays: Arrays, weights: Arrays, got: Any, what: str, is_strict: bool
) -> None:
    def passed_in(arrays: Arrays) -> Arrays:
        return [exact(x) for x in itertools.chain(*probe.gradients(arrays, weights))]

    want, labels = passed_in(arrays), ["a result"] * len(got[0]) + ["a gradient"] * len(got[1])
    nearby = [] if is_strict else [passed_in(_nudged(arrays, seed)) for seed in range(6)]
    for position, found in enumerate(map(exact, host([*got[0], *got[1]]))):
        expected = want[position]
        with np.errstate(invalid="ignore"):
            leeway = np.max(
                [np.abs(other[position] - expected) for other in [want, *nearby]], axis=0
            )
            scale = max(np.abs(expected[np.isfinite(expected)]).max(initial=0), float(is_strict))
            allowed = 4 * leeway + tolerance(arrays) * scale + 1e-6
            wrong = np.isfinite(allowed) & ~(np.abs(found - expected) <= allowed)
        if wrong.any():
            raise AuditFailure(
                f"{what}, {labels[position]} holds {found[wrong][0]:.6g}, but "
                f"{expected[wrong][0]:.6g} when they are passed in"
            )
