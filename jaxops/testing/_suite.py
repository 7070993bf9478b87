"""The audit of one op of jaxops: check_op's checks, and those that need the op's record."""

import dataclasses
import functools
import importlib.util
import warnings
from collections.abc import Callable, Container
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._core.dtypes import is_complex
from jaxops._core.records import DEFAULT_BATCH, Call, Record
from jaxops.testing._audit import CHECKS, FLOAT_DTYPES
from jaxops.testing._computed import check_computed
from jaxops.testing._derivatives import check_finite_differences, check_second_order, require_finite
from jaxops.testing._devices import check_devices, check_sharding, with_one_nan
from jaxops.testing._findings import AuditFailure, Findings, NotApplicable, run_checks
from jaxops.testing._inputs import check_backward_in, scope_for
from jaxops.testing._linearity import check_transpose
from jaxops.testing._magnitudes import check_at_size, check_large, check_range
from jaxops.testing._probe import (
    Arrays,
    Probe,
    all_finite,
    double_precision,
    exact,
    has_float64,
    host,
    in_double,
    inexact,
    noise_like,
    require_close,
    tolerance,
    with_inexact,
)
from jaxops.testing._records import function_of
from jaxops.testing._sharing import check_sharing
from jaxops.testing._transformations import check_checkify, check_nesting

DTYPES = ("bool", "int32", *FLOAT_DTYPES, "complex64")
EXPORT_PLATFORMS = ("cpu", "cuda", "tpu")
_EXPORT_SIZES = (1, DEFAULT_BATCH, 13)


def probe_of(record: Record, call: Call, **options: Any) -> Probe:
    """A record's op at one of its calls."""
    return Probe(lambda args, kwargs: function_of(record)(*args, **kwargs), call.draw(**options))


def expected(record: Record, probe: Probe, arrays: Arrays) -> Arrays:
    """The reference's results."""
    args, kwargs = probe.arguments(in_double(arrays))
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore", RuntimeWarning)
        return host(jax.tree.leaves(record.reference(*args, **kwargs)))


def require_reference(record: Record, probe: Probe, arrays: Arrays, got: Arrays) -> None:
    """Compare results with the reference's."""
    want = expected(record, probe, arrays)
    require_close(got, want, tolerance([*arrays, *got]), "against NumPy", dtypes=False)


def _check_samples(record: Record, typical: Probe) -> None:
    """Values and gradients of every sample; then the typical call with ties, and with a NaN."""
    for number, call in enumerate(record.samples):
        probe = probe_of(record, call)
        try:
            require_reference(record, probe, probe.arrays, probe.eager(probe.arrays))
            with double_precision():
                arrays = in_double(probe.arrays)
                require_reference(record, probe, arrays, probe.gradients(arrays)[0])
            check_finite_differences(probe)
        except AuditFailure as failure:
            raise AuditFailure(f"sample {number}: {failure}") from None
    tied = probe_of(record, record.typical, tied=True).arrays
    results, gradients = typical.gradients(tied)
    require_reference(record, typical, tied, results)
    require_finite(gradients, "with ties, the gradient")
    for arrays in with_one_nan(typical.arrays):
        got, want = typical.gradients(arrays)[0], expected(record, typical, arrays)
        if inexact(got) and _has_nan(want) != _has_nan(got):
            raise AuditFailure(
                f"with a NaN, NumPy's result has {'one' if _has_nan(want) else 'none'}, unlike ours"
            )


def _has_nan(arrays: Arrays) -> bool:
    return any(np.isnan(exact(x)).any() for x in arrays)


def _check_computed(record: Record, probe: Probe) -> None:
    tied = probe_of(record, record.typical, tied=True).arrays
    check_computed(
        probe, corners=[tied, with_inexact(tied, [np.ones_like(x) for x in inexact(tied)])]
    )


