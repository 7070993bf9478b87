"""One layout through a network: images stay channels last from one convolution to the next.

Programs mostly have channels first, and convolutions are fastest with channels last. So a
convolution's result is kept that way, and each op that can works on it as it is. Any other op reads
it transposed.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxops._core.sizes import Shape, is_static
from jaxops._models.layouts import CHANNELS_LAST
from jaxops._models.operands import as_data, as_known, as_known_list
from jaxops._models.program import Op
from jaxops._models.registry import Translate
from jaxops._ops.shape.reshaping import reshape
from jaxops._ops.shape.transposing import transpose


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class ChannelsLast:
    """A tensor of shape (N, *channels, *sizes), stored as (N, *sizes, *channels).

    It has several channel axes only in the middle of a channel shuffle.
    """

    stored: Any
    spatial: int = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(cls, x: Any, rank: int, spatial: int) -> "ChannelsLast":
        """Any tensor, with leading axes of size 1 added up to this rank."""
        if isinstance(x, ChannelsLast) and (x.stored.ndim, x.spatial) == (rank, spatial):
            return x
        x = as_data(x.plain() if isinstance(x, ChannelsLast) else x)
        x = x.reshape(*(1,) * (rank - x.ndim), *x.shape)
        order = [0, *range(rank - spatial, rank), *range(1, rank - spatial)]
        return cls(x.transpose(order), spatial)

    @property
    def axes(self) -> list[int]:
        """Where each of its axes is stored."""
        return [0, *range(self.spatial + 1, self.stored.ndim), *range(1, self.spatial + 1)]

    @property
    def shape(self) -> Shape:
        """Its shape in the program."""
        return tuple(self.stored.shape[axis] for axis in self.axes)

    def plain(self) -> Any:
        """The tensor as the program has it."""
        return transpose(self.stored, self.axes)

    def holding(self, stored: Any) -> "ChannelsLast":
        """Another tensor that is stored in the same way."""
        return ChannelsLast(stored, self.spatial)


def plain(x: Any) -> Any:
    """Any value as the program has it."""
    if isinstance(x, list):
        return list(map(plain, x))
    return x.plain() if isinstance(x, ChannelsLast) else x


def _by_format(op: Op, operands: list[Any], translate: Translate) -> Any:
    """Run an op that has a `data_format` as NHWC. Every rule returns None if it does not apply."""
    x, *rest = operands
    if op.attributes["data_format"] in CHANNELS_LAST or len(x.shape) not in (4, 5):
        return None
    x = ChannelsLast.of(x, len(x.shape), len(x.shape) - 2)
    moved = dataclasses.replace(op, attributes={**op.attributes, "data_format": "NHWC"})
    return _with_first(x.holding, translate(moved, [x.stored, *plain(rest)]))


def _with_first(change: Callable[[Any], Any], results: Any) -> Any:
    return (change(results[0]), *results[1:]) if isinstance(results, tuple) else change(results)


def _unary(op: Op, operands: list[Any], translate: Translate) -> Any:
    x, *rest = operands
    are_scalars = all(a is None or math.prod(a.shape) == 1 for a in rest)
    if not (isinstance(x, ChannelsLast) and are_scalars):
        return None
    return _with_first(x.holding, translate(op, [x.stored, *plain(rest)]))


def _aligned(tensors: list[Any]) -> list[ChannelsLast] | None:
    """The tensors in the layout of a `ChannelsLast` of the highest rank, if there is one."""
    rank = max(len(x.shape) for x in tensors)
    like = next((x for x in tensors if isinstance(x, ChannelsLast) and len(x.shape) == rank), None)
    return None if like is None else [ChannelsLast.of(x, rank, like.spatial) for x in tensors]


def _binary(op: Op, operands: list[Any], translate: Translate) -> Any:
    pair = _aligned(operands)
    return pair and pair[0].holding(translate(op, [x.stored for x in pair]))


def _unchanged(op: Op, operands: list[Any], translate: Translate) -> Any:
    return translate(op, operands)


def _stored_axis(x: ChannelsLast, axis: Any) -> Any:
    return np.array(x.axes[as_known(axis, "axis")])


def _concat(op: Op, operands: list[Any], translate: Translate) -> Any:
    tensors, axis = operands
    if len({len(x.shape) for x in tensors}) > 1 or not (tensors := _aligned(tensors)):
        return None
    stored = [x.stored for x in tensors]
    return tensors[0].holding(translate(op, [stored, _stored_axis(tensors[0], axis)]))


def _split(op: Op, operands: list[Any], translate: Translate) -> Any:
    x, *sections, axis = operands
    if not isinstance(x, ChannelsLast):
        return None
    return list(map(x.holding, translate(op, [x.stored, *sections, _stored_axis(x, axis)])))


def _reshape(op: Op, operands: list[Any], translate: Translate) -> Any:
    """A reshape keeps the layout only if it splits or merges the channels."""
    x, sizes = operands[0], as_known_list(operands[1], "shape")
    if not isinstance(x, ChannelsLast):
        return None
    if not is_static(*x.shape[1:], *sizes[1:]) or 0 in x.shape or len(sizes) < x.spatial + 2:
        return None
    channels, kept = sizes[1 : -x.spatial], sizes[-x.spatial :]
    fits = min(channels) > 0 and math.prod(channels) == math.prod(x.shape[1 : -x.spatial])
    if not (fits and kept == x.shape[-x.spatial :] and sizes[0] in (-1, 0, x.shape[0])):
        return None
    return x.holding(reshape(x.stored, [0, *kept, *channels]))


def _transpose(op: Op, operands: list[Any], translate: Translate) -> Any:
    """A transpose keeps the layout only if it reorders the channel axes."""
    (x,), order = operands, list(op.attributes["perm"])
    same, end = list(range(len(x.shape))), -x.spatial
    if sorted(order) != same or order[0] != 0 or order[end:] != same[end:]:
        return None
    channels = [axis + x.spatial for axis in order[1:end]]
    return x.holding(transpose(x.stored, [*range(x.spatial + 1), *channels]))


# These bring their images into the layout. The others only keep it.
_CONVOLUTIONS = (
    *("conv2d", "conv3d", "depthwise_conv2d"),
    *("conv2d_transpose", "conv3d_transpose", "depthwise_conv2d_transpose"),
)
_WITH_FORMAT = (
    *("batch_norm", "sync_batch_norm", "group_norm", "pool2d", "pool3d", "channel_shuffle"),
    *("nearest_interp", "bilinear_interp", "bicubic_interp", "trilinear_interp"),
)
_UNARY = (
    *("relu", "relu6", "leaky_relu", "elu", "selu", "gelu", "silu", "swish", "mish", "softplus"),
    *("sigmoid", "hardsigmoid", "hardswish", "hardtanh", "tanh", "exp", "sqrt", "square", "abs"),
    *("scale", "clip", "cast", "assign", "dropout"),
)
_RULES: dict[str, Callable[[Op, list[Any], Translate], Any]] = {
    **dict.fromkeys((*_CONVOLUTIONS, *_WITH_FORMAT), _by_format),
    **dict.fromkeys(_UNARY, _unary),
    **dict.fromkeys(("add", "subtract", "multiply", "divide", "maximum", "minimum"), _binary),
    **dict.fromkeys(("split", "split_with_num"), _split),
    **dict.fromkeys(("builtin.combine", "builtin.split"), _unchanged),
    "concat": _concat,
    "reshape": _reshape,
    "transpose": _transpose,
}


def _has_moved(operands: list[Any]) -> bool:
    return any(
        _has_moved(x) if isinstance(x, list) else isinstance(x, ChannelsLast) for x in operands
    )


def run(op: Op, operands: list[Any], translate: Translate, *, is_training: bool) -> Any:
    """The op's results, of which images stay channels last; or None if it needs plain tensors."""
    name = op.name.removesuffix("_")
    if name not in _RULES or not (name in _CONVOLUTIONS or _has_moved(operands)):
        return None
    # A mask must not depend on the layout, because `dropout_grad` draws it again.
    if name == "dropout" and (is_training or not op.attributes["is_test"]):
        return None
    return _RULES[name](op, operands, translate)
