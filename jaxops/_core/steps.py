"""Steps: the coarse JAX primitives from which the tuned ops are built.

A step maps pytrees of arrays, and static options by keyword, to a pytree of arrays. It has several
implementations, such as a C++ kernel and pure XLA code, and `dispatch.choose` picks one at
lowering. It has one backward rule and one batching rule, whichever implementation computes it.

Under `vmap`, a step only records the mapped axis. At lowering it either merges the batch items into
one larger call, by its batching rule, or lets JAX map the implementation.

An array is called live if it is being differentiated. `softmax.py` in `_steps` is a short example.
The functions at the end of this file are batching rules, and parts of them, that many steps share.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.asserts import assert_gives
from jaxops._core.dispatch import Implementation, choose
from jaxops._core.dtypes import is_inexact, widen
from jaxops._core.internals.avals import type_like, with_zero_tangents, zero_tangent, zeros_of
from jaxops._core.internals.cotangents import sum_of_items
from jaxops._core.internals.primitives import PLATFORMS, Target, define_primitive
from jaxops._core.pushforward import (
    is_live,
    over_live_inputs,
    result_tangents,
    transposed,
    with_zeros,
)
from jaxops._core.recomputing import recomputed
from jaxops._core.sharding import vary_like
from jaxops._core.sharing import elements_of, max_chunk_items
from jaxops._core.sizes import Size
from jaxops._core.step_calls import StepCall, Vmap
from jaxops._core.surrogates import show_to_checkify


def is_unsharded(target: Target, *_: Any, **__: Any) -> bool:
    """For `Step.should_merge`: merge only if the batch cannot be sharded over devices."""
    return not target.is_partitioned


def _never(*_: Any, **__: Any) -> bool:
    return False


def _always(*_: Any, **__: Any) -> bool:
    return True


STEPS: list["Step"] = []


@dataclasses.dataclass(eq=False)
class Step:
    """A primitive with several implementations. Declare one with `step`.

    Attributes:
        results: Takes the step's arguments, and returns a `ShapeDtypeStruct` for each result.
        implementations: In order of preference. The last must support every call on any platform.
        batch: The batching rule, `batch(step, size, mapped, *args, **options)`. It computes the
            results under `vmap` in one merged call, and returns them with the mapped axis first.
            `mapped` has the structure of `args`, and flags the arrays that have the mapped axis,
            which is their first. Without it, JAX maps the implementation.
        backward: The VJP rule, `backward(cotangent, result, *args, live, **options)`. It returns
            gradients or None in the structure of `args`. It need compute only those that `live`, of
            the same structure, flags. As in `gradient_rule`, it must be linear in the cotangent,
            and is used for both modes and every order. Without it or `tangent`, JAX
            differentiates the XLA implementation.
        should_merge: Given `(target, mapped, *args, **options)`, whether to use `batch` at
            lowering. Return False where the merged call would copy or all-gather much data; JAX
            then maps the implementation. By default it is always True.
        is_linear: `is_linear(*live, **options)` says whether the step is affine in the flagged
            arrays. `backward` is then its transpose, and must not read them or the result.
        merge_avoids_copies: Given `(mapped, *types, **options)` for one item, whether the merged
            call avoids copying the large unmapped arrays. If so, their gradients are taken through
            the merged call, rather than once per item.
        tangent: The JVP rule, `tangent(*tangents, args=args, **options)`, in which the tangent of
            an array that is not live is None. Without it, forward mode transposes `backward`.
        shows_nan: Whether checkify sees a NaN in the results.
        skips_unused: Whether `backward` takes None, not zeros, as an unused result's cotangent.
        counts_items: Whether the implementations take the keyword `items`, to size their blocks by.
            It is the number of calls that run at once, where a `vmap` is not merged.
    """

    results: Callable[..., Any]
    implementations: Sequence[Implementation]
    batch: Callable[..., Any] | None = None
    backward: Callable[..., Sequence[Any]] | None = None
    should_merge: Callable[..., bool] = _always
    is_linear: Callable[..., bool] = _never
    merge_avoids_copies: Callable[..., bool] = _never
    tangent: Callable[..., Any] | None = None
    shows_nan: bool = True
    skips_unused: bool = False
    counts_items: bool = False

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
        call = StepCall(structure, tuple(options.items()))
        results = self._bind(*leaves, call=call)
        if self.shows_nan:
            show_to_checkify(results)
        return self._nested(results, leaves, call)

    def _nested(self, flat: Sequence[Any], leaves: Sequence[Any], call: StepCall) -> Any:
        """Unflatten one value per result into the pytree structure of the results."""
        return jax.tree.unflatten(jax.tree.structure(self._shapes(leaves, call)), flat)

    def _shapes(self, leaves: Sequence[Any], call: StepCall) -> Any:
        return self.results(*call.arguments(leaves), **dict(call.options))

    def _result_types(self, *types: Any, call: StepCall) -> list[Any]:
        batch = tuple(each.size for each in call.maps)
        shapes = jax.tree.leaves(self._shapes(call.item_types(types), call))
        return [type_like(types[0], (*batch, *item.shape), item.dtype) for item in shapes]

    def _compute(
        self, target: Target, *leaves: Array, call: StepCall, items: int = 1
    ) -> list[Array]:
        if call.has_no_items:
            return list(map(zeros_of, self._result_types(*map(jax.typeof, leaves), call=call)))
        args, options = call.arguments(leaves), dict(call.options)
        if call.maps:
            mapped = call.arguments(call.maps[0].is_mapped)
            can_merge = self.batch is not None and len(call.maps) == 1
            if not (can_merge and self.should_merge(target, mapped, *args, **options)):
                items *= elements_of([(call.maps[0].size,)])
                return call.maps[0].apply(
                    lambda x: self._compute(target, *x, call=call.item, items=items), leaves
                )
            return self._merged(*leaves, call=call)
        chosen = choose(self.implementations, target, args, options)
        if self.counts_items:
            options["items"] = items
        with jax.named_scope(f"jaxops.{self.name}.{chosen.name}"):
            results = jax.tree.leaves(vary_like(chosen.run(*args, **options), leaves))
        for result, declared in zip(
            results, jax.tree.leaves(self._shapes(leaves, call)), strict=True
        ):
            assert_gives(result, declared, f"the implementation {chosen.name} of {self.name}")
        return results

    def _merged(self, *leaves: Array, call: StepCall) -> list[Array]:
        """Evaluate the call, with its innermost vmap replaced by the batching rule."""
        if len(call.maps) > 1:
            return call.maps[0].apply(lambda x: self._merged(*x, call=call.item), leaves)
        assert self.batch is not None
        size, is_mapped = call.maps[0]
        args = call.arguments(is_mapped), *call.arguments(leaves)
        return jax.tree.leaves(self.batch(self, size, *args, **dict(call.options)))

    def _must_merge(self, leaves: Sequence[Array], live: Sequence[bool], call: StepCall) -> bool:
        """Whether merging avoids a per-item gradient of a large unmapped array."""
        if call.has_no_items:
            return False
        results = self._result_types(*map(jax.typeof, leaves), call=call)
        for size, is_mapped in call.maps:
            triples = list(zip(leaves, live, is_mapped, strict=True))
            shared = elements_of(x.shape for x, is_live, flag in triples if is_live and not flag)
            own = elements_of(x.shape for x in (*itertools.compress(leaves, is_mapped), *results))
            is_large = max_chunk_items(shared, own) < elements_of([(size,)])
            args = call.arguments(is_mapped), *call.arguments(call.item_types(leaves))
            if shared and is_large and self.merge_avoids_copies(*args, **dict(call.options)):
                return True
        return False

    def _in_xla(self, *leaves: Array, call: StepCall) -> list[Array]:
        """The step as ordinary JAX code, which JAX can differentiate."""
        args, options = call.arguments(leaves), dict(call.options)
        # Posing as an export rules out native kernels.
        targets = {p: Target(p, is_exported=True) for p in (None, *PLATFORMS)}
        chosen = {p: choose(self.implementations, targets[p], args, options) for p in targets}
        branches = {
            platform or "default": functools.partial(self._compute, target, call=call)
            for platform, target in targets.items()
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
        call: StepCall,
    ) -> list[Array | None]:
        """A gradient for each live leaf, and None for the others."""
        assert self.backward is not None
        args = call.arguments(leaves)
        if not self.skips_unused:
            types = self._result_types(*map(jax.typeof, leaves), call=call)
            cotangents = with_zeros(cotangents, types)
        nested = (self._nested(flat, leaves, call) for flat in (cotangents, results))
        given = self.backward(*nested, *args, live=call.arguments(live), **dict(call.options))
        gradients: list[Array | None] = []
        for x, wanted, gradient in zip(leaves, live, _per_leaf(tuple(given), args), strict=True):
            if wanted:
                gradient = jnp.zeros_like(x) if gradient is None else gradient
                assert_gives(gradient, x, f"the gradient rule of {self.name}")
            gradients.append(gradient if wanted else None)
        return vary_like(gradients, leaves)

    def _jvp(self, leaves: Sequence[Array], tangents: Sequence[Any], *, call: StepCall) -> Any:
        live = list(map(is_live, leaves, tangents))
        if call.maps and self.tangent is None and self._must_merge(leaves, live, call):
            merged = functools.partial(self._merged, call=call)
            return with_zero_tangents(*jax.jvp(*over_live_inputs(merged, leaves, tangents)))
        if call.maps:
            return self._mapped_jvp(leaves, tangents, call)
        if self.backward is None and self.tangent is None:
            in_xla = recomputed(functools.partial(self._in_xla, call=call))
            return jax.jvp(*over_live_inputs(in_xla, leaves, tangents))
        results = self._bind(*leaves, call=call)
        if self.tangent is not None and any(live):
            varied = [t if flag else None for t, flag in zip(tangents, live, strict=True)]
            found = self.tangent(
                *call.arguments(varied), args=call.arguments(leaves), **dict(call.options)
            )
            return results, jax.tree.leaves(found)
        count = len(results)

        def pullback(saved: Sequence[Array], cotangents: Sequence[Array]) -> list[Array]:
            remaining = iter(cotangents)
            per_result = [next(remaining) if is_inexact(x.dtype) else None for x in saved[:count]]
            return jax.tree.leaves(
                self._pull_back(per_result, saved[:count], saved[count:], live, call)
            )

        given = list(itertools.compress(tangents, live))
        return results, result_tangents(pullback, [*results, *leaves], given, results)

    def _mapped_jvp(self, leaves: Sequence[Array], tangents: Sequence[Any], call: StepCall) -> Any:
        def of_item(leaves: list[Array], tangents: list[Array | None]) -> Any:
            bind = functools.partial(self._bind, call=call.item)
            pairs = zip(leaves, tangents, strict=True)
            given = [zero_tangent(x) if tangent is None else tangent for x, tangent in pairs]
            results, pushed = jax.jvp(*over_live_inputs(bind, leaves, given))
            # Widened, since vmap broadcasts a tangent that all items share, and sums its cotangent.
            return results, [widen(t) if is_inexact(t.dtype) else None for t in pushed]

        live = [t if is_live(x, t) else None for x, t in zip(leaves, tangents, strict=True)]
        results, wide = call.maps[0].apply(of_item, leaves, live)
        pushed = [t if t is None else t.astype(x.dtype) for x, t in zip(results, wide, strict=True)]
        return with_zero_tangents(results, pushed)

    def _transpose(
        self,
        cotangents: Sequence[Array],
        leaves: Sequence[Array],
        live: Sequence[bool],
        *,
        call: StepCall,
    ) -> list[Array | None]:
        if not self.is_linear(*call.arguments(live), **dict(call.options)):
            raise NotImplementedError(
                f"jaxops: cannot transpose the step {self.name}, which is not linear in these "
                "arguments. Use jax.vjp for the transpose of its derivative."
            )
        if not call.maps:
            return self._pull_back(cotangents, [None] * len(cotangents), leaves, live, call)
        if self._must_merge(leaves, live, call):
            return transposed(functools.partial(self._merged, call=call), cotangents, leaves, live)
        flags = call.maps[0].is_mapped
        of_item = functools.partial(self._transpose, live=live, call=call.item)
        gradients = jax.vmap(of_item, (0, [0 if flag else None for flag in flags]))(
            cotangents, list(leaves)
        )
        return [
            g if flag or g is None else sum_of_items(g).astype(g.dtype)
            for g, flag in zip(gradients, flags, strict=True)
        ]

    def _batch(
        self, leaves: Sequence[Array], dims: Sequence[int | None], _: Any, *, call: StepCall
    ) -> list[Array]:
        leaves = [
            x if d is None else jnp.moveaxis(x, d, 0) for x, d in zip(leaves, dims, strict=True)
        ]
        is_mapped = tuple(dim is not None for dim in dims)
        outer = Vmap(leaves[is_mapped.index(True)].shape[0], is_mapped)
        # Even an empty vmap binds the step, or an outer one would take its results for unmapped.
        return self._bind(*leaves, call=call._replace(maps=(outer, *call.maps)))


def _per_leaf(gradients: Any, args: Any) -> list[Array | None]:
    """One gradient for each leaf of `args`.

    In `gradients`, None may stand for a whole subtree, and an array for a subtree with one leaf.
    """
    structure: Any
    parts, structure = jax.tree.flatten(gradients, is_leaf=lambda part: part is None)
    pairs = zip(parts, structure.flatten_up_to(args), strict=True)
    return [part for part, arg in pairs for _ in jax.tree.leaves(arg)]


def step(
    implementations: Sequence[Implementation], **rules: Any
) -> Callable[[Callable[..., Any]], Step]:
    """Declare a step. The decorated function has its signature, and returns its result types.

    `rules` are the other attributes of `Step`.
    """
    return lambda results: Step(results, implementations, **rules)


def merge_batch_axes(
    step: Callable[..., Any], size: Size, mapped: Any, *args: Any, **options: Any
) -> Any:
    """A batching rule that folds the mapped axis into the batch axis that all arrays start with."""

    def merged(x: Array, is_mapped: bool) -> Array:
        x = x if is_mapped else jnp.broadcast_to(x, (size, *x.shape))
        return x.reshape(size * x.shape[1], *x.shape[2:])

    results = step(*jax.tree.map(merged, args, mapped), **options)
    return jax.tree.map(lambda x: x.reshape(size, x.shape[0] // size, *x.shape[1:]), results)


def fold_batch(x: Array, is_mapped: bool, size: Size, axis: int) -> Array:
    """Concatenate the items of a vmap along an item's `axis`. An unmapped `x` is repeated."""
    x = jnp.moveaxis(x if is_mapped else jnp.broadcast_to(x, (size, *x.shape)), 0, axis)
    return lax.collapse(x, axis, axis + 2)


def unfold_batch(x: Array, size: Size, axis: int) -> Array:
    """The inverse of `fold_batch`, with the mapped axis first."""
    shape = (*x.shape[:axis], size, x.shape[axis] // size, *x.shape[axis + 1 :])
    return jnp.moveaxis(x.reshape(shape), axis, 0)


def loop_over_batch(
    step: Step, size: Size, mapped: Any, *args: Any, batch_size: int | None = None, **options: Any
) -> Any:
    """A batching rule that runs the items in turn, or `batch_size` of them at a time.

    It suits steps with data-dependent loop lengths, or with large intermediate arrays.
    """

    def of_item(number: Array) -> Any:
        item = jax.tree.map(lambda x, is_mapped: x[number] if is_mapped else x, args, mapped)
        return step(*item, **options)

    return lax.map(of_item, lax.iota(jnp.int32, size), batch_size=batch_size)