def _check_large(record: Record, probe: Probe) -> None:
    if not record.large:
        check_large(probe)
    for call in record.large:
        large = probe_of(record, call)
        require_reference(record, large, large.arrays, large.gradients(large.arrays)[0])
        check_at_size(large, large.arrays)
        check_finite_differences(large)
        check_computed(large, [probe_of(record, call, tied=True).arrays], dtypes=["float32"])


def _check_checkify(record: Record, typical: Probe) -> None:
    probes = (probe_of(record, call) for call in record.samples)
    finite = [
        p for p in probes if all_finite(p.arrays) and all_finite(expected(record, p, p.arrays))
    ]
    check_checkify([typical, *finite])


def _check_sharing(record: Record, typical: Probe) -> None:
    check_sharing(typical, *(probe_of(record, call) for call in record.samples))


def _check_sharding(record: Record, probe: Probe) -> None:
    check_sharding(probe, record.typical.batch_axes(), expected(record, probe, probe.arrays))


def _check_empty(record: Record, probe: Probe) -> None:
    CHECKS["empty"](probe)
    arrays = probe_of(record, record.typical, batch=0).arrays
    try:
        expected(record, probe, arrays)
    except ValueError:
        _require_refusal(record, lambda: probe.eager(arrays), ValueError, "empty")
    else:
        results, gradients = probe.gradients(arrays)
        require_reference(record, probe, arrays, results)
        require_finite(gradients, "with no items, the gradient")


def _require_refusal(
    record: Record, call: Callable[[], object], kind: type[Exception], words: str
) -> None:
    try:
        call()
    except kind as refusal:
        name, message = record.op.rpartition(".")[2], str(refusal)
        is_named = message.startswith(f"{name}: ") or (
            record.adapter and message.startswith("Graph.")
        )
        if not is_named or words not in message:
            raise AuditFailure(
                f"expected an error from {name} about {words!r}, got {message!r}"
            ) from None
    else:
        raise AuditFailure(f"accepted a call that must raise {kind.__name__} about {words!r}")


def _check_errors(record: Record) -> None:
    if not record.refusals:
        raise NotApplicable("its record lists no bad call")
    for call, kind, words in record.refusals:
        probe = probe_of(record, call)
        _require_refusal(record, functools.partial(probe.eager, probe.arrays), kind, words)
        if kind is not IndexError:
            _require_refusal(record, functools.partial(probe.compiled, probe.arrays), kind, words)


def _converted(x: np.ndarray, name: str) -> np.ndarray:
    """A float sample in the named dtype, with values that still differ from each other."""
    x = x.real
    if name == "bool":
        return np.abs(x) > 1.25
    if name == "int32":
        return np.round(2 * x).astype(np.int32)
    return (x + 0.25j * noise_like([x], seed=3)[0] if name == "complex64" else x).astype(
        jnp.dtype(name)
    )


def _check_dtype(record: Record, probe: Probe, name: str) -> None:
    probe.needs_float_argument()
    if name == "float64" and not has_float64():
        raise NotApplicable("the device has no float64")
    arrays = with_inexact(probe.arrays, [_converted(x, name) for x in inexact(probe.arrays)])
    if name in record.refuses:
        _require_refusal(record, lambda: probe.eager(arrays), TypeError, "")
        return
    with scope_for(name):
        outcome = check_backward_in(probe, arrays)
        results, gradients = outcome or (probe.eager(arrays), [])
        weights = probe.cotangents(arrays)
    require_reference(record, probe, arrays, results)
    if not gradients:
        return
    bits = jnp.finfo(name).bits
    allowed = {bits, max(bits, 32)} if record.widens_half else {bits}
    if any(jnp.finfo(x.dtype).bits not in allowed for x in inexact(results)):
        raise AuditFailure(f"the results have dtypes {[x.dtype.name for x in results]}")
    if is_complex(jnp.dtype(name)):
        check_finite_differences(probe.at(arrays))
        return
    with double_precision():
        want = probe.gradients(in_double(arrays), [exact(w) for w in weights])[1]
    require_close(gradients, want, tolerance(arrays), "gradients against float64", dtypes=False)


