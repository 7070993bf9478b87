"""Defining primitives, and what a lowering rule can tell of where its program will run."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jaxops._core.internals.avals import is_zero, zeros_of

# The platforms that are told apart. Any other is lowered under the name None.
PLATFORMS = ("cpu", "cuda", "tpu")


class Target(NamedTuple):
    """Where a program will run, as far as its lowering can tell."""

    platform: str | None
    is_exported: bool = False
    # Whether the compiler spreads it over devices. It gathers the operands of a custom call.
    is_partitioned: bool = False


def _site(context: mlir.LoweringRuleContext, platform: str | None) -> Target:
    module = context.module_context
    axes = module.axis_context
    if isinstance(axes, mlir.ShardingContext):
        devices = axes.num_devices
    else:  # Inside shard_map.
        devices = math.prod(
            n for axis, n in axes.mesh.shape.items() if axis not in axes.manual_axes
        )
    return Target(platform, module.lowering_parameters.for_export, devices > 1)


def _no_derivative(*_: Any, **__: Any) -> Any:
    raise NotImplementedError("This primitive has no derivative; put it under a gradient rule.")


def define_primitive(
    name: str,
    *,
    result_types: Callable[..., Sequence[Any]],
    compute: Callable[..., Sequence[Array]],
    batch: Callable[..., Sequence[Array]],
    jvp: Callable[..., Any] = _no_derivative,
    transpose: Callable[..., Sequence[Array | None]] = _no_derivative,
    by_platform: bool = False,
) -> Callable[..., list[Array]]:
    """A new primitive, as a function from arrays and hashable parameters to a list of arrays.

    Each rule also gets the parameters, by keyword.

    Args:
        name: What jaxprs show.
        result_types: `(*types)`.
        compute: `(*arrays)`, traced at lowering. With `by_platform` it is `(target, *arrays)`.
        jvp: `(arrays, tangents)`, where a tangent may be `is_zero`.
        transpose: `(cotangents, arrays, is_linear)`. Zeros stand in for the linear arrays, and None
            for the cotangent of a result that is not used.
        batch: `(arrays, dims, vmap)`, giving results whose first axis is the mapped one.
        by_platform: Whether `compute` depends on where it runs.
    """
    primitive = Primitive(name)
    primitive.multiple_results = True

    def bind(*arrays: Array, **params: Any) -> list[Array]:
        return primitive.bind(*arrays, x64=jax.enable_x64.value, **params)

    def as_bound(rule: Callable[..., Any]) -> Callable[..., Any]:
        """JAX calls a rule later, when the user's `jax.enable_x64` block may have ended."""

        def call(*args: Any, x64: bool, **params: Any) -> Any:
            with jax.enable_x64(x64):
                return rule(*args, **params)

        return call

    def eagerly(*arrays: Array, **params: Any) -> list[Array]:
        if not by_platform:
            return list(compute(*arrays, **params))
        # Only a lowering knows the target. On finding a NaN, jit would call this function again.
        with jax.disable_jit(False), jax.debug_nans(False), jax.debug_infs(False):
            results = compiled_bind(tuple(params.items()), *arrays)
        for flag, found in ((jax.debug_nans, np.isnan), (jax.debug_infs, np.isinf)):
            if flag.value and any(found(x).any() for x in results):
                raise FloatingPointError(
                    f"invalid value ({found.__name__[2:]}) encountered in {name}"
                )
        return results

    @functools.partial(jax.jit, static_argnums=0)
    def compiled_bind(params: tuple[tuple[str, Any], ...], *arrays: Array) -> list[Array]:
        return bind(*arrays, **dict(params))

    def lower(platform: str | None, context: Any, *values: Any, **params: Any) -> Any:
        target = (_site(context, platform),) if by_platform else ()
        return mlir.lower_fun(functools.partial(compute, *target, **params))(context, *values)

    def transposed(cotangents: Sequence[Any], *args: Any, **params: Any) -> list[Any]:
        is_linear = list(map(ad.is_undefined_primal, args))
        if all(map(is_zero, cotangents)):  # Real zeros would make NaN of an infinite slope.
            return [ad.Zero(x.aval) if ad.is_undefined_primal(x) else None for x in args]
        arrays = [zeros_of(x.aval) if ad.is_undefined_primal(x) else x for x in args]
        given = [None if is_zero(ct) else jnp.asarray(ct) for ct in cotangents]
        pairs = zip(transpose(given, arrays, is_linear, **params), is_linear, strict=True)
        return [gradient if wanted else None for gradient, wanted in pairs]

    def batched(axis: Any, arrays: Sequence[Array], dims: Sequence[Any], **params: Any) -> Any:
        if all(dim is None for dim in dims):
            results = bind(*arrays, **params)
            return results, [None] * len(results)
        vmap = functools.partial(jax.vmap, spmd_axis_name=axis.spmd_name)
        results = list(batch(arrays, dims, vmap, **params))
        return results, [0] * len(results)

    primitive.def_impl(as_bound(eagerly))
    primitive.def_abstract_eval(lambda *types, x64, **params: list(result_types(*types, **params)))
    for platform in (None, *PLATFORMS) if by_platform else (None,):
        mlir.register_lowering(primitive, as_bound(functools.partial(lower, platform)), platform)
    ad.primitive_jvps[primitive] = as_bound(jvp)
    ad.primitive_transposes[primitive] = as_bound(transposed)
    batching.fancy_primitive_batchers[primitive] = as_bound(batched)
    return bind
