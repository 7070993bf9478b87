"""Norms with a weight for each channel: batch, instance and group norm."""

from __future__ import annotations

from typing import Any

from jax import Array

from jaxops._core.arguments import ArrayLike, IntLike, as_flag, as_fraction, as_number, as_size
from jaxops._core.dtypes import accumulation_dtype, cast
from jaxops._core.errors import error, op
from jaxops._core.sizes import Size
from jaxops._core.staging import compiled
from jaxops._ops.normalisation.operands import (
    as_affine,
    as_channels,
    as_per_channel,
    channel_view,
    vector_for,
)
from jaxops._ops.normalisation.running import normalise_by, updated
from jaxops._ops.normalisation.steps import normalise


@op
def batch_norm(
    x: ArrayLike,
    running_mean: ArrayLike,
    running_var: ArrayLike,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    training: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    data_format: str = "NCHW",
    use_global_stats: bool | None = None,
    name: str | None = None,
    *,
    return_statistics: bool | None = None,
) -> Any:
    """`(x - mean) / sqrt(variance + epsilon) * weight + bias`, for each channel of a batch.

    The mean and the variance are the batch's in training, and otherwise the running ones. Paddle
    overwrites the running ones; here they come back as results, for you to pass to the next call.

    It stays accurate when the mean is large, and when the variance itself would overflow. A batch
    that `jit` shards has one mean over all devices. Inside `shard_map` or `vmap`, each part has its
    own. A batch with one value for each channel gives the bias, where Paddle gives `x`.

    Args:
        x: A real array of shape (batch, channels, ...), possibly empty.
        running_mean: Of shape (channels,).
        running_var: Of shape (channels,). Keep both in float32: a half type loses small updates.
        weight: None, or of shape (channels,).
        bias: None, or of shape (channels,).
        training: Static.
        momentum: Static. The share of the old running statistics in the new, which is 1 minus
            PyTorch's. The rest is the batch's mean and its biased variance.
        epsilon: Static. If it is 0, a constant channel of the batch gives the bias and gradient 0.
        data_format: Static. "NLC", "NHWC" and "NDHWC" put the channels last, and "NC", "NCL",
            "NCHW" and "NCDHW" second, at any rank.
        use_global_stats: Static. Whether to use the running statistics; by default `not training`.
        return_statistics: Static. Whether to return them too. A call that uses the batch's
            statistics must say True or False, so that the update cannot be forgotten.

    Returns:
        An array of the shape and float dtype of `x`. With `return_statistics`, a tuple of that and
        the running mean and variance, each in its own float dtype. They are unchanged if they were
        used, or if the batch is empty.

    Examples:
        >>> y, mean, variance = jaxops.nn.functional.batch_norm(
        ...     [[1.0], [5.0]], [0.0], [1.0], training=True, momentum=0.5, epsilon=0,
        ...     return_statistics=True,
        ... )
        >>> y.tolist(), mean.tolist(), variance.tolist()
        ([[-1.0], [1.0]], [1.5], [2.5])
    """
    x, axis = as_channels(x, data_format)
    running = _as_running(running_mean, running_var, x, axis)
    parameters = as_affine(weight, bias, x, axis)
    uses_input = as_flag(training, "training")
    if use_global_stats is not None:
        uses_input = not as_flag(use_global_stats, "use_global_stats")
    if uses_input and return_statistics is None:
        raise error(
            ValueError,
            "this call uses the batch's statistics, and Paddle would update running_mean and "
            "running_var in place. Pass return_statistics=True to get (result, running_mean, "
            "running_var), or return_statistics=False to drop the update.",
        )
    returns = return_statistics is not None and as_flag(return_statistics, "return_statistics")
    return _channel_norm(
        x,
        *parameters,
        running if returns or not uses_input else None,
        axis=axis,
        groups=x.shape[axis] if uses_input else None,
        per_item=False,
        epsilon=as_number(epsilon, "epsilon", minimum=0),
        momentum=as_fraction(momentum, "momentum"),
        returns=returns,
    )


