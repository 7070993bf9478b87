"""The losses that Paddle saves as one op. The others arrive as arithmetic."""

from typing import Any

from jax import Array

import jaxops
from jaxops._core.dtypes import is_inexact
from jaxops._models.detached import Detached, detach
from jaxops._models.interpreter import Run
from jaxops._models.operands import Tensor
from jaxops._models.registry import translates
from jaxops.nn import functional as F

# The public binary losses of logits give 0 for this label.
_IGNORED = -100
# The hierarchical sigmoid clips its logits here.
_LARGEST_LOGIT = 40.0


@translates("cross_entropy_with_softmax", ignores=["numeric_stable_mode"], results=2)
def cross_entropy_with_softmax(
    x: Tensor,
    label: Detached,
    *,
    soft_label: bool,
    use_softmax: bool,
    ignore_index: int,
    axis: int,
    run: Run,
) -> tuple[Any, Array]:
    """The probabilities, which pass no gradient back, and losses that keep the class axis."""
    if not soft_label and is_inexact(label.dtype):
        label = jaxops.cast(label, "int32")
    ignored = _IGNORED if soft_label else ignore_index
    losses = F.cross_entropy(x, label, None, ignored, "none", soft_label, axis, use_softmax)
    if losses.ndim < x.ndim:
        losses = jaxops.unsqueeze(losses, axis)
    if not run.is_read(0):
        return None, losses
    return (F.softmax(detach(x), axis) if use_softmax else detach(x)), losses


@translates(
    "margin_cross_entropy",
    ignores=["return_softmax", "ring_id", "rank"],
    accepts={"nranks": [1]},
    results=2,
)
def margin_cross_entropy(
    cosines: Tensor, label: Tensor, *, margin1: float, margin2: float, margin3: float, scale: float
) -> tuple[Array, Array]:
    """As in ArcFace, the label's cosine becomes `cos(margin1 * angle + margin2) - margin3`."""
    label = jaxops.reshape(label, [cosines.shape[0], 1])
    target = jaxops.take_along_axis(cosines, label, 1)
    if (margin1, margin2) != (1, 0):
        target = jaxops.cos(jaxops.scale(jaxops.acos(target), margin1, margin2))
    logits = jaxops.put_along_axis(cosines, label, jaxops.subtract(target, margin3), 1)
    logits = jaxops.scale(logits, scale)
    return F.softmax(detach(logits)), F.cross_entropy(logits, label, reduction="none")


@translates("nll_loss")
def nll_loss(
    x: Tensor, label: Tensor, weight: Detached | None, *, ignore_index: int, reduction: str
) -> Array:
    """Unlike the public op's, a mean is 0 if no label counts."""
    if reduction != "mean":
        return F.nll_loss(x, label, weight, ignore_index, reduction)
    total, count = (
        F.nll_loss(scores, label, weight, ignore_index, "sum")
        for scores in (x, jaxops.full_like(x, -1))
    )
    return jaxops.divide(total, jaxops.where(jaxops.equal(count, 0), 1, count))


@translates("bce_loss")
def bce_loss(x: Tensor, label: Detached) -> Array:
    """The binary cross entropy of probabilities."""
    return F.binary_cross_entropy(x, label, reduction="none")


@translates("sigmoid_cross_entropy_with_logits")
def sigmoid_cross_entropy_with_logits(
    x: Tensor, label: Detached, pos_weight: Detached | None, *, normalize: bool, ignore_index: int
) -> Array:
    """`pos_weight` is the factor of `-log_sigmoid(x)`, with the label already worked into it."""
    is_counted = jaxops.not_equal(label, ignore_index)
    label = jaxops.where(is_counted, label, _IGNORED)
    losses = F.binary_cross_entropy_with_logits(x, label, reduction="none")
    if pos_weight is not None:
        extra = jaxops.multiply(jaxops.subtract(1, pos_weight), F.log_sigmoid(x))
        losses = jaxops.add(losses, jaxops.where(is_counted, extra, 0))
    if normalize:
        return jaxops.divide(losses, jaxops.maximum(jaxops.count_nonzero(is_counted), 1))
    return losses


@translates("log_loss")
def log_loss(x: Tensor, label: Detached, *, epsilon: float) -> Array:
    """The binary cross entropy, with `epsilon` inside its logarithms."""
    return F.log_loss(x, label, epsilon)


@translates("kldiv_loss")
def kldiv_loss(x: Tensor, label: Detached, *, reduction: str, log_target: bool = False) -> Array:
    """The Kullback-Leibler divergence."""
    return F.kl_div(x, label, reduction, log_target)


@translates("huber_loss")
def huber_loss(x: Tensor, label: Tensor, *, delta: float) -> Array:
    """Quadratic within `delta` of the label, and linear beyond."""
    return F.smooth_l1_loss(x, label, "none", delta)


@translates("label_smooth")
def label_smooth(label: Tensor, prior: Detached | None, *, epsilon: float) -> Array:
    """The label, mixed with a prior."""
    return F.label_smooth(label, prior, epsilon)


@translates("identity_loss", accepts={"reduction": [0, 1, 2]})
def identity_loss(x: Tensor, *, reduction: int) -> Array:
    """The sum, the mean, or `x` itself."""
    return jaxops.assign(x) if reduction == 2 else jaxops.mean(x) if reduction else jaxops.sum(x)


@translates("warpctc")
def warpctc(
    logits: Tensor,
    label: Tensor,
    frames: Tensor,
    lengths: Tensor,
    *,
    blank: int,
    norm_by_times: bool,
) -> Array:
    """A column of CTC losses, which are 0 where there is no alignment."""
    losses = F.ctc_loss(
        logits, label, frames, lengths, blank, "none", norm_by_times, zero_infinity=True
    )
    return jaxops.unsqueeze(losses, 1)


@translates("hsigmoid_loss", ignores=["is_sparse"])
def hsigmoid_loss(
    x: Tensor,
    label: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    path: Tensor | None,
    code: Tensor | None,
    *,
    num_classes: int,
) -> Array:
    """Binary losses along a path in a tree. In Paddle, each step of padding adds `log(2)`."""
    if path is None or code is None:
        path, code = _path_in_complete_tree(label, num_classes)
    is_step = jaxops.equal(jaxops.cumsum(jaxops.cast(jaxops.less_than(path, 0), "int32"), 1), 0)
    nodes = jaxops.where(is_step, path, 0)
    logits = jaxops.einsum("nf,nsf->ns", x, F.embedding(nodes, weight))
    if bias is not None:
        biases = F.embedding(nodes, jaxops.reshape(bias, [-1, 1]))
        logits = jaxops.add(logits, jaxops.squeeze(biases, 2))
    logits = jaxops.where(is_step, jaxops.clip(logits, -_LARGEST_LOGIT, _LARGEST_LOGIT), 0)
    turns = jaxops.cast(jaxops.cast(code, "bool"), logits.dtype)
    losses = F.binary_cross_entropy_with_logits(logits, turns, reduction="none")
    return jaxops.sum(losses, 1, keepdim=True)


def _path_in_complete_tree(label: Tensor, num_classes: int) -> tuple[Array, Array]:
    """The inner nodes from each leaf up, padded with -1, and the side on which each is entered."""
    leaves = jaxops.add(jaxops.reshape(label, [label.shape[0], 1]), num_classes)
    powers = [2**level for level in range((num_classes - 1).bit_length())]
    ancestors = jaxops.floor_divide(leaves, powers)
    return jaxops.subtract(jaxops.floor_divide(ancestors, 2), 1), jaxops.remainder(ancestors, 2)
