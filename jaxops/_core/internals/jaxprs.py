"""Reading and interpreting jaxprs, which `send_recv` does with the user's message."""

import gc
import itertools
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import Literal, jaxprs_in_params, take_current_trace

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
