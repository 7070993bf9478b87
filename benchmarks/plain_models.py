"""The benchmark's Paddle programs in plain JAX: the obvious line for each of their ops."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._models.program import Program


def _conv(x: Array, w: Array, *, strides: Any, paddings: Any, groups: int, **_: Any) -> Array:
    margins = [(size, size) for size in paddings]
    return lax.conv_general_dilated(x, w, strides, margins, feature_group_count=groups)


def _batch_norm(x: Array, *vectors: Array, epsilon: float, **_: Any) -> Array:
    mean, variance, weight, bias = (v[:, None, None] for v in vectors)
    return (x - mean) * lax.rsqrt(variance + epsilon) * weight + bias


def _pool(x: Array, window: Any, *, adaptive: bool, strides: Any, paddings: Any, **_: Any) -> Array:
    """These models have only global means, and maxima."""
    if adaptive:
        return x.mean((2, 3), keepdims=True)
    margins = [(size, size) for size in (0, 0, *paddings)]
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, 1, *window), (1, 1, *strides), margins)


def _layer_norm(x: Array, weight: Array, bias: Array, *, epsilon: float, **_: Any) -> Array:
    return jax.nn.standardize(x, epsilon=epsilon) * weight + bias


_OPS: dict[str, Callable[..., Any]] = {
    "conv2d": _conv,
    "depthwise_conv2d": _conv,
    "batch_norm_": _batch_norm,
    "pool2d": _pool,
    "layer_norm": _layer_norm,
    "relu": jax.nn.relu,
    "hardswish": jax.nn.hard_swish,
    "hardsigmoid": lambda x, *, slope, offset: jnp.clip(x * slope + offset, 0, 1),
    "softmax": lambda x, *, axis: jax.nn.softmax(x, axis),
    "add": jnp.add,
    "multiply": jnp.multiply,
    "scale": lambda x, factor, *, bias, **_: x * factor + bias,
    "matmul": lambda x, y, *, transpose_x, transpose_y: x @ (y.mT if transpose_y else y),
    "dropout": lambda x, *_, **__: x,
    "full": lambda *, value, **_: value,
    "full_int_array": lambda *, value, **_: value,
    "flatten": lambda x, **_: x.reshape(len(x), -1),
    "reshape": lambda x, sizes: x.reshape([n or x.shape[i] for i, n in enumerate(sizes)]),
    "transpose": lambda x, *, perm: x.transpose(perm),
    "concat": lambda parts, axis: jnp.concatenate(parts, int(axis)),
    "split": lambda x, sizes, axis: jnp.split(x, np.cumsum(sizes)[:-1], int(axis)),
    "builtin.combine": lambda *parts: list(parts),
    "builtin.split": tuple,
}


def run(program: Program, weights: dict[str, Array], x: Array) -> Array:
    """The output of a program that has one input."""
    values: dict[int, Any] = {0: None, **{each.id: x for each in program.inputs.values()}}
    values |= {program.weights[name].value.id: weight for name, weight in weights.items()}
    for op in program.body.ops:
        found = _OPS[op.name](*(values[number] for number in op.operands), **op.attributes)
        results = found if op.name == "builtin.split" else [found]
        values |= {declared.id: y for declared, y in zip(op.results, results, strict=False)}
    return values[program.body.results[0]]
