"""Kernels as implementations of steps."""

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
    """Whether the kernels compute in it."""
    return dtype in (np.float32, np.float64)


def native(run: Callable[..., Any], can_run: Callable[..., bool], **rest: Any) -> Implementation:
    """An implementation that calls kernels, and so needs the library."""

    def is_able(*args: Any, **options: Any) -> bool:
        return library.instruction_set is not None and can_run(*args, **options)

    return Implementation(NATIVE, run, ("cpu",), is_able, **rest)


def call(
    kernel: str, results: Any, *arrays: Array | None, in_place: bool = False, **options: Any
) -> Any:
    """Run a kernel that `src/` defines with `JAXOPS_KERNEL`.

    Args:
        kernel: Its name.
        results: A `ShapeDtypeStruct`, or a list of them.
        *arrays: Its inputs. None is left out.
        in_place: Whether XLA may give the first input's memory to the first result.
        **options: Each a bool, an int, a float or a str. The kernel must ask for that type.
    """
    # Under vmap the kernel itself goes through the items, and copies no shared operand.
    function = jax.ffi.ffi_call(
        f"jaxops_{kernel}",
        results,
        vmap_method="expand_dims",
        input_output_aliases={0: 0} if in_place else None,
    )
    options |= {"kernel": kernel, "rank": jax.tree.leaves(results)[0].ndim}
    found = function(*jax.tree.leaves(arrays), **options)
    return vary_like(found, arrays)
