"""Each everyday op in jaxops, and as the obvious JAX code. Floats come first, then the others."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax, nn
from jax.scipy import linalg, ndimage

import jaxops
from jaxops.nn import functional as F

_Pair = tuple[Callable[..., Any], Callable[..., Any]]
_SIDE, _FOUND = 1536, 1_200_000


def _parts(z: Array) -> list[Array]:
    return [z.real, z.imag]


def _cross_entropy(x: Array, label: Array, smoothing: float = 0) -> Array:
    logs = nn.log_softmax(x)
    own = jnp.take_along_axis(logs, label[:, None], 1).mean()
    return -((1 - smoothing) * own + smoothing * logs.mean()) if smoothing else -own


def _binary_cross_entropy(p: Array, label: Array, epsilon: float = 0) -> Array:
    return -label * jnp.log(p + epsilon) - (1 - label) * jnp.log(1 - p + epsilon)


def _layer_norm(x: Array, weight: Array, bias: Array) -> Array:
    centred = x - x.mean(-1, keepdims=True)
    return centred * lax.rsqrt(x.var(-1, keepdims=True) + 1e-5) * weight + bias


def _grid_sample(x: Array, grid: Array) -> Array:
    def image(channels: Array, points: Array) -> Array:
        y, x = ((points[..., 1 - i] + 1) * (n - 1) / 2 for i, n in enumerate(channels.shape[1:]))
        return jax.vmap(lambda channel: ndimage.map_coordinates(channel, [y, x], 1))(channels)

    return jax.vmap(image)(x, grid)


def _affine_grid(theta: Array) -> Array:
    x, y = jnp.meshgrid(*[jnp.linspace(-1, 1, 128)] * 2)
    return jnp.einsum("hwk,nck->nhwc", jnp.stack([x, y, jnp.ones_like(x)], -1), theta)


def _unfold(x: Array) -> Array:
    return lax.collapse(lax.conv_general_dilated_patches(x, (3, 3), (1, 1), "SAME"), 2)


def _resizing(mode: str, side: int, antialias: bool = False) -> _Pair:
    return (
        partial(F.interpolate, size=[side, side], mode=mode, antialias=antialias),
        lambda x: jax.image.resize(x, (*x.shape[:2], side, side), mode, antialias),
    )


def _pooling(start: float, combine: Callable[..., Array]) -> Callable[[Array], Array]:
    margins = [(0, 0), (0, 0), (1, 1), (1, 1)]
    return lambda x: lax.reduce_window(x, start, combine, (1, 1, 3, 3), (1, 1, 2, 2), margins)


def _both(ours: Callable[..., Any], plain: Callable[..., Any], *args: Any, **options: Any) -> _Pair:
    return (lambda *xs: ours(*xs, *args, **options)), lambda *xs: plain(*xs, *args, **options)


def _in_bfloat16(attend: Callable[..., Array], is_causal: bool) -> Callable[..., Array]:
    return lambda *xs: attend(*(x.astype("bfloat16") for x in xs), is_causal=is_causal).astype("f")


_AS_IN_NUMPY = """zeros_like ones_like tril triu diag diagonal trace abs sign square sqrt reciprocal
    exp expm1 log log1p log2 log10 sin cos tan asin acos atan tanh sinh cosh floor ceil round real
    imag isnan isinf isfinite logical_not nan_to_num pow atan2 floor_divide remainder fmax fmin
    equal not_equal greater_equal less_equal logical_and logical_or logical_xor isclose allclose
    sort argsort searchsorted matmul outer cross"""
_AS_IN_NN = """sigmoid log_sigmoid relu relu6 silu mish leaky_relu elu selu softplus softmax
    log_softmax"""
_MARGINS = [(0, 0), (0, 0), (2, 2), (2, 2)]

# op: (jaxops, plain JAX)
OPS: dict[str, _Pair] = {
    **{name: (getattr(jaxops, name), getattr(jnp, name)) for name in _AS_IN_NUMPY.split()},
    **{name: (getattr(F, name), getattr(nn, name)) for name in _AS_IN_NN.split()},
    **{
        name: _both(getattr(jaxops, name), getattr(jnp, name), 1)
        for name in ("argmax", "argmin", "all", "any", "cumsum", "cumprod", "median", "flip")
    },
    "cast": (
        lambda x: jaxops.cast(x, "bfloat16").astype(x.dtype),
        lambda x: x.astype("bfloat16").astype(x.dtype),
    ),
    "clone": (jaxops.clone, jnp.copy),
    "full_like": _both(jaxops.full_like, jnp.full_like, 2.0),
    "full": (partial(jaxops.full, [_SIDE, _SIDE]), partial(jnp.full, (_SIDE, _SIDE))),
    "arange": _both(jaxops.arange, jnp.arange, _SIDE**2),
    "eye": _both(jaxops.eye, jnp.eye, _SIDE),
    "linspace": (lambda x: jaxops.linspace(*x, _SIDE**2), lambda x: jnp.linspace(*x, _SIDE**2)),
    "cat": (lambda *xs: jaxops.cat(xs, 1), lambda *xs: jnp.concatenate(xs, 1)),
    "chunk": _both(jaxops.chunk, jnp.split, 3, 1),
    "unbind": (
        lambda x: jaxops.unbind(x.reshape(4, -1)),
        lambda x: jnp.unstack(x.reshape(4, -1)),
    ),
    "t": (jaxops.t, jnp.transpose),
    "permute": _both(jaxops.permute, jnp.transpose, (1, 0)),
    "moveaxis": _both(jaxops.moveaxis, jnp.moveaxis, 0, 1),
    "roll": _both(jaxops.roll, jnp.roll, 3, 1),
    "view": _both(jaxops.view, jnp.reshape, (-1, 2)),
    "view_as": (lambda x: jaxops.view_as(x, x.ravel()), jnp.ravel),
    "slice": (lambda x: jaxops.slice(x, [1], [8], [-8]), lambda x: x[:, 8:-8]),
    "strided_slice": (
        lambda x: jaxops.strided_slice(x, [1], [0], [-1], [2]),
        lambda x: x[:, :-1:2],
    ),
    "index_sample": (jaxops.index_sample, partial(jnp.take_along_axis, axis=1)),
    "index_put": (
        lambda x, v, i: jaxops.index_put(x, tuple(i), v, True),
        lambda x, v, i: x.at[tuple(i)].add(v),
    ),
    "scatter_nd": (
        lambda v, i: jaxops.scatter_nd(i, v, [_SIDE, _SIDE]),
        lambda v, i: jnp.zeros((_SIDE, _SIDE)).at[i[:, 0], i[:, 1]].add(v),
    ),
    "masked_fill": (lambda x, m: jaxops.masked_fill(x, m, 2.0), lambda x, m: jnp.where(m, 2.0, x)),
    "masked_select": (
        partial(jaxops.masked_select, size=_FOUND),
        lambda x, m: jnp.extract(m, x, size=_FOUND),
    ),
    "nonzero": _both(jaxops.nonzero, jnp.argwhere, size=_FOUND, fill_value=-1),
    "rsqrt": (jaxops.rsqrt, lax.rsqrt),
    "erf": (jaxops.erf, lax.erf),
    "clip": _both(jaxops.clip, jnp.clip, -1.0, 1.0),
    "scale": (lambda x: jaxops.scale(x, 2.0, 1.0), lambda x: 2 * x + 1),
    "less_than": (jaxops.less_than, jnp.less),
    "greater_than": (jaxops.greater_than, jnp.greater),
    "complex": (lambda *xs: _parts(jaxops.complex(*xs)), lambda *xs: _parts(lax.complex(*xs))),
    "as_real": (lambda *xs: jaxops.as_real(lax.complex(*xs)), lambda *xs: jnp.stack(xs, -1)),
    "as_complex": (
        lambda x: _parts(jaxops.as_complex(x.reshape(-1, 2))),
        lambda x: _parts(lax.complex(*x.reshape(-1, 2).T)),
    ),
    "add_n": (lambda *xs: jaxops.add_n(xs), jnp.add),
    "lerp": (jaxops.lerp, lambda x, y, weight: x + weight * (y - x)),
    "logcumsumexp": _both(jaxops.logcumsumexp, lax.cumlogsumexp, 1),
    "unique": _both(jaxops.unique, jnp.unique, size=512**2, fill_value=0),
    "bincount": (
        lambda w, i: jaxops.bincount(i, w, size=_SIDE),
        lambda w, i: jnp.bincount(i, w, length=_SIDE),
    ),
    "bmm": (jaxops.bmm, jnp.matmul),
    "mv": (jaxops.mv, jnp.matmul),
    "dot": (jaxops.dot, lambda x, y: (x * y).sum(1)),
    "addmm": (jaxops.addmm, lambda base, x, y: base + x @ y),
    "einsum": (partial(jaxops.einsum, "ij,kj->ki"), partial(jnp.einsum, "ij,kj->ki")),
    "norm": _both(jaxops.norm, jnp.linalg.norm, axis=1),
    "cholesky": (jaxops.cholesky, jnp.linalg.cholesky),
    "triangular_solve": (jaxops.linalg.triangular_solve, linalg.solve_triangular),
    "cholesky_solve": (
        lambda factor, b: jaxops.linalg.cholesky_solve(b, factor),
        lambda factor, b: linalg.solve_triangular(
            factor, linalg.solve_triangular(factor, b, lower=True), 1, lower=True
        ),
    ),
    "softsign": (F.softsign, nn.soft_sign),
    "hardswish": (F.hardswish, nn.hard_swish),
    "hardsigmoid": (F.hardsigmoid, nn.hard_sigmoid),
    "gelu": _both(F.gelu, nn.gelu, False),
    "gelu_tanh": _both(F.gelu, nn.gelu, True),
    "mse_loss": (F.mse_loss, lambda x, y: jnp.square(x - y).mean()),
    "l1_loss": (F.l1_loss, lambda x, y: jnp.abs(x - y).mean()),
    "smooth_l1_loss": (F.smooth_l1_loss, lambda x, y: optax.huber_loss(x, y).mean()),
    "margin_ranking_loss": (
        F.margin_ranking_loss,
        lambda x, y, label: jnp.maximum(0, label * (y - x)).mean(),
    ),
    "binary_cross_entropy": (F.binary_cross_entropy, lambda *xs: _binary_cross_entropy(*xs).mean()),
    "log_loss": (F.log_loss, partial(_binary_cross_entropy, epsilon=1e-4)),
    "binary_cross_entropy_with_logits": (
        F.binary_cross_entropy_with_logits,
        lambda *xs: optax.sigmoid_binary_cross_entropy(*xs).mean(),
    ),
    "sigmoid_focal_loss": (
        F.sigmoid_focal_loss,
        lambda *xs: optax.sigmoid_focal_loss(*xs, alpha=0.25).sum(),
    ),
    "kl_div": (F.kl_div, lambda x, p: (p * (jnp.log(p) - x)).mean()),
    "label_smooth": (F.label_smooth, lambda x: 0.9 * x + 0.1 / x.shape[-1]),
    "nll_loss": (F.nll_loss, lambda x, i: -jnp.take_along_axis(x, i[:, None], 1).mean()),
    "soft_cross_entropy": (
        partial(F.cross_entropy, soft_label=True),
        lambda x, p: -(p * nn.log_softmax(x)).sum(1).mean(),
    ),
    "cross_entropy": (F.cross_entropy, _cross_entropy),
    "smoothed_cross_entropy": (
        partial(F.cross_entropy, label_smoothing=0.1),
        partial(_cross_entropy, smoothing=0.1),
    ),
    "one_hot": _both(F.one_hot, nn.one_hot, _SIDE),
    "embedding": (lambda table, ids: F.embedding(ids, table), lambda table, ids: table[ids]),
    "linear": (F.linear, lambda x, weight, bias: x @ weight + bias),
    "layer_norm": (lambda x, *rest: F.layer_norm(x, _SIDE, *rest), _layer_norm),
    "full_attention": (F.scaled_dot_product_attention, nn.dot_product_attention),
    "causal_attention": _both(
        F.scaled_dot_product_attention, nn.dot_product_attention, is_causal=True
    ),
    **{
        f"half_{kind}_attention": (
            _in_bfloat16(F.scaled_dot_product_attention, kind == "causal"),
            _in_bfloat16(nn.dot_product_attention, kind == "causal"),
        )
        for kind in ("full", "causal")
    },
    "pad": (lambda x: F.pad(x, [2] * 4), lambda x: jnp.pad(x, _MARGINS)),
    "reflect_pad": (
        lambda x: F.pad(x, [2] * 4, "reflect"),
        lambda x: jnp.pad(x, _MARGINS, "reflect"),
    ),
    "max_pool2d": (lambda x: F.max_pool2d(x, 3, 2, 1), _pooling(-jnp.inf, lax.max)),
    "avg_pool2d": (
        lambda x: F.avg_pool2d(x, 3, 2, 1, exclusive=False),
        lambda x: _pooling(0.0, lax.add)(x) / 9,
    ),
    "adaptive_avg_pool2d": (
        lambda x: F.adaptive_avg_pool2d(x, 1),
        lambda x: x.mean((2, 3), keepdims=True),
    ),
    "unfold": (lambda x: F.unfold(x, 3, 1, 1), _unfold),
    "fold": (
        lambda x: F.fold(x, 64, 3, 1, 1),
        lambda x: jax.linear_transpose(_unfold, jnp.zeros((8, 8, 64, 64)))(x),
    ),
    "conv2d": (
        partial(F.conv2d, padding=1),
        lambda x, weight, bias: lax.conv(x, weight, (1, 1), "SAME") + bias[:, None, None],
    ),
    "affine_grid": (lambda theta: F.affine_grid(theta, [64, 1, 128, 128]), _affine_grid),
    "grid_sample": (F.grid_sample, _grid_sample),
    **{f"{mode}_128": _resizing(mode, 128) for mode in ("nearest", "bilinear", "bicubic")},
    "bilinear_224": _resizing("bilinear", 224),
    "antialias_224": _resizing("bilinear", 224, antialias=True),
}
