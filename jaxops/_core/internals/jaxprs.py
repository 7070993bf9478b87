"""Reading and interpreting jaxprs, mainly for the message function of `send_recv`."""

import functools
import gc
import itertools
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import Literal, jaxpr_as_fun, jaxprs_in_params, primitives, take_current_trace

# Overrides of primitives, by name. Each takes `(*operands, **parameters)`, and returns the result,
# or None to run the primitive as usual.
Substitutes = Mapping[str, Callable[..., Array | None]]
# The name of the primitive of `jax.checkpoint`.
CHECKPOINT: str = primitives.remat_p.name


def primitive_calls(jaxpr: Any) -> Iterator[tuple[Any, list[Any], dict[str, Any]]]:
    """Yield the primitive, operand types and parameters of each equation, nested ones too."""
    for each in jaxpr.eqns:
        yield each.primitive, [atom.aval for atom in each.invars], each.params
        for inner in jaxprs_in_params(each.params):
            yield from primitive_calls(inner)


def evaluate(closed_jaxpr: Any) -> list[Any]:
    """The results of a traced function that has no arguments."""
    return jaxpr_as_fun(closed_jaxpr)()


def _eval_equations(
    equations: Sequence[Any], values: dict[Any, Any], substitutes: Substitutes
) -> Callable[[Any], Any]:
    """Evaluate equations into the environment `values`. Returns a function that reads an atom."""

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
    """The leaves of `function(*arrays)`, with primitives overridden, inside nested jits too."""

    def inline(*operands: Array, jaxpr: Any, **_: Any) -> Any:
        whole = jaxpr.jaxpr
        given = zip((*whole.constvars, *whole.invars), (*jaxpr.consts, *operands), strict=True)
        read = _eval_equations(whole.eqns, dict(given), {**substitutes, "jit": inline})
        return [jnp.asarray(read(atom)) for atom in whole.outvars]

    return inline(*arrays, jaxpr=jax.make_jaxpr(function)(*arrays))


def inside_control_flow(substitutes: Substitutes) -> Substitutes:
    """The same overrides, applied inside checkpoints, conditionals and scans too.

    They must close over no array.
    """

    def rewritten(value: Any) -> Any:
        if isinstance(value, tuple) and any(hasattr(x, "eqns") for x in value):
            return tuple(map(rewritten, value))
        if not hasattr(value, "eqns"):
            return value
        inner, consts = getattr(value, "jaxpr", value), getattr(value, "consts", ())

        def evaluate(*operands: Array) -> list[Array]:
            given = zip((*inner.constvars, *inner.invars), (*consts, *operands), strict=True)
            return list(map(_eval_equations(inner.eqns, dict(given), nested), inner.outvars))

        traced = jax.make_jaxpr(evaluate)(*(x.aval for x in inner.invars))
        return traced if isinstance(traced, type(value)) else traced.jaxpr

    def rebind(primitive: Any, *operands: Array, **params: Any) -> Any:
        return primitive.bind(*operands, **{key: rewritten(x) for key, x in params.items()})

    holders = (primitives.remat_p, primitives.cond_p, primitives.scan_p, primitives.jit_p)
    nested: dict[str, Any] = {
        **substitutes,
        **{p.name: functools.partial(rebind, p) for p in holders},
    }
    return nested


def _mark_dependent(jaxpr: Any, is_marked: Sequence[bool]) -> Iterator[tuple[Any, bool]]:
    """Yield each equation, nested ones too, and whether it may depend on the marked arguments."""
    marked = set(itertools.compress(jaxpr.invars, is_marked))
    for each in jaxpr.eqns:
        flags = [not isinstance(atom, Literal) and atom in marked for atom in each.invars]
        marked.update(each.outvars if any(flags) else ())
        yield each, any(flags)
        given = flags[1:] if each.primitive.name == "cond" else flags
        is_loop = each.primitive.name in ("scan", "while")
        for inner in jaxprs_in_params(each.params):
            is_known = not is_loop and len(inner.invars) == len(given)
            yield from _mark_dependent(
                inner, given if is_known else [any(flags)] * len(inner.invars)
            )


class Traced(NamedTuple):
    """A traced function, with its closure turned into explicit arguments.

    Attributes:
        pure: `pure(constants, *leaves)` returns the leaves of the result.
        constants: Everything that the original function closed over, including integers and keys.
        result: The pytree of the result's types.
        shapes: The shapes of the intermediates that depend on `leaves`.
        shares_random_bits: Whether the function draws random bits that do not depend on `leaves`.
        leaks: Returns whether the function leaked a tracer. It takes tens of milliseconds.
    """

    pure: Callable[..., list[Any]]
    constants: list[Any]
    result: Any
    shapes: list[tuple[Any, ...]]
    shares_random_bits: bool
    leaks: Callable[[], bool]


def without_closure(function: Callable[..., Any], *args: Any) -> Traced:
    """Trace `function` for arguments of these types, and make its closure explicit.

    Whatever depends on the closure alone is hoisted out and computed here, once. Inside shard_map,
    that includes the casts that mark those values as varying.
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
            _eval_equations([each], known, {})
        else:
            remaining.append(each)
    atoms = (*(atom for each in remaining for atom in each.invars), *whole.outvars)
    used = list(dict.fromkeys(a for a in atoms if not isinstance(a, Literal) and a in known))

    def pure(constants: Sequence[Any], *leaves: Any) -> list[Any]:
        given = zip((*used, *whole.invars), (*constants, *leaves), strict=True)
        return list(map(_eval_equations(remaining, dict(given), {}), whole.outvars))

    found = list(_mark_dependent(whole, [True] * len(whole.invars)))
    shapes = [getattr(x.aval, "shape", ()) for each, flag in found if flag for x in each.outvars]
    shares = any(each.primitive.name == "random_bits" and not flag for each, flag in found)
    constants = [jnp.asarray(known[atom]) for atom in used]
    return Traced(pure, constants, result, shapes, shares, lambda: _has_tracers(traces[0]))


def _has_tracers(trace: weakref.ref[Any]) -> bool:
    """Whether tracers of a finished trace are still alive.

    `jax.checking_leaks` would tell too, but it switches off JAX's caches.
    """

    def any_tracer() -> bool:
        holders = () if trace() is None else gc.get_referrers(trace())
        return any(isinstance(x, jax.core.Tracer) for x in holders)

    if not any_tracer():
        return False
    gc.collect()  # The tracer may be unreachable, but not yet collected.
    return any_tracer()
