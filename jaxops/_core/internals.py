"""All that jaxops uses of JAX beyond its documentation: primitives, types and lowering contexts."""

import functools
import gc
import itertools
import math
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import Literal, Primitive, jaxprs_in_params, take_current_trace
from jax.interpreters import ad, batching, mlir

from jaxops._core.dtypes import is_inexact

# The platforms that are told apart. Any other is lowered under the name None.
PLATFORMS = ("cpu", "cuda", "tpu")


class Site(NamedTuple):
    """Where a program will run, as far as its lowering can tell."""

    platform: str | None
    is_exported: bool = False
    # Whether the compiler spreads it over devices. It gathers the operands of a custom call.
    is_partitioned: bool = False


def _site(context: mlir.LoweringRuleContext, platform: str | None) -> Site:
    module = context.module_context
    axes = module.axis_context
    if isinstance(axes, mlir.ShardingContext):
        devices = axes.num_devices
    else:  # Inside shard_map.
        devices = math.prod(
            n for axis, n in axes.mesh.shape.items() if axis not in axes.manual_axes
        )
    return Site(platform, module.lowering_parameters.for_export, devices > 1)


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
        compute: `(*arrays)`, traced at lowering. With `by_platform` it is `(site, *arrays)`.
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
        # Only a lowering knows the site. On finding a NaN, jit would call this function again.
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
        site = (_site(context, platform),) if by_platform else ()
        return mlir.lower_fun(functools.partial(compute, *site, **params))(context, *values)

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


def is_zero(tangent: Any) -> bool:
    """Whether JAX knows, while tracing, that a tangent is zero."""
    return isinstance(tangent, SymbolicZero | ad.Zero)


def tangent_type(x: Array) -> Any:
    """The type of the tangents of `x`."""
    return jax.typeof(x).to_tangent_aval()


def zero_tangent(x: Array) -> Any:
    """What a primitive's JVP rule gives for a result that does not vary."""
    return ad.Zero(tangent_type(x))


def with_zero_tangents(results: Sequence[Array], tangents: Sequence[Any]) -> Any:
    """The pair that a JVP rule gives, in which integers have symbolic zeros."""
    pairs = zip(results, tangents, strict=True)
    return results, [t if is_inexact(x.dtype) else zero_tangent(x) for x, t in pairs]


def zeros_of(array_type: Any) -> Array:
    """Zeros of a type, with its sharding."""
    return ad.zeros_like_aval(array_type)


def traced_types(function: Callable[..., Any], *args: Any) -> list[Any]:
    """The types of a function's results, with their shardings."""
    return jax.make_jaxpr(function)(*args).out_avals


def type_like(array_type: Any, shape: tuple[Any, ...], dtype: Any) -> Any:
    """A type on the same mesh, and in shard_map over the same axes, with no axis split."""
    sharding = array_type.sharding.update(spec=jax.P(*[None] * len(shape)))
    return array_type.update(shape=shape, dtype=dtype, weak_type=False, sharding=sharding)


def varying_axes(x: Array) -> frozenset[Any]:
    """Inside shard_map, the mesh axes along which `x` differs between devices."""
    return jax.typeof(x).manual_axis_type.varying


def outside_any_trace() -> AbstractContextManager[None]:
    """A scope in which ops on concrete arrays run at once, even while a `jit` is being traced."""
    return jax.core.eval_context()


# By the name of a primitive: `(*operands, **parameters)` gives its result, or None to leave it.
Substitutes = Mapping[str, Callable[..., Array | None]]


def _run(
    equations: Sequence[Any], values: dict[Any, Any], substitutes: Substitutes
) -> Callable[[Any], Any]:
    """Add the equations' results to `values`, and give the function that reads one."""

    def read(atom: Any) -> Any:
        return atom.val if isinstance(atom, Literal) else values[atom]

    for each in equations:
        operands, substitute = list(map(read, each.invars)), substitutes.get(each.primitive.name)
        with each.ctx.manager:
            found = substitute(*operands, **each.params) if substitute else None
            if found is None:
                found = each.primitive.bind(
                    *operands, **each.primitive.get_bind_params(each.params)
                )
        values.update(zip(each.outvars, jax.tree.leaves(found), strict=True))
    return read


