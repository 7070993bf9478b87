"""Activations, losses, image ops and the functions behind layers."""

from jaxops._ops.activations.channels import maxout, prelu
from jaxops._ops.activations.gates import glu, swiglu
from jaxops._ops.activations.piecewise import (
    celu,
    elu,
    hardsigmoid,
    hardswish,
    hardtanh,
    leaky_relu,
    relu,
    relu6,
    selu,
    thresholded_relu,
)
from jaxops._ops.activations.shrinkage import hardshrink, softshrink, tanhshrink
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
from jaxops._ops.images.shuffling import (
    channel_shuffle,
    pixel_shuffle,
    pixel_unshuffle,
    temporal_shift,
)
from jaxops._ops.layers.attention import scaled_dot_product_attention
from jaxops._ops.layers.dense import bilinear, linear
from jaxops._ops.layers.dropout import dropout, dropout2d
from jaxops._ops.layers.lookup import embedding, one_hot
from jaxops._ops.layers.masks import sequence_mask
from jaxops._ops.losses.binary import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    log_loss,
    sigmoid_focal_loss,
)
from jaxops._ops.losses.classification import cross_entropy, nll_loss, softmax_with_cross_entropy
from jaxops._ops.losses.ctc import ctc_loss
from jaxops._ops.losses.dice import dice_loss
from jaxops._ops.losses.distributions import kl_div, label_smooth
from jaxops._ops.losses.likelihoods import gaussian_nll_loss, poisson_nll_loss
from jaxops._ops.losses.margins import cosine_embedding_loss, hinge_embedding_loss, soft_margin_loss
from jaxops._ops.losses.regression import (
    l1_loss,
    margin_ranking_loss,
    mse_loss,
    smooth_l1_loss,
    square_error_cost,
)
from jaxops._ops.losses.triplets import triplet_margin_loss
from jaxops._ops.normalisation.channels import batch_norm, group_norm, instance_norm
from jaxops._ops.normalisation.local_response import local_response_norm
from jaxops._ops.normalisation.rows import layer_norm, rms_norm
from jaxops._ops.norms.lengths import pairwise_distance
from jaxops._ops.norms.unit_vectors import cosine_similarity, normalize
from jaxops._ops.recurrent.layers import gru, lstm, simple_rnn
from jaxops._ops.unary.trigonometry import tanh
from jaxops._ops.windows.adaptive import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_avg_pool3d,
    adaptive_max_pool1d,
    adaptive_max_pool2d,
    adaptive_max_pool3d,
)
from jaxops._ops.windows.average_pooling import avg_pool1d, avg_pool2d, avg_pool3d
from jaxops._ops.windows.convolution import conv1d, conv2d, conv3d
from jaxops._ops.windows.max_pooling import max_pool1d, max_pool2d, max_pool3d
from jaxops._ops.windows.patches import fold, unfold
from jaxops._ops.windows.transposed import conv1d_transpose, conv2d_transpose, conv3d_transpose
from jaxops._ops.windows.unpooling import max_unpool2d

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "affine_grid",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "batch_norm",
    "bilinear",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "celu",
    "channel_shuffle",
    "conv1d",
    "conv1d_transpose",
    "conv2d",
    "conv2d_transpose",
    "conv3d",
    "conv3d_transpose",
    "cosine_embedding_loss",
    "cosine_similarity",
    "cross_entropy",
    "ctc_loss",
    "dice_loss",
    "dropout",
    "dropout2d",
    "elu",
    "embedding",
    "fold",
    "gaussian_nll_loss",
    "gelu",
    "glu",
    "grid_sample",
    "group_norm",
    "gru",
    "hardshrink",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "hinge_embedding_loss",
    "instance_norm",
    "interpolate",
    "kl_div",
    "l1_loss",
    "label_smooth",
    "layer_norm",
    "leaky_relu",
    "linear",
    "local_response_norm",
    "log_loss",
    "log_sigmoid",
    "log_softmax",
    "lstm",
    "margin_ranking_loss",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "max_unpool2d",
    "maxout",
    "mish",
    "mse_loss",
    "nll_loss",
    "normalize",
    "one_hot",
    "pad",
    "pairwise_distance",
    "pixel_shuffle",
    "pixel_unshuffle",
    "poisson_nll_loss",
    "prelu",
    "relu",
    "relu6",
    "rms_norm",
    "scaled_dot_product_attention",
    "selu",
    "sequence_mask",
    "sigmoid",
    "sigmoid_focal_loss",
    "silu",
    "simple_rnn",
    "smooth_l1_loss",
    "soft_margin_loss",
    "softmax",
    "softmax_with_cross_entropy",
    "softplus",
    "softshrink",
    "softsign",
    "square_error_cost",
    "swiglu",
    "swish",
    "tanh",
    "tanhshrink",
    "temporal_shift",
    "thresholded_relu",
    "triplet_margin_loss",
    "unfold",
    "upsample",
]
