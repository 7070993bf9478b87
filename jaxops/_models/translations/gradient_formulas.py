"""The ops that `paddle.grad` leaves in a program, where they need a formula of their own.

Paddle does not give these the forward op's input, so `gradients.py` cannot derive them. Most get
its result, `out`, instead. `grad` is the cotangent of that result.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jaxops
from jaxops._models.operands import OneSize, ShapeOnly, Tensor, Tensors
from jaxops._models.registry import translates

_multiply, _scale = jaxops.multiply, jaxops.scale


def _times(grad: Any, slope: Any) -> Array:
    return _multiply(grad, jaxops.conj(slope))


def _between(out: Any, grad: Any, low: float, high: float) -> Array:
    is_inside = jaxops.logical_and(jaxops.greater_than(out, low), jaxops.less_than(out, high))
    return jaxops.where(is_inside, grad, 0)


# Each slope in terms of the result.
_SLOPES: dict[str, Callable[[Any], Any]] = {
    "exp": lambda out: out,
    "expm1": lambda out: _scale(out, 1, 1),
    "reciprocal": lambda out: _scale(jaxops.square(out), -1),
    "rsqrt": lambda out: _scale(jaxops.pow(out, 3), -0.5),
    "sigmoid": lambda out: _multiply(out, _scale(out, -1, 1)),
    "sqrt": lambda out: jaxops.divide(0.5, out),
    "tanh": lambda out: _scale(jaxops.square(out), -1, 1),
}


def _register_slope(name: str) -> None:
    @translates(f"{name}_grad")
    def gradient(out: Tensor, grad: Tensor) -> Array:
        return _times(grad, _SLOPES[name](out))


for _name in _SLOPES:
    _register_slope(_name)


@translates("sqrt_double_grad", results=2)
def sqrt_double_grad(out: Tensor, first: Tensor, grad: Tensor) -> tuple[Array, Array]:
    """`first` is the result of `sqrt_grad`, and `grad` its gradient."""
    share = jaxops.divide(grad, out)
    return _scale(_multiply(first, share), -1), _scale(share, 0.5)


@translates("rsqrt_double_grad", results=2)
def rsqrt_double_grad(out: Tensor, first: Tensor, grad: Tensor) -> tuple[Array, Array]:
    """The same for `rsqrt_grad`."""
    by_out = _scale(_multiply(first, jaxops.divide(grad, out)), 3)
    return by_out, _times(grad, _SLOPES["rsqrt"](out))


@translates("relu_grad", "relu_double_grad")
def relu_grad(out: Tensor, grad: Tensor) -> Array:
    """0 at the corner."""
    return jaxops.where(jaxops.greater_than(out, 0), grad, 0)


@translates("relu6_grad")
def relu6_grad(out: Tensor, grad: Tensor) -> Array:
    """0 at the corners."""
    return _between(out, grad, 0, 6)


@translates("hardsigmoid_grad", ignores=["offset"])
def hardsigmoid_grad(out: Tensor, grad: Tensor, *, slope: float) -> Array:
    """0 at the corners."""
    return _between(out, _scale(grad, slope), 0, 1)


@translates("selu_grad")
def selu_grad(out: Tensor, grad: Tensor, *, scale: float, alpha: float) -> Array:
    """The result has the sign of the input."""
    below = _scale(out, 1, scale * alpha)
    return _multiply(grad, jaxops.where(jaxops.greater_than(out, 0), scale, below))


@translates("softmax_grad")
def softmax_grad(out: Tensor, grad: Tensor, *, axis: int) -> Array:
    """The gradient less its weighted mean, weighted."""
    mean = jaxops.sum(_multiply(out, grad), axis, keepdim=True)
    return _multiply(out, jaxops.subtract(grad, mean))


@translates("log_softmax_grad")
def log_softmax_grad(out: Tensor, grad: Tensor, *, axis: int) -> Array:
    """The gradient less its sum, shared by the probabilities."""
    return jaxops.subtract(grad, _multiply(jaxops.exp(out), jaxops.sum(grad, axis, keepdim=True)))


@translates("ceil_grad", "floor_grad", "round_grad", "sign_grad", "trunc_grad")
def step_grad(grad: ShapeOnly) -> Array:
    """Zeros."""
    return jaxops.zeros(grad.shape, grad.dtype)


@translates("assign_grad")
def assign_grad(grad: Tensor) -> Any:
    """The same gradient."""
    return grad


@translates("cast_grad")
def cast_grad(x: ShapeOnly, grad: Tensor) -> Array:
    """The gradient in the dtype of `x`."""
    return jaxops.cast(grad, x.dtype)


@translates("real_grad")
def real_grad(grad: Tensor) -> Array:
    """The gradient as a real part."""
    return jax.lax.complex(grad, jnp.zeros_like(grad))


@translates("imag_grad")
def imag_grad(grad: Tensor) -> Array:
    """The gradient as an imaginary part."""
    return jax.lax.complex(jnp.zeros_like(grad), grad)


@translates("reshape_grad", "flatten_grad", "reshape_double_grad")
def reshape_grad(x: ShapeOnly, grad: Tensor) -> Array:
    """The gradient in the shape of `x`."""
    return jnp.reshape(grad, x.shape)


@translates("transpose_grad")
def transpose_grad(grad: Tensor, *, perm: tuple[int, ...]) -> Array:
    """The inverse order."""
    return jaxops.transpose(grad, np.argsort([axis % len(perm) for axis in perm]).tolist())


@translates("tril_grad")
def tril_grad(grad: Tensor, *, diagonal: int) -> Array:
    """The same triangle."""
    return jaxops.tril(grad, diagonal)


@translates("triu_grad")
def triu_grad(grad: Tensor, *, diagonal: int) -> Array:
    """The same triangle."""
    return jaxops.triu(grad, diagonal)


@translates("split_grad", "split_with_num_grad")
def split_grad(grads: Tensors, axis: OneSize) -> Array:
    """The pieces joined."""
    return jaxops.concat(grads, axis)


@translates("unbind_grad", "unstack_grad")
def unstack_grad(grads: Tensors, *, axis: int) -> Array:
    """The pieces stacked."""
    return jaxops.stack(grads, axis)


def _summed_to(grad: Any, like: Any) -> Array:
    """The gradient of an operand that was broadcast."""
    operand = jax.ShapeDtypeStruct(like.shape, jnp.result_type(grad))
    return jax.linear_transpose(lambda x: jaxops.expand(x, grad.shape), operand)(grad)[0]


@translates("expand_as_grad", ignores=["target_shape"])
def expand_as_grad(x: ShapeOnly, grad: Tensor) -> Array:
    """The sum over the copies."""
    return _summed_to(grad, x)


def _sum(like: Any, *terms: Any) -> Array:
    """The sum of the terms that are present, in the shape of `like`."""
    present = [jaxops.expand(x, like.shape) for x in terms if x is not None]
    return jaxops.add_n(present) if present else jaxops.zeros(like.shape, like.dtype)


@translates("add_double_grad", accepts={"axis": (-1,)})
def add_double_grad(y: ShapeOnly, grad: ShapeOnly, of_x: Tensor, of_y: Tensor) -> Array:
    """`of_x` and `of_y` are the gradients of the results of `add_grad`."""
    return _sum(grad, of_x, of_y)


@translates("subtract_double_grad", accepts={"axis": (-1,)})
def subtract_double_grad(y: ShapeOnly, grad: ShapeOnly, of_x: Tensor, of_y: Tensor) -> Array:
    """The same for `subtract_grad`."""
    return _sum(grad, of_x, None if of_y is None else _scale(of_y, -1))


@translates("add_triple_grad", accepts={"axis": (-1,)}, results=2)
def add_triple_grad(of_x: ShapeOnly, of_y: ShapeOnly, grad: Tensor) -> tuple[Any, ...]:
    """As `add_grad`."""
    return tuple(None if x is None else _summed_to(grad, x) for x in (of_x, of_y))


@translates("divide_double_grad", accepts={"axis": (-1,)}, results=3)
def divide_double_grad(
    y: Tensor, out: Tensor, grad: Tensor, first: ShapeOnly, of_x: Tensor, of_y: Tensor
) -> tuple[Array, Array, Array]:
    """The gradients by `y`, `out` and `grad` of `grad / y` and `-grad * out / y`."""
    of_x, of_y, share = _sum(out, of_x), _sum(out, of_y), jaxops.divide(grad, y)
    by_grad = jaxops.divide(jaxops.subtract(of_x, _multiply(out, of_y)), y)
    by_y = _summed_to(_scale(_multiply(share, by_grad), -1), y)
    return by_y, _scale(_multiply(share, of_y), -1), by_grad