def call_with(
    substitutes: Substitutes, function: Callable[..., Any], *arrays: Array
) -> list[Array]:
    """The leaves of `function(*arrays)`, with substitutes for primitives, in inner jits too."""

    def inline(*operands: Array, jaxpr: Any, **_: Any) -> Any:
        whole = jaxpr.jaxpr
        given = zip((*whole.constvars, *whole.invars), (*jaxpr.consts, *operands), strict=True)
        read = _run(whole.eqns, dict(given), {**substitutes, "jit": inline})
        return [jnp.asarray(read(atom)) for atom in whole.outvars]

    return inline(*arrays, jaxpr=jax.make_jaxpr(function)(*arrays))


def _dependence(jaxpr: Any, is_marked: Sequence[bool]) -> Iterator[tuple[Any, bool]]:
    """Each equation, inner ones too, and whether it may depend on the marked arguments."""
    marked = set(itertools.compress(jaxpr.invars, is_marked))
    for each in jaxpr.eqns:
        flags = [not isinstance(atom, Literal) and atom in marked for atom in each.invars]
        marked.update(each.outvars if any(flags) else ())
        yield each, any(flags)
        given = flags[1:] if each.primitive.name == "cond" else flags
        is_loop = each.primitive.name in ("scan", "while")
        for inner in jaxprs_in_params(each.params):
            is_known = not is_loop and len(inner.invars) == len(given)
            yield from _dependence(inner, given if is_known else [any(flags)] * len(inner.invars))


class Traced(NamedTuple):
    """A function that closes over nothing.

    Attributes:
        pure: `(constants, *leaves)` gives the leaves of the result.
        constants: All that the original closed over, integers and keys too.
        result: The result's types, in its structure.
        shapes: Those of the values that `pure` computes from `leaves` on its way.
        shares_random_bits: Whether the original draws some that do not depend on `leaves`.
        leaks: Tells, in tens of milliseconds, whether the original stored a traced value anywhere.
    """

    pure: Callable[..., list[Any]]
    constants: list[Any]
    result: Any
    shapes: list[tuple[Any, ...]]
    shares_random_bits: bool
    leaks: Callable[[], bool]


def without_closure(function: Callable[..., Any], *args: Any) -> Traced:
    """`function` for arguments of these types.

    What it computes from its closure alone is computed here, once. Inside shard_map that includes
    marking those values as varying.
    """
    traces = []

    def watched(*args: Any) -> Any:
        with take_current_trace() as trace:
            traces.append(weakref.ref(trace))
        return function(*args)

    traced, result = jax.make_jaxpr(watched, return_shape=True)(*args)
    whole = traced.jaxpr
    known = dict(zip(whole.constvars, traced.consts, strict=True))

    remaining = []
    for each in whole.eqns:
        operands = [atom for atom in each.invars if not isinstance(atom, Literal)]
        if operands and not each.effects and all(atom in known for atom in operands):
            _run([each], known, {})
        else:
            remaining.append(each)
    atoms = (*(atom for each in remaining for atom in each.invars), *whole.outvars)
    used = list(dict.fromkeys(a for a in atoms if not isinstance(a, Literal) and a in known))

    def pure(constants: Sequence[Any], *leaves: Any) -> list[Any]:
        given = zip((*used, *whole.invars), (*constants, *leaves), strict=True)
        return list(map(_run(remaining, dict(given), {}), whole.outvars))

    found = list(_dependence(whole, [True] * len(whole.invars)))
    shapes = [getattr(x.aval, "shape", ()) for each, flag in found if flag for x in each.outvars]
    shares = any(each.primitive.name == "random_bits" and not flag for each, flag in found)
    constants = [jnp.asarray(known[atom]) for atom in used]
    return Traced(pure, constants, result, shapes, shares, lambda: _has_tracers(traces[0]))


def _has_tracers(trace: weakref.ref[Any]) -> bool:
    """Whether an ended trace has any left. `jax.checking_leaks` would switch off JAX's caches."""

    def finds_one() -> bool:
        holders = () if trace() is None else gc.get_referrers(trace())
        return any(isinstance(x, jax.core.Tracer) for x in holders)

    if not finds_one():
        return False
    gc.collect()  # It may be garbage.
    return finds_one()
