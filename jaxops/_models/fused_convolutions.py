"""Folding a bias, a batch norm, a residual and an activation into the convolution before them.

A convolution whose result has one reader is put off. If that reader can join its epilogue, the two
are put off together; otherwise the convolution runs then. A large dense layer counts as one too.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.dtypes import accumulation_dtype, cast
from jaxops._core.sizes import Shape, check_result_size, with_size
from jaxops._core.staging import compiled
from jaxops._models.channels_last import ChannelsLast, plain
from jaxops._models.layouts import CHANNELS_LAST, convolution_options, uses_batch_statistics
from jaxops._models.operands import as_data
from jaxops._models.pending import Pending, finished
from jaxops._models.program import Op
from jaxops._ops.windows.convolution import as_convolution, convolve_as
from jaxops._ops.windows.dense import as_pointwise
from jaxops._ops.windows.form import Convolution, Epilogue, Form, missing_shape
from jaxops._ops.windows.fused import ACTIVATIONS

_FORWARD_CONVOLUTIONS = ("conv2d", "conv3d", "depthwise_conv2d")
_ACTIVATIONS = {name: name for name in ACTIVATIONS} | {"swish": "silu"}


@dataclasses.dataclass(frozen=True)
class PendingConvolution(Pending):
    """A convolution that has not run, with channels last.

    `is_moved` means that the program has the channels first, so the result is a `ChannelsLast`.
    """

    form: Form
    conv: Convolution
    is_moved: bool
    layer: str
    shape: Shape  # That of the result, as it is stored.
    epilogue: Epilogue = dataclasses.field(default_factory=Epilogue)
    activation: str = "none"

    def result(self) -> Any:
        """Run it."""
        form, conv, activation = self.form, self.conv, self.activation
        with jax.named_scope(self.layer.strip("/") or "conv"):
            y = convolve_as(form, self.epilogue, conv=conv, dtype=form.dtype, activation=activation)
            y = y.reshape(self.shape)
        return ChannelsLast(y, y.ndim - 2) if self.is_moved else y


def _start(op: Op, x: Any, weight: Any) -> PendingConvolution | None:
    is_moved, rank = op.attributes["data_format"] not in CHANNELS_LAST, len(x.shape)
    if rank not in (4, 5):
        return None
    x = ChannelsLast.of(x, rank, rank - 2).stored if is_moved else as_data(plain(x))
    weight = as_data(plain(weight))
    if x.dtype != weight.dtype or not jnp.issubdtype(x.dtype, jnp.floating):
        return None
    options = convolution_options(x, weight, **{**op.attributes, "data_format": "NHWC"})
    form, conv = as_convolution(rank - 2, x, weight, *options)
    check_result_size(shape := missing_shape(form, conv))
    if 0 in (*x.shape, *weight.shape):
        return None
    return PendingConvolution(form, conv, is_moved, op.layer, shape)


def _start_dense(op: Op, x: Any, weight: Any) -> PendingConvolution | None:
    if op.attributes["transpose_x"] or op.attributes["transpose_y"] or len(weight.shape) != 2:
        return None
    fits = x.shape[-1:] == weight.shape[:1]
    pointwise = as_pointwise(None, *as_data(plain([weight, x]))) if fits else None
    return pointwise and PendingConvolution(
        *pointwise, False, op.layer, (*x.shape[:-1], weight.shape[1])
    )


def _add(y: PendingConvolution, other: Any) -> PendingConvolution | None:
    """`y` with `other` as its bias or its residual, or None if it can be neither."""
    rank, (_, shift, _) = len(y.shape), y.epilogue
    if len(other.shape) > rank:
        return None
    other = ChannelsLast.of(other, rank, rank - 2).stored if y.is_moved else as_data(plain(other))
    if other.dtype != y.form.dtype:
        return None
    shape = (1,) * (rank - other.ndim) + other.shape
    if shift is None and shape == with_size((1,) * rank, rank - 1, y.shape[-1]):
        return dataclasses.replace(y, epilogue=y.epilogue._replace(shift=other.reshape(-1)))
    if other.shape == y.shape:
        residual = other.reshape(missing_shape(y.form, y.conv))
        return dataclasses.replace(y, epilogue=y.epilogue._replace(residual=residual))
    return None


@compiled
def _folded(
    shift: Array | None, mean: Array, variance: Array, weight: Any, bias: Any, *, epsilon: float
) -> Epilogue:
    scale = lax.rsqrt(variance + epsilon)
    scale = scale if weight is None else scale * weight
    shift = (-mean if shift is None else cast(shift, mean.dtype) - mean) * scale
    return Epilogue(scale, shift if bias is None else shift + bias)


def _batch_norm(y: PendingConvolution, op: Op, vectors: list[Any]) -> Any:
    """`y` with the norm folded in, and the unchanged running statistics; or else None."""
    vectors, epsilon = as_data(plain(vectors)), op.attributes["epsilon"]
    wanted = y.shape[-1:], accumulation_dtype(y.form.dtype)
    fits = all(x is None or (x.shape, x.dtype) == wanted for x in vectors)
    has_same_axis = (op.attributes["data_format"] not in CHANNELS_LAST) == y.is_moved
    # The epilogue has one scale, and a dense layer, whose input is `responses`, takes none.
    is_open = y.epilogue.scale is None and y.form.responses is None
    if not (fits and has_same_axis and is_open and epsilon >= 0):
        return None
    epilogue = _folded(y.epilogue.shift, *vectors, epsilon=float(epsilon))
    return dataclasses.replace(y, epilogue=epilogue), *vectors[:2]


def run(op: Op, operands: list[Any], *, is_training: bool) -> Any:
    """The op's results, of which the first is put off; or None if it cannot start or join one.

    It runs any `Pending` among `operands` that it needs, and leaves the result in its place.
    """
    name = op.name.removesuffix("_")
    if name in (*_FORWARD_CONVOLUTIONS, "matmul") and len(operands) == 2:
        operands[:] = map(finished, operands)
        return (_start_dense if name == "matmul" else _start)(op, *operands)
    places = [
        i
        for i, x in enumerate(operands)
        if isinstance(x, PendingConvolution) and x.activation == "none"
    ]
    if not places:
        return None
    y = operands[places[0]]
    if name in _ACTIVATIONS:
        return dataclasses.replace(y, activation=_ACTIVATIONS[name])
    if y.epilogue.residual is not None:
        return None
    operands[:] = (x if x is y else finished(x) for x in operands)
    if name == "add":
        return _add(y, operands[1 - places[0]])
    if name == "batch_norm" and places[0] == 0:
        is_fixed = not uses_batch_statistics(is_training, **op.attributes)
        return _batch_norm(y, op, operands[1:]) if is_fixed else None
    return None
