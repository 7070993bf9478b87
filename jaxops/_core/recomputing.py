"""Recomputing in the backward pass, so that a scan saves no copy of an operand for each step.

A scan saves an operand that its steps share only once, but anything made from it in every step.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.ad_checkpoint import checkpoint_name

from jaxops._core.internals.jaxprs import CHECKPOINT, primitive_calls
from jaxops._core.sharing import elements_of, is_much_larger

# Whether the gradient of a scan computes what its steps share once, before the loop. It does on
# jax 0.10.2, and does not on 0.12.2.
_SCAN_HOISTS_RESIDUALS = jax.__version_info__ < (0, 11)
# A copy of fewer elements may be saved for each step of a scan.
_MIN_REDONE_ELEMENTS = 2**14
# Changes of layout and dtype, and the masking and scaling that go with them.
_CHEAP_PRIMITIVES = frozenset(
    {"reshape", "transpose", "squeeze", "broadcast_in_dim", "rev", "slice", "pad", "concatenate"}
    | {"convert_element_type", "stop_gradient", "copy", "conj", "select_n", "mul", "div"}
)
_RECOMPUTING_PRIMITIVES = frozenset({CHECKPOINT, "jaxops_chunked"})
_REDUCED = "jaxops_reduced"


def recomputed(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """`function`, saving only its arguments for the backward pass, by `jax.checkpoint`.

    A scan then saves an argument that its steps share only once. Outside a loop this costs nothing,
    since XLA may merge the two computations.
    """

    def call(*args: Any) -> Any:
        # JAX's checkify fails on indexing in a checkpoint, unless a jit is in between. An eager
        # call is not being checked, and a new jit would make it compile every time.
        is_staged = isinstance(lax.iota(jnp.int32, 1), jax.core.Tracer)
        body = jax.jit(function) if is_staged else function
        return nested_checkpoint(body, **options)(*args)

    return call


def recomputed_if_uneven(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function(*arrays, **options)`, `recomputed` if one array is much larger than another.

    The steps of a scan may share the large one. What `named_if_reduced` marks is still saved. Use
    it under a jit, for a function without loops.
    """
    policy = jax.checkpoint_policies.save_only_these_names(_REDUCED)

    @functools.wraps(function)
    def call(*arrays: Any, **options: Any) -> Any:
        sizes = [elements_of([x.shape]) for x in jax.tree.leaves(arrays)]
        of_arrays = functools.partial(function, **options)
        is_uneven = _is_worth_redoing(max(sizes), min(sizes))
        return (recomputed(of_arrays, policy=policy) if is_uneven else of_arrays)(*arrays)

    return call


def named_if_reduced(results: Any, operands: Any) -> Any:
    """Mark the results that are much smaller than the operands as worth saving."""
    size = elements_of(x.shape for x in jax.tree.leaves(operands))

    def named(y: Array) -> Array:
        is_reduced = _is_worth_redoing(size, 2 * elements_of([y.shape]))
        return checkpoint_name(y, _REDUCED) if is_reduced else y

    return jax.tree.map(named, results)


def nested_checkpoint(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """A checkpoint that holds for a second derivative too, since the first unwraps only one."""
    checkpoint: Any = functools.partial(jax.checkpoint, prevent_cse=False, **options)
    return checkpoint(checkpoint(function))


def saving_no_copies(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function(*arrays, **options)`, whose backward pass redoes cheap changes of a large operand.

    A scan saves an operand that its steps share only once, but a reshaped or cast copy of it for
    each step, unless JAX hoists that out of the loop. This applies only to an operand that is much
    larger than another and than the results, such as the weights of one recurrent step. Use it
    under a jit; `compiled` includes it.
    """
    return _for_large_operands(function, _redoing_copies)


def saving_only(*step_names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Like `saving_no_copies`, but the backward pass redoes everything except the named steps.

    Unlike that, it also applies to a function that uses `recomputed` or `chunked_under_vmap`.
    A step's results grow with its first array, so it is redone too if a `vmap` shares that array.
    """

    def is_saved(primitive: Any, *_: Any, **params: Any) -> bool:
        is_named = primitive.name in [f"jaxops_{name}" for name in step_names]
        return is_named and all(each.is_mapped[0] for each in params["call"].maps)

    def redoing_the_rest(function: Callable[..., Any], arrays: tuple[Any, ...]) -> Any:
        return recomputed(function, policy=is_saved)(*arrays)

    return lambda function: _for_large_operands(function, redoing_the_rest)


def _for_large_operands(
    function: Callable[..., Any], run: Callable[..., Any]
) -> Callable[..., Any]:
    """`function`, called as `run(function, arrays)` where a scan might save too much."""

    @functools.wraps(function)
    def call(*arrays: Any, **options: Any) -> Any:
        of_arrays = functools.partial(function, **options)
        return run(of_arrays, arrays) if _has_large_operand(arrays) else of_arrays(*arrays)

    return function if _SCAN_HOISTS_RESIDUALS else call


@dataclasses.dataclass(frozen=True)
class _SavesNoCopies:
    """A checkpoint policy, for a function whose results have `own` elements."""

    own: int

    def __call__(self, primitive: Any, *types: Any, **params: Any) -> bool:
        if primitive.name == "jaxops_surrogate":  # Such as `block_fma`.
            is_cheap = [x.shape for x in types] == [params["result_type"].shape]
        else:
            is_cheap = primitive.name in _CHEAP_PRIMITIVES
        sizes = (elements_of([x.shape]) for x in types)
        return not (is_cheap and any(_is_worth_redoing(size, self.own) for size in sizes))


def _redoing_copies(function: Callable[..., Any], arrays: tuple[Any, ...]) -> Any:
    jitted = jax.jit(function)  # So that it is traced only once.
    traced = jitted.trace(*arrays).jaxpr
    own = elements_of(x.shape for x in traced.out_avals)
    # The policy would override that of another checkpoint inside, and save what that recomputes.
    recomputes = any(
        primitive.name in _RECOMPUTING_PRIMITIVES
        and not isinstance(params.get("policy"), _SavesNoCopies)
        for primitive, _, params in primitive_calls(traced.jaxpr)
    )
    if recomputes or not _is_worth_redoing(max(_float_sizes(arrays)), own):
        return jitted(*arrays)
    return nested_checkpoint(jitted, policy=_SavesNoCopies(own))(*arrays)


def _float_sizes(arrays: Any) -> list[int]:
    leaves = jax.tree.leaves(arrays)
    return [elements_of([x.shape]) for x in leaves if jnp.issubdtype(x.dtype, jnp.inexact)]


def _has_large_operand(arrays: Any) -> bool:
    sizes = _float_sizes(arrays)
    return bool(sizes) and _is_worth_redoing(max(sizes), min(sizes))


def _is_worth_redoing(elements: int, own: int) -> bool:
    return elements >= _MIN_REDONE_ELEMENTS and is_much_larger(elements, own)
