"""Activations, losses, image ops and the functions behind layers."""

from jaxops._ops.activations.piecewise import (
    elu,
    hardsigmoid,
    hardswish,
    leaky_relu,
    relu,
    relu6,
    selu,
)
from jaxops._ops.activations.smooth import (
    gelu,
    log_sigmoid,
    mish,
    sigmoid,
    silu,
    softplus,
    softsign,
    swish,
)
from jaxops._ops.activations.softmaxes import log_softmax, softmax
from jaxops._ops.images.grids import affine_grid, grid_sample
from jaxops._ops.images.padding import pad
from jaxops._ops.images.resizing import interpolate, upsample
from jaxops._ops.layers.attention import scaled_dot_product_attention
from jaxops._ops.layers.dense import linear
from jaxops._ops.layers.lookup import embedding, one_hot
from jaxops._ops.layers.normalisation import layer_norm
from jaxops._ops.losses.binary import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    log_loss,
    sigmoid_focal_loss,
)
from jaxops._ops.losses.classification import cross_entropy, nll_loss, softmax_with_cross_entropy
from jaxops._ops.losses.distributions import kl_div, label_smooth
from jaxops._ops.losses.regression import (
    l1_loss,
    margin_ranking_loss,
    mse_loss,
    smooth_l1_loss,
    square_error_cost,
)
from jaxops._ops.losses.triplets import triplet_margin_loss
from jaxops._ops.norms.lengths import pairwise_distance
from jaxops._ops.norms.unit_vectors import cosine_similarity, normalize
from jaxops._ops.unary.trigonometry import tanh
from jaxops._ops.windows.convolution import conv2d
from jaxops._ops.windows.patches import fold, unfold
from jaxops._ops.windows.pooling import adaptive_avg_pool2d, avg_pool2d, max_pool2d

__all__ = [
    "adaptive_avg_pool2d",
    "affine_grid",
    "avg_pool2d",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "conv2d",
    "cosine_similarity",
    "cross_entropy",
    "elu",
    "embedding",
    "fold",
    "gelu",
    "grid_sample",
    "hardsigmoid",
    "hardswish",
    "interpolate",
    "kl_div",
    "l1_loss",
    "label_smooth",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_loss",
    "log_sigmoid",
    "log_softmax",
    "margin_ranking_loss",
    "max_pool2d",
    "mish",
    "mse_loss",
    "nll_loss",
    "normalize",
    "one_hot",
    "pad",
    "pairwise_distance",
    "relu",
    "relu6",
    "scaled_dot_product_attention",
    "selu",
    "sigmoid",
    "sigmoid_focal_loss",
    "silu",
    "smooth_l1_loss",
    "softmax",
    "softmax_with_cross_entropy",
    "softplus",
    "softsign",
    "square_error_cost",
    "swish",
    "tanh",
    "triplet_margin_loss",
    "unfold",
    "upsample",
]
