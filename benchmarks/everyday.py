"""The inputs of the everyday ops: float arrays first, then the others. Imports no framework."""

import numpy as np

from benchmarks.sampling import Sampler, ids, normal


def _probabilities(*shape: int) -> Sampler:
    return lambda rng: rng.uniform(0.05, 0.95, shape).astype(np.float32)


def _flags(rng: np.random.Generator) -> np.ndarray:
    return rng.random((_SIDE, _SIDE)) < 0.5


def _definite(rng: np.random.Generator) -> np.ndarray:
    a = normal(512, 512)(rng)
    return a @ a.T / 512 + 4 * np.eye(512, dtype=np.float32)


def _warp(rng: np.random.Generator) -> np.ndarray:
    """A grid that turns and shakes the image a little, and partly leaves it."""
    y, x = np.meshgrid(*[np.linspace(-1, 1, 128)] * 2, indexing="ij")
    turned = np.stack([x + 0.2 * y, y - 0.2 * x], -1)
    return (turned + 0.02 * rng.standard_normal((8, 128, 128, 2))).astype(np.float32)


_SIDE = 1536
_X, _P, _ROW = normal(_SIDE, _SIDE), _probabilities(_SIDE, _SIDE), normal(_SIDE)
_MATRIX, _IMAGES = normal(512, 512), normal(8, 32, 128, 128)

_SHARED_INPUTS: dict[str, list[Sampler]] = {
    """cast clone zeros_like ones_like full_like tril triu diagonal trace chunk t permute moveaxis
    flip roll view view_as slice strided_slice abs sign square exp expm1 sin cos atan tanh sinh cosh
    erf floor ceil round real imag isnan isinf isfinite clip nan_to_num scale argmax argmin cumsum
    logcumsumexp norm sigmoid log_sigmoid relu relu6 silu mish softsign hardswish hardsigmoid
    leaky_relu elu selu gelu gelu_tanh softplus softmax log_softmax as_complex""": [_X],
    "sqrt rsqrt reciprocal log log1p log2 log10 tan asin acos label_smooth": [_P],
    "cumprod": [lambda rng: 1 + _X(rng) / 100],
    "sort argsort median unique unbind": [_MATRIX],
    "diag": [_ROW],
    "linspace": [normal(2)],
    "full": [normal(1)],
    "arange eye": [],
    """atan2 fmax fmin equal not_equal less_than less_equal greater_than greater_equal isclose
    allclose complex as_real add_n cat dot mse_loss l1_loss smooth_l1_loss""": [_X, _X],
    "pow floor_divide remainder binary_cross_entropy log_loss": [_P, _P],
    "binary_cross_entropy_with_logits sigmoid_focal_loss kl_div soft_cross_entropy": [_X, _P],
    "lerp margin_ranking_loss": [_X, _X, _P],
    "logical_not all any nonzero": [_flags],
    "logical_and logical_or logical_xor": [_flags, _flags],
    "masked_fill masked_select": [_X, _flags],
    "index_sample": [_X, ids(_SIDE, _SIDE, 512)],
    "index_put": [_X, normal(10**6), ids(_SIDE, 2, 10**6)],
    "scatter_nd": [normal(10**6), ids(_SIDE, 10**6, 2)],
    "bincount": [normal(10**6), ids(_SIDE, 10**6)],
    "searchsorted": [lambda rng: np.sort(normal(10**4)(rng)), _MATRIX],
    "matmul einsum": [_MATRIX, _MATRIX],
    "addmm": [_MATRIX, _MATRIX, _MATRIX],
    "bmm": [normal(32, 128, 128)] * 2,
    "mv": [_X, _ROW],
    "outer": [_ROW, _ROW],
    "cross": [normal(500_000, 3)] * 2,
    "cholesky": [_definite],
    "cholesky_solve triangular_solve": [_definite, _MATRIX],
    "nll_loss": [_X, ids(_SIDE, _SIDE)],
    "one_hot": [ids(_SIDE, _SIDE)],
    "embedding": [normal(10_000, 256), ids(10_000, 16, 512)],
    "linear": [normal(8, 128, 512), _MATRIX, normal(512)],
    "layer_norm": [_X, _ROW, _ROW],
    "full_attention causal_attention": [normal(4, 256, 8, 64)] * 3,
    "pad reflect_pad max_pool2d avg_pool2d adaptive_avg_pool2d": [_IMAGES],
    "unfold": [normal(8, 8, 64, 64)],
    "fold": [normal(8, 72, 4096)],
    "conv2d": [normal(8, 32, 32, 32), normal(32, 32, 3, 3), normal(32)],
    "affine_grid": [normal(64, 2, 3)],
}
INPUTS = {op: samplers for ops, samplers in _SHARED_INPUTS.items() for op in ops.split()}

_SCORES = [normal(512, 50_000), ids(50_000, 512)]
_SMALL_IMAGES = [normal(8, 32, 64, 64)]
# Title: op and inputs.
BESIDE_PYTORCH: dict[str, tuple[str, list[Sampler]]] = {
    "cross_entropy, 512 x 50,000": ("cross_entropy", _SCORES),
    "cross_entropy, the same with smoothing": ("smoothed_cross_entropy", _SCORES),
    "grid_sample, 8 x 32 x 128 x 128": ("grid_sample", [_IMAGES, _warp]),
    "grid_sample, 8 x 3 x 128 x 128": ("grid_sample", [normal(8, 3, 128, 128), _warp]),
    "interpolate, nearest, 8 x 32 x 64 x 64 to 128": ("nearest_128", _SMALL_IMAGES),
    "interpolate, bilinear, the same": ("bilinear_128", _SMALL_IMAGES),
    "interpolate, bicubic, the same": ("bicubic_128", _SMALL_IMAGES),
    "interpolate, bilinear, 8 x 3 x 512 x 512 to 224": ("bilinear_224", [normal(8, 3, 512, 512)]),
    "interpolate, the same with antialias": ("antialias_224", [normal(8, 3, 512, 512)]),
}
