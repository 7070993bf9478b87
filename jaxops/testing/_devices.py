"""Checks on arrays that are split over devices."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding

from jaxops._core.dispatch import NATIVE, current_preference, prefer
from jaxops._core.dtypes import is_inexact
from jaxops._core.sharding import vary_like
from jaxops.testing._findings import NotApplicable
from jaxops.testing._probe import (
    Arrays,
    Probe,
    host,
    inexact,
    require_close,
    tolerance,
    with_inexact,
)

_AXIS = "audit"


def _device_count() -> int:
    if jax.local_device_count() == 1:
        raise NotApplicable("there is only one device")
    return jax.local_device_count()


def _mesh(kind: AxisType, count: int) -> Mesh:
    return jax.make_mesh((count,), (_AXIS,), (kind,), devices=jax.local_devices()[:count])


def _split(arrays: Arrays, axes: Sequence[int | None], mesh: Mesh) -> list[Any]:
    specs = (jax.P() if axis is None else jax.P(*[None] * axis, _AXIS) for axis in axes)
    return jax.device_put(arrays, [NamedSharding(mesh, spec) for spec in specs])


def check_devices(probe: Probe) -> None:
    """With an axis split over the devices, a NaN has the effect that it has on one device."""
    count = _device_count()
    probe.needs_float_argument()
    size = max((n for x in probe.arrays for n in x.shape if n and n % count == 0), default=0)
    if not size:
        raise NotApplicable("the number of devices divides no axis of the sample")
    axes = [x.shape.index(size) if size in x.shape else None for x in probe.arrays]
    for kind in (AxisType.Auto, AxisType.Explicit):
        mesh = _mesh(kind, count)
        with jax.set_mesh(mesh):
            try:
                probe.compiled.eval_shape(_split(probe.arrays, axes, mesh))
            except Exception:
                if kind is AxisType.Auto:
                    raise
                # Much correct code is not written for Explicit axes.
                raise NotApplicable(
                    "it passes on an Auto mesh, but refuses an Explicit one"
                ) from None
        for arrays in with_one_nan(probe.arrays):
            # No kernel runs on a mesh, and one may multiply a NaN by other padding than XLA does.
            with prefer("xla") if current_preference() == NATIVE else contextlib.nullcontext():
                want = probe.gradients(arrays)[0]
            with jax.set_mesh(mesh):
                got = host(probe.compiled(_split(arrays, axes, mesh)))
            what = f"with a NaN, on an {kind.name} mesh against one device"
            require_close(got, want, tolerance([*arrays, *want]), what)


def check_sharding(probe: Probe, axes: Sequence[int | None], want: Arrays) -> None:
    """Results and gradients are right on Auto and Explicit meshes, and inside `shard_map`.

    `axes` has the axis to split for each array, of even length, and `want` the right results.
    """
    count = 4 if _device_count() >= 4 else 2
    if all(axis is None for axis in axes):
        raise NotApplicable("no argument has an axis")
    weights = probe.cotangents(probe.arrays)
    gradients = probe.gradients(probe.arrays, weights)[1]

    def with_gradients(arrays: list[Any], weights: list[Any]) -> tuple[list[Any], list[Any]]:
        def varying(varied: list[Any]) -> tuple[list[Any], list[Any]]:
            results = probe.apply(with_inexact(arrays, varied))
            return vary_like(inexact(results), arrays), results

        floats, vjp, results = jax.vjp(varying, inexact(arrays), has_aux=True)
        # A cotangent must be sharded as its result is.
        cotangents = [jnp.zeros_like(x) + w for x, w in zip(floats, weights, strict=True)]
        return results, vjp(cotangents)[0]

    for kind in (AxisType.Auto, AxisType.Explicit):
        with jax.set_mesh(mesh := _mesh(kind, count)):
            got = jax.jit(with_gradients)(_split(probe.arrays, axes, mesh), weights)
        require_close(host(got[0]), want, 1e-4, f"on an {kind.name} mesh", dtypes=False)
        require_close(host(got[1]), gradients, 1e-4, f"gradients on an {kind.name} mesh")

    # Each device gets its own copy of the arrays that have an axis, and shares the others.
    def on_device(arrays: list[Any], weights: list[Any]) -> Any:
        own = [x if axis is None else x[0] for x, axis in zip(arrays, axes, strict=True)]
        return jax.tree.map(lambda x: x[None], with_gradients(own, weights))

    pairs = list(zip(probe.arrays, axes, strict=True))
    stacked = [x if axis is None else np.stack([x] * count) for x, axis in pairs]
    with jax.set_mesh(mesh):
        placed = _split(stacked, [None if axis is None else 0 for axis in axes], mesh)
        got = jax.jit(jax.shard_map(on_device, out_specs=jax.P(_AXIS)))(placed, weights)
    require_close([x[-1] for x in host(got[0])], want, 1e-4, "inside shard_map", dtypes=False)
    # A shared array's gradient is the sum over the devices.
    shares = [count if axis is None else 1 for x, axis in pairs if is_inexact(x.dtype)]
    each = [g[-1] / share for g, share in zip(host(got[1]), shares, strict=True)]
    require_close(each, gradients, 1e-4, "gradients inside shard_map")


def with_one_nan(arrays: Arrays) -> Iterator[Arrays]:
    """Copies in which one element of one float array is NaN, from the first to the last."""
    for position, x in enumerate(arrays):
        if is_inexact(x.dtype) and x.size:
            for element in np.unique(np.linspace(0, x.size - 1, 6).astype(int)):
                poisoned = x.copy()
                poisoned.flat[element] = np.nan
                yield [*arrays[:position], poisoned, *arrays[position + 1 :]]
