"""Activations and softmaxes."""

from jax import Array

import jaxops
from jaxops._models.operands import Tensor
from jaxops._models.registry import translates
from jaxops._models.translations.elementwise import unary
from jaxops.nn import functional as F

for _name in ("relu", "relu6", "hardswish", "sigmoid", "silu", "swish", "softsign"):
    translates(_name)(unary(getattr(F, _name)))
translates("logsigmoid")(unary(F.log_sigmoid))
translates("tanh_shrink")(unary(F.tanhshrink))
# "lambda" is the threshold of its softplus.
translates("mish", accepts={"lambda": [20.0]})(unary(F.mish))


@translates("leaky_relu")
def leaky_relu(x: Tensor, *, negative_slope: float) -> Array:
    """A slope below 0."""
    return F.leaky_relu(x, negative_slope)


@translates("thresholded_relu")
def thresholded_relu(x: Tensor, *, threshold: float, value: float = 0.0) -> Array:
    """`value` up to the threshold."""
    return F.thresholded_relu(x, threshold, value)


@translates("hardtanh")
def hardtanh(x: Tensor, *, t_min: float, t_max: float) -> Array:
    """`x` between two bounds."""
    return F.hardtanh(x, t_min, t_max)


@translates("hardsigmoid")
def hardsigmoid(x: Tensor, *, slope: float, offset: float) -> Array:
    """A line, held between 0 and 1."""
    return F.hardsigmoid(x, slope, offset)


@translates("elu")
def elu(x: Tensor, *, alpha: float) -> Array:
    """`alpha * expm1(x)` below 0."""
    return F.elu(x, alpha)


@translates("celu")
def celu(x: Tensor, *, alpha: float) -> Array:
    """`alpha * expm1(x / alpha)` below 0."""
    return F.celu(x, alpha)


@translates("selu")
def selu(x: Tensor, *, scale: float, alpha: float) -> Array:
    """A scaled `elu`."""
    return F.selu(x, scale, alpha)


@translates("gelu")
def gelu(x: Tensor, *, approximate: bool) -> Array:
    """By `erf`, or approximately by `tanh`."""
    return F.gelu(x, approximate)


@translates("softplus")
def softplus(x: Tensor, *, beta: float, threshold: float) -> Array:
    """A smooth `relu`."""
    return F.softplus(x, beta, threshold)


@translates("hardshrink")
def hardshrink(x: Tensor, *, threshold: float) -> Array:
    """Unlike the public op, this keeps an element that lies on the threshold."""
    return jaxops.where(jaxops.less_than(jaxops.abs(x), threshold), 0, x)


@translates("softshrink")
def softshrink(x: Tensor, *, threshold: float) -> Array:
    """`x`, moved toward 0 by the threshold."""
    return F.softshrink(x, threshold)


@translates("stanh")
def stanh(x: Tensor, *, scale_a: float, scale_b: float) -> Array:
    """`scale_b * tanh(scale_a * x)`."""
    return jaxops.scale(jaxops.tanh(jaxops.scale(x, scale_a)), scale_b)


@translates("swiglu")
def swiglu(x: Tensor, y: Tensor | None) -> Array:
    """Without `y`, the halves of `x` are the two operands."""
    return F.swiglu(x, y)


@translates("softmax")
def softmax(x: Tensor, *, axis: int) -> Array:
    """Probabilities along an axis."""
    return F.softmax(x, axis)


@translates("log_softmax")
def log_softmax(x: Tensor, *, axis: int) -> Array:
    """Their logarithms."""
    return F.log_softmax(x, axis)
