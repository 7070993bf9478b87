"""Defining primitives, and what a lowering rule can tell of where its program will run."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jaxops._core.internals.avals import is_zero, zeros_of

# The platforms that get a lowering of their own. All others share one, with the platform None.
PLATFORMS = ("cpu", "cuda", "tpu")


class Target(NamedTuple):
    """Where a program will run, as far as its lowering can tell."""

    platform: str | None
    is_exported: bool = False
    # Whether XLA partitions it over several devices, and so all-gathers a custom call's operands.
    is_partitioned: bool = False


def _target_of(context: mlir.LoweringRuleContext, platform: str | None) -> Target:
    module = context.module_context
    axes = module.axis_context
    if isinstance(axes, mlir.ShardingContext):
        devices = axes.num_devices
    else:  # Inside shard_map.
        devices = math.prod(
            n for axis, n in axes.mesh.shape.items() if axis not in axes.manual_axes
        )
    return Target(platform, module.lowering_parameters.for_export, devices > 1)


_SETTINGS: list[Any] = [jax.enable_x64]


def define_setting(default: str) -> Any:
    """A value that a `with` block changes. It is part of jit's cache key, and rules see it too."""
    _SETTINGS.append(jax.make_user_context(default))
    return _SETTINGS[-1]


def _current_settings() -> tuple[Any, ...]:
    return tuple(setting.value for setting in _SETTINGS)


@contextlib.contextmanager
def _with_settings(values: tuple[Any, ...]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for setting, value in zip(_SETTINGS, values, strict=False):
            if setting.value != value:
                stack.enter_context(setting(value))
        yield


def keeping_settings(rule: Callable[..., Any]) -> Callable[..., Any]:
    """Bind `rule` to the current settings. JAX may call it after their `with` blocks have ended.

    The rules of `define_primitive` do not need this.
    """
    return _with_settings(_current_settings())(rule)


class Unmapped(list[Array]):
    """Results of a batching rule that are the same for all items, and so have no mapped axis."""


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
    """Define a primitive. Returns a function from arrays and hashable parameters to a list.

    Each rule takes the positional arguments below, and the parameters by keyword. It runs under
    the settings (see `define_setting`) that held when the primitive was called.

    Args:
        name: The name that jaxprs show.
        result_types: Abstract evaluation. Takes `(*types)`.
        compute: The implementation, traced at lowering. Takes `(*arrays)`, or with `by_platform`
            `(target, *arrays)`.
        batch: The batching rule. Takes `(arrays, dims, vmap)`, where `vmap` is `jax.vmap` with the
            caller's `spmd_axis_name`. Its results have the mapped axis first, or are `Unmapped`.
        jvp: The JVP rule. Takes `(arrays, tangents)`, where a tangent may be a symbolic zero.
        transpose: The transpose rule. Takes `(cotangents, arrays, is_linear)`. The linear arrays
            are passed as zeros, and the cotangent of an unused result as None.
        by_platform: Whether `compute` depends on the `Target`.
    """
    primitive = Primitive(name)
    primitive.multiple_results = True

    def bind(*arrays: Array, **params: Any) -> list[Array]:
        return primitive.bind(*arrays, settings=_current_settings(), **params)

    def restoring_settings(rule: Callable[..., Any]) -> Callable[..., Any]:
        """Run a rule with the settings of `bind`, whose `with` blocks may have ended."""

        def call(*args: Any, settings: tuple[Any, ...], **params: Any) -> Any:
            with _with_settings(settings):
                return rule(*args, **params)

        return call

    def eagerly(*arrays: Array, **params: Any) -> list[Array]:
        if not by_platform:
            return list(compute(*arrays, **params))
        # Only a lowering knows the target, so go through jit. The NaN checks are done here, because
        # jit would call this function again on finding a NaN.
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
        target = (_target_of(context, platform),) if by_platform else ()
        return mlir.lower_fun(functools.partial(compute, *target, **params))(context, *values)

    def transposed(cotangents: Sequence[Any], *args: Any, **params: Any) -> list[Any]:
        is_linear = list(map(ad.is_undefined_primal, args))
        # Keep zeros symbolic: an actual 0 times an infinite derivative would be NaN.
        if all(map(is_zero, cotangents)):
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
        found = batch(arrays, dims, vmap, **params)
        return list(found), [None if isinstance(found, Unmapped) else 0] * len(found)

    primitive.def_impl(restoring_settings(eagerly))
    primitive.def_abstract_eval(
        lambda *types, settings, **params: list(result_types(*types, **params))
    )
    for platform in (None, *PLATFORMS) if by_platform else (None,):
        mlir.register_lowering(
            primitive, restoring_settings(functools.partial(lower, platform)), platform
        )
    ad.primitive_jvps[primitive] = restoring_settings(jvp)
    ad.primitive_transposes[primitive] = restoring_settings(transposed)
    batching.fancy_primitive_batchers[primitive] = restoring_settings(batched)
    return bind
