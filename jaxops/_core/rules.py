"""`gradient_rule`: a `custom_vjp` that also supports forward mode and higher orders.

To choose how a function gets its derivative:

| Need | Use |
|---|---|
| A hand-written backward pass | `gradient_rule` |
| The derivative of a simpler formula for the same function | `surrogates.with_derivative_of` |
| The same for a linear function, with accurate tangents too | `surrogates.with_transpose_of` |
| Several implementations, such as a C++ kernel | `steps.step` |
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import SymbolicZero

from jaxops._core.asserts import assert_gives
from jaxops._core.dtypes import is_inexact
from jaxops._core.internals.avals import tangent_type
from jaxops._core.internals.primitives import keeping_settings
from jaxops._core.pushforward import over_live_inputs, pushforward, with_zeros
from jaxops._core.recomputing import named_if_reduced, nested_checkpoint
from jaxops._core.sharding import vary_like

_Function = TypeVar("_Function", bound=Callable[..., Any])


def gradient_rule(backward: Callable[..., Sequence[Any]]) -> Callable[[_Function], _Function]:
    """Give `forward(*arrays, **options)` a backward rule for both modes and every order.

    `backward(cotangent, output, *arrays, **options)` returns one gradient per array argument, or
    None where there is none. It must be linear in the cotangent, since forward mode is its
    transpose. So mask NaNs and guard divisors before multiplying by the cotangent, not afterwards.
    """

    def decorate(forward: _Function) -> _Function:
        @functools.wraps(forward)
        def apply(*args: Any, **options: Any) -> Any:
            differentiable = _with_rule(
                keeping_settings(functools.partial(forward, **options)),
                keeping_settings(functools.partial(backward, **options)),
                forward.__name__,
            )
            args = jax.tree.map(jnp.asarray, args)
            return differentiable(*vary_like(args, args))

        return cast(_Function, apply)

    return decorate


def _preserve_rules_in_scan(function: Callable[..., Any]) -> Callable[..., Any]:
    """Differentiating a scan strips the custom rules from its body, except inside a checkpoint.

    Two checkpoints are needed, since jax 0.10 unwraps the outer one first.
    """
    return nested_checkpoint(function)


def _with_rule(
    forward: Callable[..., Any], backward: Callable[..., Sequence[Any]], name: str
) -> Callable[..., Any]:
    def compute(*args: Any) -> Any:
        return forward(*args)

    compute.__name__ = name
    any_mode, reverse_mode = jax.custom_jvp(compute), jax.custom_vjp(compute)

    def save(*args: Any) -> tuple[Any, Any]:
        # Call `any_mode` rather than `forward`, so that higher derivatives use the rule too.
        output = named_if_reduced(_preserve_rules_in_scan(any_mode)(*args), args)
        return output, (output, *args)

    def pull_back(saved: tuple[Any, ...], cotangent: Any) -> tuple[Any, ...]:
        gradients = tuple(backward(cotangent, *saved))
        for gradient, x in zip(gradients, saved[1:], strict=True):
            if gradient is not None:
                assert_gives(gradient, x, f"the gradient rule of {name}")
        return vary_like(gradients, saved)

    reverse_mode.defvjp(save, pull_back)
    any_mode.defjvp(lambda args, tangents: _jvp(reverse_mode, args, tangents), symbolic_zeros=True)
    return any_mode


def _jvp(function: Callable[..., Any], args: Any, tangents: Any) -> tuple[Any, Any]:
    """The JVP of a `custom_vjp` function, with respect to the inputs that have a tangent."""
    partial, primals, live = over_live_inputs(function, args, tangents)

    def inexact_outputs(*varied: Array) -> tuple[list[Array], Any]:
        output = partial(*varied)
        return [x for x in jax.tree.leaves(output) if is_inexact(x.dtype)], output

    floats, pullback, output = jax.vjp(inexact_outputs, *primals, has_aux=True)
    residuals, rule = jax.tree.flatten(pullback)
    types = [tangent_type(x) for x in floats]

    def pull_back(kept: Sequence[Array], cotangents: Sequence[Any]) -> Sequence[Array]:
        return jax.tree.unflatten(rule, kept)(with_zeros(cotangents, types))

    pushed = iter(pushforward(pull_back, residuals, live, types))
    return output, jax.tree.map(
        lambda x: next(pushed) if is_inexact(x.dtype) else SymbolicZero(tangent_type(x)),
        output,
    )
