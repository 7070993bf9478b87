"""PaddlePaddle's tensor ops as pure JAX functions, with checked arguments and sound gradients."""

from jaxops import geometric, linalg, nn
from jaxops._core.indices import check_indices
from jaxops._ops.all_pairs import cdist, pdist
from jaxops._ops.combinatorics import cartesian_prod, combinations, meshgrid
from jaxops._ops.elementwise import add, divide, maximum, minimum, multiply, subtract, where
from jaxops._ops.expansion import (
    broadcast_shape,
    broadcast_tensors,
    broadcast_to,
    expand,
    expand_as,
    tile,
)
from jaxops._ops.gathering import gather, gather_nd, index_select, take_along_axis, topk
from jaxops._ops.joining import concat, split, stack
from jaxops._ops.norms import dist
from jaxops._ops.reductions import amax, amin, logsumexp, max, min, prod, sum
from jaxops._ops.repetition import repeat_interleave
from jaxops._ops.reshaping import assign, flatten, reshape, squeeze, transpose, unsqueeze
from jaxops._ops.scattering import index_add, put_along_axis, scatter, scatter_nd_add
from jaxops._ops.statistics import mean, nanmean, std, var

__all__ = [
    "add",
    "amax",
    "amin",
    "assign",
    "broadcast_shape",
    "broadcast_tensors",
    "broadcast_to",
    "cartesian_prod",
    "cdist",
    "check_indices",
    "combinations",
    "concat",
    "dist",
    "divide",
    "expand",
    "expand_as",
    "flatten",
    "gather",
    "gather_nd",
    "geometric",
    "index_add",
    "index_select",
    "linalg",
    "logsumexp",
    "max",
    "maximum",
    "mean",
    "meshgrid",
    "min",
    "minimum",
    "multiply",
    "nanmean",
    "nn",
    "pdist",
    "prod",
    "put_along_axis",
    "repeat_interleave",
    "reshape",
    "scatter",
    "scatter_nd_add",
    "split",
    "squeeze",
    "stack",
    "std",
    "subtract",
    "sum",
    "take_along_axis",
    "tile",
    "topk",
    "transpose",
    "unsqueeze",
    "var",
    "where",
]
