"""Calls for translations that the grids and the samples miss."""

import functools
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from trials.calls import BOTH, IMAGE, LINE, VOLUME, Call, grid, normal, probabilities

_WITH_THIRD = ("add", "cos", "matmul", "multiply", "pow", "sigmoid", "sin", "tanh")


def _joined(paddle: Any, *args: Any, op: str, **options: Any) -> Any:
    """Paddle crashes if only one of these results has a gradient."""
    return paddle.concat([x.flatten() for x in getattr(paddle, op)(*args, **options)])


def _of_complex(paddle: Any, real: Any, imaginary: Any, *, op: str, **options: Any) -> Any:
    return getattr(paddle.fft, op)(paddle.complex(real, imaginary), **options)


def _summed_slogdet(paddle: Any, x: Any) -> Any:
    """Paddle declares the wrong shape for it, so a program cannot weigh it."""
    return paddle.linalg.slogdet(x).sum()


def _differentiated(paddle: Any, *args: Any, op: str, order: int, by: int, **options: Any) -> Any:
    """A function of the op's derivative, whose own gradient needs the op of the next order."""
    y = operator.attrgetter(op)(paddle)(*args, **options)
    for _ in range(order):
        y = paddle.grad(y * y, list(args), create_graph=True)[by]
    return y


def _higher_orders() -> Iterator[Call]:
    x, y = probabilities(3, 3), probabilities(3)
    unary = "abs acos cos exp log rsqrt sin sqrt square tanh"
    activations = "celu elu leaky_relu relu sigmoid softplus"
    cases: list[tuple[str, tuple[Any, ...], dict[str, Any]]] = [
        *((op, (x,), {}) for op in unary.split()),
        *((f"nn.functional.{op}", (x - 0.5,), {}) for op in activations.split()),
        *((op, (x, y), {}) for op in ("add", "divide", "matmul", "multiply", "subtract")),
        ("bmm", (normal(2, 2, 3), normal(2, 3, 2)), {}),
        ("clip", (x,), {"min": [0.3], "max": [0.7]}),
        ("matmul", (x, normal(3, 3)), {"transpose_x": BOTH, "transpose_y": [True]}),
        ("pow", (x,), {"y": [2.5]}),
        ("reshape", (x,), {"shape": [[9]]}),
        ("nn.functional.conv2d", (IMAGE, normal(2, 3, 2, 2)), {"groups": [2], "stride": [2]}),
        ("nn.functional.conv3d", (VOLUME, normal(2, 3, 2, 2, 2)), {"padding": [1]}),
    ]
    for op, args, choices in cases:
        through = functools.partial(_differentiated, op=op)
        orders = [1, 2] if op.rpartition(".")[2] in _WITH_THIRD else [1]
        choices |= {"order": orders, "by": list(range(len(args)))}
        yield from grid(f"derivative of {op}", *args, through=through, **choices)


def _kernels() -> Iterator[Call]:
    x = normal(2, 3)
    holed = np.where(x > 0.5, np.nan, x)
    yield from grid("_C_ops.rint", np.array([-2.5, -0.5, 0.4, 0.5, 1.5, 2.5, 2.6]))
    yield from grid("_C_ops.squared_l2_norm", x)
    yield from grid("_C_ops.mean_all", x)
    for axis, dtype, keepdim in (([], None, False), ([1], None, True), ([-2], None, False)):
        yield from grid("_C_ops.nansum", holed, axis, dtype, keepdim)
    yield from grid("_C_ops.frobenius_norm", x, [0, 1], False, False)
    yield from grid("_C_ops.repeat_interleave", x, 2, 1, -1)
    depthwise = IMAGE, normal(6, 1, 2, 2), [2, 1], [1, 0], "EXPLICIT", 6, [1, 1], "NCHW"
    yield from grid("_C_ops.depthwise_conv2d", *depthwise)
    pair, lines = [x, normal(1, 3)], [normal(2), normal(3)]
    for op, arg in {
        "broadcast_tensors": pair,
        "meshgrid": lines,
        "unbind": x,
        "unstack": x,
    }.items():
        yield from grid(op, arg, through=functools.partial(_joined, op=op))
    for sections in (3, [1, 2]):
        yield from grid("split", x, sections, 1, through=functools.partial(_joined, op="split"))


def _public() -> Iterator[Call]:
    x = probabilities(3, 3)
    for op in ("assign", "gammaln", "sign", "stanh", "F.swish"):
        yield from grid(op, x)
    for op in ("amax", "amin"):
        yield from grid(op, x.round(), axis=[None, 1], keepdim=BOTH)
    yield from grid("linalg.slogdet", normal(2, 3, 3), through=_summed_slogdet)
    yield from grid("cast", x, "float32")
    yield from grid("index_sample", x, np.array([[0, 0], [2, 1], [1, 1]]))
    yield from grid("linalg.cholesky_solve", normal(3, 2), np.tril(x + 1))
    yield from grid("nonzero", x.round())
    yield from grid("unique", np.array([3, 1, 3, 0]), return_inverse=BOTH, return_counts=[True])
    yield from grid("bincount", np.array([3, 1, 3, 0]), minlength=[0, 6])
    for op in ("allclose", "isclose"):
        yield from grid(op, x, x.T, atol=[0.2, 1.0])
    for op in ("sum", "mean", "max", "min"):
        yield from grid(f"geometric.segment_{op}", x, np.array([0, 0, 2]))
    parts = normal(2, 3, 4), normal(2, 3, 4)
    for op in ("fftn", "ifftn", "irfftn", "hfftn"):
        choices: dict[str, Any] = {"s": [None, [5, 3]], "norm": ["backward", "ortho", "forward"]}
        through = functools.partial(_of_complex, op=op)
        yield from grid(f"fft.{op}", *parts, through=through, axes=[[2, 1]], **choices)
    yield from grid("masked_fill", x, x > 0.5, 2.0)
    for mode, data in {"linear": LINE, "nearest": IMAGE, "trilinear": VOLUME}.items():
        yield from grid("F.interpolate", data, size=[[5] * (data.ndim - 2)], mode=[mode])


CALLS = [*_kernels(), *_public(), *_higher_orders()]
