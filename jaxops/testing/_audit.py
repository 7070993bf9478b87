"""check_op: the checks that need nothing but a sample call."""

import functools
import sys
from collections.abc import Callable, Iterable
from typing import Any

from jaxops.testing._computed import check_computed
from jaxops.testing._derivatives import check_forward, check_gradient, check_second_order
from jaxops.testing._devices import check_devices
from jaxops.testing._findings import Findings, run_checks
from jaxops.testing._inputs import check_dtype, check_empty
from jaxops.testing._linearity import check_transpose
from jaxops.testing._magnitudes import check_large, check_range
from jaxops.testing._probe import Probe
from jaxops.testing._sharing import check_sharing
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
# These run once all of those above pass, since they would only repeat such a fault.
FURTHER_CHECKS: dict[str, Callable[[Probe], None]] = {
    "computed": check_computed,
    "transpose": check_transpose,
    "hessian": check_second_order,
    "range": check_range,
    "large": check_large,
    "devices": check_devices,
    "sharing": check_sharing,
}


def check_op(
    fn: Callable[..., Any], *args: Any, skip: str | Iterable[str] = (), thorough: bool = False
) -> None:
    """Audit a JAX function from one sample call.

    It calls `fn` under JAX's transformations and on variations of `args`, and needs no test
    framework. Choose a sample away from discontinuities, where finite differences mean nothing.

    | Check | What must hold |
    |---|---|
    | `jit` | The compiled results equal the eager ones. |
    | `vmap` | Mapping over each array, and over all of them, gives the results of a loop. |
    | `gradient` | It is finite and agrees with finite differences, in float64 if `fn` allows. |
    | `forward` | Forward mode agrees with reverse mode. |
    | `bfloat16`, `float16`, `float32`, `float64` | A dtype that works forward works backward. |
    | `empty` | With any axis empty, `fn` works forward and backward, or raises ValueError. |
    | `computed` | Arguments that are computed in the same `jit` act like ones that are passed in. |

    The next checks ask for more than many correct functions give, so they need `thorough=True`:

    | Check | What must hold |
    |---|---|
    | `transpose` | `jax.linear_transpose` works in every argument that `fn` is linear in. |
    | `hessian` | Second derivatives, in all four mixes of modes, agree with finite differences. |
    | `range` | For inputs from 1e-25 to 3e38, results and gradients that fit float32 are right. |
    | `large` | With the sample tiled to a large size, results and gradients are within 1e-4. |
    | `devices` | A NaN has the same effect on a sharded array as on one device. |
    | `sharing` | `vmap` and its gradient do not copy a large unmapped argument for each item. |

    `computed` and the thorough checks run only once the others pass.

    `computed` exists because XLA may compute a value twice and round it differently, which breaks
    gradient rules that compare values. It makes the arguments by a scale, a bias and a matrix
    product, in float32 and the half types. A sample with many rows finds the most.

    `empty` empties each axis alone, and together with the axes of equal size. It accepts an error
    other than ValueError only if a longer axis fails too, or if it is an IndexError for indices
    into the empty axis.

    `large` tiles the longest first axis, and `devices` shards an axis whose size is a multiple of
    the number of devices. A check that cannot apply, such as `devices` on one device, is named on
    standard error with the reason. Put it in `skip` to silence that.

    Args:
        fn: A pure function that returns an array or a pytree of arrays.
        *args: Its arguments. JAX and NumPy arrays in them, at any depth, are traced and varied.
            Everything else, Python numbers and a `Graph` included, stays static.
        skip: Names of checks to leave out; "dtypes" stands for all four dtypes.
        thorough: Whether to run the second table too.

    Raises:
        AssertionError: If a check fails. The message has a line for each failed check.
        ValueError: If `skip` has an unknown name, or `args` or the result holds no array.

    Examples:
        >>> from jaxops.testing import check_op
        >>> check_op(jaxops.linalg.vector_norm, jnp.zeros(3))
        >>> check_op(jnp.linalg.norm, jnp.zeros(3))
        Traceback (most recent call last):
        AssertionError: check_op: norm failed 1 of 8 checks
          gradient: the gradient of float argument 0 holds NaN or infinity
        >>> check_op(jnp.linalg.norm, jnp.ones(3), thorough=True)  # doctest: +ELLIPSIS
        Traceback (most recent call last):
        AssertionError: check_op: norm failed 1 of 13 checks
          range: with operands times 1e-25, results against float64: got 0 instead of 1.73...e-25
    """
    skipped = {skip} if isinstance(skip, str) else set(skip)
    known = [*CHECKS, *FURTHER_CHECKS, "dtypes"]
    if unknown := skipped.difference(known):
        raise ValueError(f"check_op: skip names {sorted(unknown)}; expected any of {known}.")
    if "dtypes" in skipped:
        skipped.update(FLOAT_DTYPES)
    probe = Probe(fn, args)
    if not probe.arrays:
        raise ValueError("check_op: args must hold at least one JAX or NumPy array, got none.")
    title = f"check_op: {getattr(fn, '__name__', type(fn).__name__)}"
    if fault := run_checks({"sample": lambda: probe.eager(probe.arrays)}).ran["sample"]:
        raise AssertionError(f"{title} failed on the sample itself: it {fault}")
    if not probe.eager(probe.arrays):
        raise ValueError("check_op: fn must return at least one array, got none.")
    further = dict(FURTHER_CHECKS) if thorough else {}
    further["computed"] = functools.partial(check_computed, dtypes=set(FLOAT_DTYPES) - skipped)
    found = Findings()
    for name in sorted(further.keys() - skipped):
        needs = {"jit", "gradient", "forward"} if name == "hessian" else {"jit", "gradient"}
        if missing := needs & skipped:
            found.not_run[name] = f"it rests on {min(missing)}, which is skipped"
    skipped.update(found.not_run)
    for checks in (CHECKS, further):
        if not found.failures:
            wanted = {name: check for name, check in checks.items() if name not in skipped}
            found |= run_checks({name: functools.partial(c, probe) for name, c in wanted.items()})
    for name, reason in found.not_run.items():
        print(f"{title}: {name} was not run, since {reason}", file=sys.stderr)
    lines = [f"  {name}: {fault}" for name, fault in found.failures.items()]
    if lines:
        raise AssertionError(
            "\n".join([f"{title} failed {len(lines)} of {len(found.ran)} checks", *lines])
        )
