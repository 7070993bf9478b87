"""Steps: the coarse primitives from which the tuned ops are built.

A step maps pytrees of arrays, and static options by keyword, to a pytree of arrays. It has one
backward rule and one batching rule, so its implementations need handle neither.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.asserts import assert_gradient_matches
from jaxops._core.dispatch import Implementation, choose, current_preference, prefer
from jaxops._core.dtypes import is_inexact
from jaxops._core.internals import (
    PLATFORMS,
    Site,
    define_primitive,
    tangent_type,
    type_like,
    zero_tangent,
)
from jaxops._core.pushforward import is_live, over_live_inputs, pushforward
from jaxops._core.sharding import vary_like
from jaxops._core.sizes import Size


class _Call(NamedTuple):
    """All of a call but its arrays."""

    structure: Any
    options: tuple[tuple[str, Any], ...]
    preference: str

    def arguments(self, leaves: Sequence[Any]) -> tuple[Any, ...]:
        return jax.tree.unflatten(self.structure, leaves)

    def __repr__(self) -> str:
        return repr(dict(self.options))


def _never(*_: Any, **__: Any) -> bool:
    return False


STEPS: list["Step"] = []


@dataclasses.dataclass(eq=False)
class Step:
    """A primitive with several implementations. Declare one with `step`.

    Attributes:
        results: Takes the step's arguments, and gives a `ShapeDtypeStruct` for each result.
        implementations: In order of preference. The last must serve every call on any platform.
        batch: `batch(step, size, mapped, *args, **options)` gives the results under `vmap`, with
            the mapped axis first. `mapped` mirrors `args`, and flags the arrays that have it first.
        backward: `backward(cotangent, result, *args, live, **options)` mirrors `args` with
            gradients or None, at least for the arrays that `live` flags. As in `gradient_rule`,
            it serves every mode and order. Without one, JAX differentiates the XLA code.
        is_linear: `is_linear(*live, **options)` says whether the step is linear in the flagged
            arrays. `backward` is then its transpose, and must not read them or the result.
    """

    results: Callable[..., Any]
    implementations: Sequence[Implementation]
    batch: Callable[..., Any]
    backward: Callable[..., Sequence[Any]] | None
    is_linear: Callable[..., bool] = _never

    def __post_init__(self) -> None:
        self.name = self.results.__name__
        self._bind = define_primitive(
            f"jaxops_{self.name}",
            result_types=self._result_types,
            compute=self._compute,
            jvp=self._jvp,
            transpose=self._transpose,
            batch=self._batch,
            by_platform=True,
        )
        STEPS.append(self)

    def __call__(self, *args: Any, **options: Any) -> Any:
        leaves, structure = jax.tree.flatten(vary_like(args, args))
        call = _Call(structure, tuple(options.items()), current_preference())
        return self._nested(self._bind(*leaves, call=call), leaves, call)

    def _nested(self, flat: Sequence[Any], leaves: Sequence[Any], call: _Call) -> Any:
        """Values for the results, in the results' structure."""
        return jax.tree.unflatten(jax.tree.structure(self._shapes(leaves, call)), flat)

    def _shapes(self, leaves: Sequence[Any], call: _Call) -> Any:
        return self.results(*call.arguments(leaves), **dict(call.options))

    def _result_types(self, *types: Any, call: _Call) -> list[Any]:
        shapes = jax.tree.leaves(self._shapes(types, call))
        return [type_like(types[0], result.shape, result.dtype) for result in shapes]

    def _compute(self, site: Site, *leaves: Array, call: _Call) -> list[Array]:
        args, options = call.arguments(leaves), dict(call.options)
        with prefer(call.preference):
            chosen = choose(self.implementations, site, args, options)
            with jax.named_scope(f"jaxops.{self.name}.{chosen.name}"):
                return jax.tree.leaves(vary_like(chosen.run(*args, **options), leaves))

    def _in_xla(self, *leaves: Array, call: _Call) -> list[Array]:
        """The step as ordinary JAX code, which JAX can differentiate."""
        args, options = call.arguments(leaves), dict(call.options)
        sites = {p: Site(p, is_exported=True) for p in (None, *PLATFORMS)}
        with prefer(call.preference):
            chosen = {p: choose(self.implementations, sites[p], args, options) for p in sites}
        branches = {
            platform or "default": functools.partial(self._compute, site, call=call)
            for platform, site in sites.items()
            if platform is None or chosen[platform] != chosen[None]
        }
        if len(branches) == 1:
            return branches["default"](*leaves)
        return lax.platform_dependent(*leaves, **branches)

    def _pull_back(
        self,
        cotangents: Sequence[Any],
        results: Sequence[Any],
        leaves: Sequence[Array],
        live: Sequence[bool],
        call: _Call,
    ) -> list[Array | None]:
        """A gradient for each live leaf, and None for the others."""
        assert self.backward is not None
        args = call.arguments(leaves)
        nested = (self._nested(flat, leaves, call) for flat in (cotangents, results))
        with prefer(call.preference):
            given = self.backward(*nested, *args, live=call.arguments(live), **dict(call.options))
        gradients: list[Array | None] = []
        for x, wanted, gradient in zip(leaves, live, _per_leaf(tuple(given), args), strict=True):
            if wanted:
                gradient = jnp.zeros_like(x) if gradient is None else gradient
                assert_gradient_matches(gradient, x, self.name)
            gradients.append(gradient if wanted else None)
        return vary_like(gradients, leaves)

    def _jvp(self, leaves: Sequence[Array], tangents: Sequence[Any], *, call: _Call) -> Any:
        if self.backward is None:
            in_xla = functools.partial(self._in_xla, call=call)
            return jax.jvp(*over_live_inputs(in_xla, leaves, tangents))
        results, live = self._bind(*leaves, call=call), list(map(is_live, leaves, tangents))
        varies, count = [is_inexact(x.dtype) and any(live) for x in results], len(results)

        def pullback(saved: Sequence[Array], cotangents: Sequence[Array]) -> list[Array]:
            supply = iter(cotangents)
            spread = [next(supply) if flag else None for flag in varies]
            return jax.tree.leaves(
                self._pull_back(spread, saved[:count], saved[count:], live, call)
            )

        types = [tangent_type(x) for x in itertools.compress(results, varies)]
        given = list(itertools.compress(tangents, live))
        pushed = iter(pushforward(pullback, [*results, *leaves], given, types) if types else ())
        pairs = zip(results, varies, strict=True)
        return results, [next(pushed) if flag else zero_tangent(x) for x, flag in pairs]

    def _transpose(
        self,
        cotangents: Sequence[Array],
        leaves: Sequence[Array],
        live: Sequence[bool],
        *,
        call: _Call,
    ) -> list[Array | None]:
        if not self.is_linear(*call.arguments(live), **dict(call.options)):
            raise NotImplementedError(
                f"jaxops: cannot transpose the step {self.name}, which is not linear in these "
                "arguments. Use jax.vjp for the transpose of its derivative."
            )
        return self._pull_back(cotangents, [None] * len(cotangents), leaves, live, call)

    def _batch(
        self, leaves: Sequence[Array], dims: Sequence[int | None], _: Any, *, call: _Call
    ) -> list[Array]:
        mapped = [dim is not None for dim in dims]
        leaves = [
            x if d is None else jnp.moveaxis(x, d, 0) for x, d in zip(leaves, dims, strict=True)
        ]
        size = leaves[mapped.index(True)].shape[0]
        if size == 0:
            items = [
                jax.ShapeDtypeStruct(x.shape[m:], x.dtype)
                for x, m in zip(leaves, mapped, strict=True)
            ]
            shapes = jax.tree.leaves(self._shapes(items, call))
            return vary_like([jnp.zeros((0, *item.shape), item.dtype) for item in shapes], leaves)
        with prefer(call.preference):
            args, options = call.arguments(leaves), dict(call.options)
            return jax.tree.leaves(self.batch(self, size, call.arguments(mapped), *args, **options))


def _per_leaf(gradients: Any, args: Any) -> list[Array | None]:
    """Each leaf's gradient, where None may stand for a pytree, and an array for one of one leaf."""
    structure: Any
    parts, structure = jax.tree.flatten(gradients, is_leaf=lambda part: part is None)
    pairs = zip(parts, structure.flatten_up_to(args), strict=True)
    return [part for part, arg in pairs for _ in jax.tree.leaves(arg)]


def step(
    implementations: Sequence[Implementation], **rules: Any
) -> Callable[[Callable[..., Any]], Step]:
    """Declare a step by a function that has its signature, and gives the types of its results."""
    return lambda results: Step(results, implementations, **rules)


def lengthen_batch(step: Step, size: Size, mapped: Any, *args: Any, **options: Any) -> Any:
    """The batching rule of a step whose arrays all start with one batch axis."""

    def merged(x: Array, is_mapped: bool) -> Array:
        x = x if is_mapped else jnp.broadcast_to(x, (size, *x.shape))
        return x.reshape(size * x.shape[1], *x.shape[2:])

    results = step(*jax.tree.map(merged, args, mapped), **options)
    return jax.tree.map(lambda x: x.reshape(size, x.shape[0] // size, *x.shape[1:]), results)