def _check_export(record: Record, probe: Probe) -> None:
    if importlib.util.find_spec("flatbuffers") is None:
        raise NotApplicable("serialising needs `pip install flatbuffers`")
    (batch,) = jax.export.symbolic_shape("b")
    specs = [
        jax.ShapeDtypeStruct(
            tuple(batch if i == axis else n for i, n in enumerate(x.shape)), x.dtype
        )
        for x, axis in zip(probe.arrays, record.typical.batch_axes(), strict=True)
    ]
    weights = [
        jax.ShapeDtypeStruct(x.shape, x.dtype) for x in inexact(probe.compiled.eval_shape(specs))
    ]
    exported = jax.export.export(probe.compiled_vjp, platforms=EXPORT_PLATFORMS)(specs, weights)
    restored = jax.jit(jax.export.deserialize(exported.serialize()).call)
    for size in _EXPORT_SIZES:
        arrays = probe_of(record, record.typical, batch=size).arrays
        results, gradients = map(host, restored(arrays, probe.cotangents(arrays)))
        require_reference(record, probe, arrays, results)
        require_finite(gradients, f"at size {size}, the gradient")
        if size == DEFAULT_BATCH:
            want = probe.gradients(arrays)[1]
            require_close(gradients, want, tolerance(arrays), "exported against plain gradients")


CHECK_NAMES = (
    *DTYPES,
    "samples",
    "errors",
    "empty",
    "jit",
    "vmap",
    "gradient",
    "forward",
    "hessian",
    "scan",
    "export",
    "computed",
    "transpose",
    "range",
    "large",
    "devices",
    "sharding",
    "sharing",
    "checkify",
)


def checks_of(record: Record, probe: Probe) -> dict[str, Callable[[], None]]:
    """Every check of one op, by name. They share what `probe`, its typical call, compiles."""
    partial = functools.partial
    return {
        **{name: partial(_check_dtype, record, probe, name) for name in DTYPES},
        "samples": partial(_check_samples, record, probe),
        "errors": partial(_check_errors, record),
        "empty": partial(_check_empty, record, probe),
        **{name: partial(CHECKS[name], probe) for name in ("jit", "vmap", "gradient", "forward")},
        "hessian": partial(check_second_order, probe),
        "scan": partial(check_nesting, probe),
        "export": partial(_check_export, record, probe),
        "computed": partial(_check_computed, record, probe),
        "transpose": partial(check_transpose, probe),
        "range": partial(check_range, probe, record.largest),
        "large": partial(_check_large, record, probe),
        "devices": partial(check_devices, probe),
        "sharding": partial(_check_sharding, record, probe),
        "sharing": partial(_check_sharing, record, probe),
        "checkify": partial(_check_checkify, record, probe),
    }


def _check_alias(record: Record) -> None:
    original = dataclasses.replace(record, op=record.alias_of or record.op)
    for call in (record.typical, *record.samples):
        probes = probe_of(record, call), probe_of(original, call)
        if len({str(jax.make_jaxpr(probe.apply)(probe.arrays)) for probe in probes}) > 1:
            raise AuditFailure(f"is not the same program as {original.op}")


def audit_alias(record: Record) -> Findings:
    """Check only that an alias is the same program as its op, and that errors use its own name."""
    checks = {"samples": _check_alias, "errors": _check_errors}
    return run_checks({name: functools.partial(check, record) for name, check in checks.items()})


def audit(record: Record, only: Container[str] = CHECK_NAMES) -> Findings:
    """Run an op's checks. A documented exception that no longer holds counts as a failure."""
    checks = checks_of(record, probe_of(record, record.typical))
    found = run_checks({name: check for name, check in checks.items() if name in only})
    for name in record.exceptions.keys() & found.ran.keys():
        found.ran[name] = None if found.ran[name] else "passes, but is listed as an exception"
    return found