@op
def instance_norm(
    x: ArrayLike,
    running_mean: ArrayLike | None = None,
    running_var: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.9,
    eps: float = 1e-5,
    data_format: str = "NCHW",
    name: str | None = None,
    *,
    return_statistics: bool = False,
) -> Any:
    """`(x - mean) / sqrt(variance + eps) * weight + bias`, for each channel of each item.

    Paddle ignores `use_input_stats` and `data_format`, and neither reads nor updates the running
    statistics. Here all of them work. So to keep a Paddle model's results, leave `use_input_stats`
    True, in evaluation too. To track statistics as PyTorch does, pass `return_statistics=True` in
    training, and keep what comes back: nothing else updates them.

    Args:
        x: A real array of shape (batch, channels, ...), possibly empty.
        running_mean: None, or of shape (channels,).
        running_var: None, or of shape (channels,).
        weight: None, or of shape (channels,).
        bias: None, or of shape (channels,).
        use_input_stats: Static. False normalises by the running statistics instead.
        momentum: Static. The share of the old running statistics in the new, which is 1 minus
            PyTorch's. The rest is the average of the items' means and of their biased variances.
        eps: Static. If it is 0, a constant channel of an item gives the bias and gradient 0.
        data_format: Static. As in `batch_norm`.
        return_statistics: Static. Whether to return the running statistics too.

    Returns:
        An array of the shape and float dtype of `x`. With `return_statistics`, a tuple of that and
        the running mean and variance, as in `batch_norm`.

    Examples:
        >>> jaxops.nn.functional.instance_norm([[[1.0, 3.0], [50.0, 42.0]]], eps=0).tolist()
        [[[-1.0, 1.0], [1.0, -1.0]]]
    """
    x, axis = as_channels(x, data_format)
    uses_input = as_flag(use_input_stats, "use_input_stats")
    returns = as_flag(return_statistics, "return_statistics")
    needs_running, running = returns or not uses_input, None
    if (running_mean is None) != (running_var is None):
        raise error(
            ValueError,
            "running_mean and running_var go together, got only one. They come before weight and "
            "bias, so pass those by keyword.",
        )
    if running_mean is not None and running_var is not None:
        running = _as_running(running_mean, running_var, x, axis)
    elif needs_running:
        asker = "return_statistics=True" if returns else "use_input_stats=False"
        raise error(
            ValueError,
            f"{asker} needs both running_mean and running_var. Pass them, or leave it out.",
        )
    return _channel_norm(
        x,
        *as_affine(weight, bias, x, axis),
        running if needs_running else None,
        axis=axis,
        groups=x.shape[axis] if uses_input else None,
        per_item=uses_input,
        epsilon=as_number(eps, "eps", minimum=0),
        momentum=as_fraction(momentum, "momentum"),
        returns=returns,
    )


@op
def group_norm(
    x: ArrayLike,
    num_groups: IntLike,
    epsilon: float = 1e-5,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Array:
    """`(x - mean) / sqrt(variance + epsilon) * weight + bias`, for each item's groups of channels.

    It stays accurate when the mean is large, and when the variance itself would overflow.

    Args:
        x: A real array of shape (batch, channels, ...), possibly empty.
        num_groups: Static. It must divide the channels. A group's channels are adjacent.
        epsilon: Static. If it is 0, a constant group gives the bias and gradient 0. Unlike in
            PyTorch, it comes before the weight.
        weight: None, or of shape (channels,).
        bias: None, or of shape (channels,).
        data_format: Static. As in `batch_norm`.

    Returns:
        An array of the shape and float dtype of `x`.

    Examples:
        >>> jaxops.nn.functional.group_norm([[1.0, 3.0, 50.0, 42.0]], 2, epsilon=0).tolist()
        [[-1.0, 1.0, 1.0, -1.0]]
    """
    x, axis = as_channels(x, data_format)
    groups = as_size(num_groups, "num_groups", minimum=1)
    if x.shape[axis] % groups != 0:
        raise error(
            ValueError,
            f"num_groups must divide the {x.shape[axis]} channels, axis {axis} of x of shape "
            f"{x.shape}, got {groups}.",
        )
    return _channel_norm(
        x,
        *as_affine(weight, bias, x, axis),
        None,
        axis=axis,
        groups=groups,
        per_item=True,
        epsilon=as_number(epsilon, "epsilon", minimum=0),
    )


def _as_running(mean: ArrayLike, variance: ArrayLike, x: Array, axis: int) -> tuple[Array, Array]:
    return (
        as_per_channel(mean, "running_mean", x, axis),
        as_per_channel(variance, "running_var", x, axis),
    )


@compiled
def _channel_norm(
    x: Array,
    weight: Array | None,
    bias: Array | None,
    running: Any,
    *,
    axis: int,
    groups: Size | None,
    per_item: bool,
    epsilon: float,
    momentum: float = 1,
    returns: bool = False,
) -> Any:
    """Normalise `x` in `groups`, or if that is None by the `running` mean and variance."""
    y, moments = channel_view(x, axis, per_item=per_item), None
    parameters = vector_for(x, weight), vector_for(x, bias)
    is_empty = 0 in x.shape
    if groups is None and not is_empty:
        mean, variance = (cast(each, accumulation_dtype(y.dtype)) for each in running)
        y = normalise_by(y, mean, variance, *parameters, epsilon=epsilon)
    elif not is_empty:
        y, moments = normalise(y, *parameters, groups=groups, epsilon=epsilon, centred=True)
    if not returns:
        return y.reshape(x.shape)
    return y.reshape(x.shape), *updated(running, moments, momentum)
