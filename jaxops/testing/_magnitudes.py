"""Checks of float32 against float64, at extreme magnitudes and at a large size."""

import itertools

import jax
import numpy as np

from jaxops._core.dtypes import is_complex
from jaxops.testing._derivatives import check_finite_differences
from jaxops.testing._findings import NotApplicable
from jaxops.testing._probe import (
    Arrays,
    Probe,
    all_finite,
    double_precision,
    exact,
    in_double,
    inexact,
    require_close,
    variant_of,
    with_inexact,
)

_LIMITS = np.finfo(np.float32)
# How many elements to give the largest argument. The smaller size is for functions like `cdist`,
# whose memory grows with the square.
_LARGE_SIZES = (2**19, 2**11)
_MAX_BYTES = 2**28


def check_range(probe: Probe, top: float = 3e38) -> None:
    """No overflow or underflow on the way loses a result or a gradient that fits float32."""
    probe.needs_float_argument()
    floats = [exact(x) for x in inexact(probe.arrays)]
    largest = max((np.abs(x).max(initial=0) for x in floats), default=0)
    if not 0 < largest < np.inf:
        raise NotApplicable("the sample is all zeros, or is not finite")
    cases = {f"times {scale:g}": [x * (scale / largest) for x in floats] for scale in (1e-25, 1e19)}
    # Like-signed, since a plain sum may overflow on its way to a total that fits.
    cases["near the largest float"] = [np.abs(x).astype(x.dtype) * (top / largest) for x in floats]
    compared = [
        _compare_with_double(
            probe, with_inexact(probe.arrays, values), 1e-3, f"with operands {what}"
        )
        for what, values in cases.items()
    ]
    if not any(compared):
        raise NotApplicable("at no extreme magnitude does the result fit float32")


def check_large(probe: Probe) -> None:
    """With the first axis repeated, long sums are accurate and the gradient is right."""
    arrays = _enlarged(probe)
    # Like-signed, repeating terms are the worst case of a sum.
    positive = with_inexact(arrays, [np.abs(x).astype(x.dtype) for x in inexact(arrays)])
    is_compared = check_at_size(probe, positive)
    varied = with_inexact(arrays, [variant_of(x) for x in inexact(arrays)])
    if all_finite(probe.gradients(varied)[0]):  # A long product has no derivative to measure.
        check_finite_differences(probe.at(varied))
    elif not is_compared:
        raise NotApplicable("at a large size the result does not fit float32")


def check_at_size(probe: Probe, arrays: Arrays) -> bool:
    """At other arrays, results and gradients are those of float64. False if they do not fit."""
    shapes = ", ".join(str(x.shape) for x in arrays)
    return _compare_with_double(probe, arrays, 1e-4, f"with shapes {shapes}")


def _enlarged(probe: Probe) -> Arrays:
    """The sample, repeated along each first axis that is as long as the longest."""
    length = max((len(x) for x in probe.arrays if x.ndim), default=0)
    grown = [x.ndim > 0 and len(x) == length for x in probe.arrays]
    widest = max((x.size for x in itertools.compress(probe.arrays, grown)), default=0)
    if not widest:
        raise NotApplicable("no argument has an axis")
    for size in _LARGE_SIZES:
        copies = max(size // widest, 1)
        pairs = zip(probe.arrays, grown, strict=True)
        arrays = [np.concatenate([x] * copies) if grows else x for x, grows in pairs]
        try:
            results = probe.compiled.eval_shape(arrays)
        except Exception:
            raise NotApplicable("the sample's longest first axis cannot grow") from None
        weights = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in inexact(results)]
        if sum(x.size for x in results) < _MAX_BYTES // 64:
            memory = probe.compiled_vjp.lower(arrays, weights).compile().memory_analysis()
            if memory is not None and memory.temp_size_in_bytes < _MAX_BYTES:
                return arrays
    raise NotApplicable(f"a large sample needs more than {_MAX_BYTES >> 20} MiB")


def _compare_with_double(probe: Probe, arrays: Arrays, rtol: float, what: str) -> bool:
    """Require float32 to agree with float64. False if no result fits float32, to be compared."""
    is_compared = False
    single = with_inexact(
        arrays,
        [x.astype("complex64" if is_complex(x.dtype) else "float32") for x in inexact(arrays)],
    )
    weights = [np.abs(w).astype(w.dtype) for w in probe.cotangents(single)]
    got = probe.gradients(single, weights)
    with double_precision():
        double = in_double(single)
        types = inexact(probe.compiled.eval_shape(double))
        wide = [w.astype(t.dtype) for w, t in zip(weights, types, strict=True)]
        want = probe.gradients(double, wide)
        scaled = probe.gradients(double, [np.asarray(1.1 * w) for w in wide])[1]
    # Where terms cancel, even float64 gives only rounding error, which does not scale with the
    # cotangents. Such a gradient is no reference.
    with np.errstate(all="ignore"):
        is_noise = [
            np.abs(b / 1.1 - a).max(initial=0) > rtol * np.abs(a).max(initial=0)
            for a, b in zip(want[1], scaled, strict=True)
        ]
    for part, found, expected in zip(("results", "gradients"), got, want, strict=True):
        sizes = [np.abs(exact(x)).max(initial=0) for x in expected]
        if not all(
            size < _LIMITS.max / 2 or (part == "results" and size < _LIMITS.max) for size in sizes
        ):
            break  # What does not fit has no right answer, and no gradient.
        fitting = [size == 0 or size > _LIMITS.tiny / rtol for size in sizes]
        if part == "gradients":
            fitting = [fits and not noise for fits, noise in zip(fitting, is_noise, strict=True)]
        found, expected = (list(itertools.compress(x, fitting)) for x in (found, expected))
        require_close(
            found,
            expected,
            rtol,
            f"{what}, {part} against float64",
            dtypes=False,
            atol=float(_LIMITS.tiny),
        )
        is_compared |= any(fitting)
        if not all(fitting):
            break
    return is_compared
