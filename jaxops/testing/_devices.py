"""The check that a NaN which only one device holds reaches the result."""

from collections.abc import Iterator

import jax
import numpy as np
from jax.sharding import AxisType, NamedSharding

from jaxops._core.dtypes import is_inexact
from jaxops.testing._probe import Arrays, Probe, host, inexact, require_close, tolerance


def check_devices(probe: Probe) -> None:
    """With an axis split over the devices, NaN appears where it does on one device."""
    count = jax.local_device_count()
    size = max((n for x in probe.arrays for n in x.shape if n and n % count == 0), default=0)
    if count == 1 or not size:
        return
    axes = [x.shape.index(size) if size in x.shape else None for x in probe.arrays]
    for kind in (AxisType.Auto, AxisType.Explicit):
        mesh = jax.make_mesh((count,), ("audit",), (kind,), devices=jax.local_devices())
        shardings = [
            NamedSharding(mesh, jax.P() if axis is None else jax.P(*[None] * axis, "audit"))
            for axis in axes
        ]
        with jax.set_mesh(mesh):
            try:
                probe.compiled.eval_shape(jax.device_put(probe.arrays, shardings))
            except Exception:
                if kind is AxisType.Auto:
                    raise
                continue  # Much sound code is not written for Explicit axes.
        for arrays in with_one_nan(probe.arrays):
            want = probe.gradients(arrays)[0]
            with jax.set_mesh(mesh):
                got = host(probe.compiled(jax.device_put(arrays, shardings)))
            what = f"with a NaN, on an {kind.name} mesh against one device"
            require_close(inexact(got), inexact(want), tolerance([*arrays, *want]), what)


def with_one_nan(arrays: Arrays) -> Iterator[Arrays]:
    """Copies in which one element of one float array is NaN, from the first to the last."""
    for place, x in enumerate(arrays):
        if is_inexact(x.dtype) and x.size:
            for element in np.unique(np.linspace(0, x.size - 1, 6).astype(int)):
                spoilt = x.copy()
                spoilt.flat[element] = np.nan
                yield [*arrays[:place], spoilt, *arrays[place + 1 :]]
