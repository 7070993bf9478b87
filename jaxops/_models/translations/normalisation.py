"""The norms of layers: batch, layer, RMS, group, instance, local response and spectral norm."""

import math
from typing import Any

import jax
from jax import Array

import jaxops
from jaxops._core.sizes import Shape
from jaxops._models.interpreter import Run
from jaxops._models.layouts import CHANNELS_LAST, FORMATS, channel_format, uses_batch_statistics
from jaxops._models.operands import Tensor
from jaxops._models.registry import translates
from jaxops.nn import functional as F

# Each iteration of `spectral_norm` is traced, so a damaged file must not ask for millions.
_MOST_POWER_ITERATIONS = 1000


@translates(
    "batch_norm", "batch_norm_", "sync_batch_norm_", accepts=FORMATS, results=3, writes={1: 1, 2: 2}
)
def batch_norm(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    weight: Tensor,
    bias: Tensor,
    *,
    is_test: bool,
    momentum: float,
    epsilon: float,
    data_format: str,
    use_global_stats: bool,
    trainable_statistics: bool,
    run: Run,
) -> Any:
    """The result and the running statistics. A batch that `jit` shards is always synchronised."""
    uses_batch = uses_batch_statistics(
        run.training,
        is_test=is_test,
        use_global_stats=use_global_stats,
        trainable_statistics=trainable_statistics,
    )
    if uses_batch and x.shape and math.prod(x.shape) == math.prod(mean.shape):
        return x, mean, variance  # Paddle passes on a batch with one value for each channel.
    result = F.batch_norm(
        *(x, mean, variance, weight, bias),
        training=uses_batch,
        momentum=momentum,
        epsilon=epsilon,
        data_format=channel_format(data_format),
        return_statistics=uses_batch,
    )
    return tuple(result) if uses_batch else (result, mean, variance)


@translates("affine_channel", accepts={"data_layout": FORMATS["data_format"]})
def affine_channel(x: Tensor, weight: Tensor, bias: Tensor, *, data_layout: str) -> Array:
    """A frozen batch norm, as converted detectors have it."""
    shape = [-1] if data_layout in CHANNELS_LAST else [-1] + [1] * (x.ndim - 2)
    weight, bias = (jaxops.reshape(jaxops.cast(each, x.dtype), shape) for each in (weight, bias))
    return jaxops.add(jaxops.multiply(x, weight), bias)


@translates("layer_norm")
def layer_norm(
    x: Tensor, weight: Tensor, bias: Tensor, *, epsilon: float, begin_norm_axis: int
) -> Array:
    """Over the axes from `begin_norm_axis` on."""
    return F.layer_norm(x, x.shape[begin_norm_axis:], weight, bias, epsilon)


@translates("rms_norm", results=2)
def rms_norm(
    x: Tensor, weight: Tensor, *, normalized_shape: Shape, epsilon: float, run: Run
) -> tuple[Array, Array]:
    """The result, and each row's inverse RMS, as one vector if the program declares it so."""
    y, inverse = F.rms_norm(x, normalized_shape, weight, epsilon)
    is_vector = run.is_read(1) and len(run.op.results[1].shape or ()) == 1
    return y, jaxops.flatten(inverse) if is_vector else inverse


@translates("group_norm", accepts=FORMATS)
def group_norm(
    x: Tensor, weight: Tensor, bias: Tensor, *, epsilon: float, groups: int, data_format: str
) -> Array:
    """Over each group of channels of each item."""
    return F.group_norm(x, groups, epsilon, weight, bias, channel_format(data_format))


@translates("instance_norm")
def instance_norm(x: Tensor, weight: Tensor, bias: Tensor, *, epsilon: float) -> Any:
    """The channels always come first."""
    return F.instance_norm(x, weight=weight, bias=bias, eps=epsilon)


@translates("lrn", accepts=FORMATS)
def lrn(x: Tensor, *, n: int, k: float, alpha: float, beta: float, data_format: str) -> Array:
    """The op of converted programs, in which `alpha` weighs a sum of squares and not their mean."""
    return F.local_response_norm(x, n, alpha * n, beta, k, channel_format(data_format))


@translates("spectral_norm", accepts={"power_iters": range(_MOST_POWER_ITERATIONS + 1)})
def spectral_norm(
    weight: Tensor, u: Tensor, v: Tensor, *, dim: int, power_iters: int, eps: float
) -> Array:
    """The weight over its largest singular value. Every call iterates from the saved vectors."""

    def unit(vector: Array) -> Array:
        return jaxops.divide(vector, jaxops.add(jaxops.linalg.vector_norm(vector), eps))

    matrix = jaxops.flatten(jaxops.moveaxis(weight, dim, 0), 1)
    u, v = (jaxops.cast(vector, matrix.dtype) for vector in (u, v))
    for _ in range(power_iters):
        v = unit(jaxops.matmul(u, matrix))
        u = unit(jaxops.matmul(matrix, v))
    u, v = jax.lax.stop_gradient((u, v))
    return jaxops.divide(weight, jaxops.dot(u, jaxops.matmul(matrix, v)))
