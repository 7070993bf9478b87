"""Tracing the dropout layers of which Paddle would save nothing in eval mode.

Each is traced as a `dropout` op on a tensor of ones, which gives the mask. That op is off as saved,
and `training=True` turns it on.
"""

import types
from typing import Any

# The value to which SELU saturates, and which alpha dropout puts in place of a dropped element.
_SATURATION = -1.0507009873554805 * 1.6732632423543772


def make_switchable(paddle: Any, layer: Any) -> None:
    """Replace the `forward` of a layer in eval mode, if it is such a dropout."""
    nn, forward = paddle.nn, type(layer).forward
    is_alpha = forward in (nn.AlphaDropout.forward, nn.FeatureAlphaDropout.forward)
    is_spatial = forward in (nn.Dropout2D.forward, nn.Dropout3D.forward)
    has_axis = forward is nn.Dropout.forward and layer.axis is not None
    if layer.training or not (is_alpha or is_spatial or has_axis) or layer.p == 0:
        return

    def axes_of(rank: int) -> list[int]:
        """The axes along which the mask varies."""
        if has_axis:
            return [layer.axis] if isinstance(layer.axis, int) else list(layer.axis)
        if is_spatial:
            return [0, 1 if layer.data_format.startswith("NC") else rank - 1]
        return list(range(rank)) if forward is nn.AlphaDropout.forward else [0, 1]

    def switchable(_: Any, input: Any) -> Any:
        x, p = input, layer.p
        sizes, axes = paddle.shape(x), axes_of(x.ndim)
        ones = paddle.ones([sizes[i] if i in axes else 1 for i in range(x.ndim)], "float32")
        mode = layer.mode if has_axis else "upscale_in_train"
        mask = nn.functional.dropout(ones, p, training=False, mode=mode)
        if not is_alpha or p == 1:
            return x * mask.astype(x.dtype)
        # The mask is 1 as saved. In training it is 0, or more than 1.
        a = ((1 - p) * (1 + p * _SATURATION**2)) ** -0.5
        is_dropped, is_kept = (flag.astype(x.dtype) for flag in (mask == 0, mask > 1))
        factor = 1 - is_dropped + (a - 1) * is_kept
        return x * factor + a * _SATURATION * ((1 - p) * is_dropped - p * is_kept)

    vars(layer)["forward"] = types.MethodType(paddle.jit.not_to_static(switchable), layer)
