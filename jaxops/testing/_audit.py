"""check_op: the checks that need nothing but a sample call."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

from jaxops.testing._derivatives import check_forward, check_gradient
from jaxops.testing._inputs import check_dtype, check_empty, summary
from jaxops.testing._probe import Probe
from jaxops.testing._transformations import check_jit, check_vmap

FLOAT_DTYPES = ("bfloat16", "float16", "float32", "float64")

CHECKS: dict[str, Callable[[Probe], None]] = {
    "jit": check_jit,
    "vmap": check_vmap,
    "gradient": check_gradient,
    "forward": check_forward,
    **{name: functools.partial(check_dtype, name=name) for name in FLOAT_DTYPES},
    "empty": check_empty,
}


def problem_of(check: Callable[[], object]) -> str | None:
    """What a check finds, a crash included, or None."""
    try:
        check()
    except Exception as failure:
        return summary(failure)
    return None


def check_op(fn: Callable[..., Any], *args: Any, skip: str | Iterable[str] = ()) -> None:
    """Audit a JAX function from one sample call.

    | Check | What must hold |
    |---|---|
    | `jit` | The compiled results are the eager ones. |
    | `vmap` | Mapping over each array, and over all, gives the results of a loop. |
    | `gradient` | It is finite and agrees with finite differences, in float64 if `fn` allows. |
    | `forward` | Forward mode agrees with reverse mode. |
    | `bfloat16`, `float16`, `float32`, `float64` | A backward pass of each that works forward. |
    | `empty` | With any axis empty, `fn` works forward and backward, or raises ValueError. |

    An axis is emptied alone, and together with those of equal size. Another error passes only if
    emptiness cannot be its cause: a longer axis fails too, or an index has nothing to point at.
    Choose a sample away from jumps, where finite differences mean nothing.

    Args:
        fn: A pure function that returns an array or a pytree of arrays.
        *args: Its arguments. JAX and NumPy arrays in them, at any depth, are traced and varied.
            Everything else, Python numbers included, stays static.
        skip: Names of checks to leave out; "dtypes" stands for all four dtypes.

    Raises:
        AssertionError: Lists every check that failed, one a line.

    Examples:
        >>> from jaxops.testing import check_op
        >>> check_op(jaxops.linalg.vector_norm, jnp.zeros(3))
        >>> check_op(jnp.linalg.norm, jnp.zeros(3))
        Traceback (most recent call last):
        AssertionError: check_op: norm failed 1 of 9 checks
          gradient: the gradient of float argument 0 holds NaN or infinity
    """
    skipped = {skip} if isinstance(skip, str) else set(skip)
    if unknown := skipped - {*CHECKS, "dtypes"}:
        raise ValueError(
            f"check_op: skip names {sorted(unknown)}; expected any of {[*CHECKS, 'dtypes']}."
        )
    if "dtypes" in skipped:
        skipped.update(FLOAT_DTYPES)
    probe = Probe(fn, args)
    if not probe.arrays:
        raise ValueError("check_op: args must hold at least one JAX or NumPy array, got none.")
    title = f"check_op: {getattr(fn, '__name__', type(fn).__name__)}"
    if problem := problem_of(lambda: probe.eager(probe.arrays)):
        raise AssertionError(f"{title} failed on the sample itself: it {problem}")
    found = {
        name: problem_of(functools.partial(check, probe))
        for name, check in CHECKS.items()
        if name not in skipped
    }
    lines = [f"  {name}: {problem}" for name, problem in found.items() if problem]
    if lines:
        raise AssertionError(
            "\n".join([f"{title} failed {len(lines)} of {len(found)} checks", *lines])
        )
