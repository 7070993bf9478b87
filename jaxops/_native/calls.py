"""Calling C++ kernels through `jax.ffi`, and wrapping them as implementations of steps."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxops._core.dispatch import NATIVE, Implementation
from jaxops._core.dtypes import DType
from jaxops._core.sharding import vary_like
from jaxops._native import library


def is_native_float(dtype: DType) -> bool:
    """Whether the kernels do arithmetic in this float dtype."""
    return dtype in (np.float32, np.float64)


def native(run: Callable[..., Any], can_run: Callable[..., bool], **rest: Any) -> Implementation:
    """A CPU implementation that calls kernels. It can run only if their library is loaded."""

    def is_available(*args: Any, **options: Any) -> bool:
        return library.instruction_set is not None and can_run(*args, **options)

    return Implementation(NATIVE, run, ("cpu",), is_available, **rest)


def call(
    kernel: str, results: Any, *arrays: Array | None, in_place: bool = False, **options: Any
) -> Any:
    """Run a kernel that `src/` defines with `JAXOPS_KERNEL`.

    Args:
        kernel: The kernel's name.
        results: A `ShapeDtypeStruct`, or a list of them.
        *arrays: The inputs. Any that is None is left out.
        in_place: Whether XLA may reuse the first input's buffer for the first result.
        **options: Each a bool, an int, a float or a str. The kernel must read it as that type.
    """
    # Under vmap the C++ side loops over the batch items, so no unmapped operand is copied.
    function = jax.ffi.ffi_call(
        f"jaxops_{kernel}",
        results,
        vmap_method="expand_dims",
        input_output_aliases={0: 0} if in_place else None,
    )
    options |= {"kernel": kernel, "rank": jax.tree.leaves(results)[0].ndim}
    found = function(*jax.tree.leaves(arrays), **options)
    return vary_like(found, arrays)
