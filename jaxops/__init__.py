"""PaddlePaddle's tensor ops as pure JAX functions, with checked arguments and correct gradients."""

from jaxops import fft, geometric, linalg, nn, signal, spatial, vision
from jaxops._core.faults import check_indices
from jaxops._models.loading import from_paddle, load_model
from jaxops._models.model import Model
from jaxops._native.choice import native_library, use_implementation
from jaxops._ops.creation.conversion import cast, to_tensor
from jaxops._ops.creation.filling import (
    empty,
    empty_like,
    full,
    full_like,
    ones,
    ones_like,
    zeros,
    zeros_like,
)
from jaxops._ops.creation.sequences import arange, eye, linspace
from jaxops._ops.distances.all_pairs import cdist, pdist
from jaxops._ops.elementwise.affine import scale
from jaxops._ops.elementwise.arithmetic import (
    add,
    add_n,
    divide,
    floor_divide,
    lerp,
    mul,
    multiply,
    remainder,
    subtract,
)
from jaxops._ops.elementwise.bitwise import bitwise_and, bitwise_not, bitwise_or, bitwise_xor
from jaxops._ops.elementwise.closeness import allclose, equal_all, isclose
from jaxops._ops.elementwise.comparisons import (
    equal,
    greater_equal,
    greater_than,
    heaviside,
    less_equal,
    less_than,
    logical_and,
    logical_or,
    logical_xor,
    not_equal,
)
from jaxops._ops.elementwise.coordinates import atan2, complex, hypot, polar
from jaxops._ops.elementwise.powers import logaddexp, pow
from jaxops._ops.elementwise.selection import fmax, fmin, masked_fill, maximum, minimum, where
from jaxops._ops.indexing.assignment import index_fill, index_put
from jaxops._ops.indexing.gathering import (
    gather,
    gather_nd,
    index_sample,
    index_select,
    take_along_axis,
)
from jaxops._ops.indexing.masked_writing import masked_scatter
from jaxops._ops.indexing.masking import masked_select, nonzero
from jaxops._ops.indexing.scattering import (
    index_add,
    put_along_axis,
    scatter,
    scatter_nd,
    scatter_nd_add,
)
from jaxops._ops.linalg.systems import inverse
from jaxops._ops.linalg.triangular import cholesky
from jaxops._ops.norms.lengths import dist
from jaxops._ops.norms.matrices import norm
from jaxops._ops.products.contraction import einsum, tensordot
from jaxops._ops.products.matrices import addmm, bmm, matmul, mm, mv
from jaxops._ops.products.vectors import cross, dot, kron, outer
from jaxops._ops.reductions.extremes import amax, amin, max, min
from jaxops._ops.reductions.logical import all, any, count_nonzero
from jaxops._ops.reductions.means import mean, nanmean
from jaxops._ops.reductions.products import prod
from jaxops._ops.reductions.sums import logsumexp, nansum, sum
from jaxops._ops.reductions.variance import std, var
from jaxops._ops.scans.cumulative import cumprod, cumsum, logcumsumexp
from jaxops._ops.scans.differences import diff
from jaxops._ops.scans.extremes import cummax, cummin
from jaxops._ops.scans.integrals import cumulative_trapezoid, trapezoid
from jaxops._ops.search.bisection import bucketize, searchsorted
from jaxops._ops.search.counting import bincount
from jaxops._ops.search.histograms import histogram
from jaxops._ops.search.medians import median
from jaxops._ops.search.membership import isin
from jaxops._ops.search.quantiles import quantile
from jaxops._ops.search.selection import kthvalue, mode
from jaxops._ops.search.sorting import argmax, argmin, argsort, sort
from jaxops._ops.search.top_k import topk
from jaxops._ops.search.unique import unique, unique_consecutive
from jaxops._ops.shape.combinations import combinations
from jaxops._ops.shape.diagonals import diag, diag_embed, diagonal, trace, tril, triu
from jaxops._ops.shape.expansion import (
    broadcast_shape,
    broadcast_tensors,
    broadcast_to,
    expand,
    expand_as,
    tile,
)
from jaxops._ops.shape.grids import cartesian_prod, meshgrid
from jaxops._ops.shape.joining import (
    cat,
    chunk,
    concat,
    hstack,
    split,
    stack,
    unbind,
    unstack,
    vstack,
)
from jaxops._ops.shape.reordering import flip, roll, rot90
from jaxops._ops.shape.repetition import repeat_interleave
from jaxops._ops.shape.reshaping import (
    assign,
    clone,
    flatten,
    reshape,
    squeeze,
    unflatten,
    unsqueeze,
    view,
    view_as,
)
from jaxops._ops.shape.slicing import slice, slice_scatter, strided_slice
from jaxops._ops.shape.transposing import moveaxis, permute, t, transpose
from jaxops._ops.shape.triangle_indices import tril_indices, triu_indices
from jaxops._ops.unary.complex_parts import angle, as_complex, as_real, conj, imag, real
from jaxops._ops.unary.exponentials import erf, erfinv, exp, expm1, log, log1p, log2, log10, logit
from jaxops._ops.unary.powers import abs, neg, reciprocal, rsqrt, sign, sqrt, square
from jaxops._ops.unary.predicates import isfinite, isinf, isnan, logical_not
from jaxops._ops.unary.rounding import ceil, clip, floor, frac, nan_to_num, round, trunc
from jaxops._ops.unary.special import digamma, i0, i0e, i1, i1e, lgamma
from jaxops._ops.unary.trigonometry import (
    acos,
    acosh,
    asin,
    asinh,
    atan,
    atanh,
    cos,
    cosh,
    sin,
    sinh,
    tan,
    tanh,
)

__all__ = [
    "Model",
    "abs",
    "acos",
    "acosh",
    "add",
    "add_n",
    "addmm",
    "all",
    "allclose",
    "amax",
    "amin",
    "angle",
    "any",
    "arange",
    "argmax",
    "argmin",
    "argsort",
    "as_complex",
    "as_real",
    "asin",
    "asinh",
    "assign",
    "atan",
    "atan2",
    "atanh",
    "bincount",
    "bitwise_and",
    "bitwise_not",
    "bitwise_or",
    "bitwise_xor",
    "bmm",
    "broadcast_shape",
    "broadcast_tensors",
    "broadcast_to",
    "bucketize",
    "cartesian_prod",
    "cast",
    "cat",
    "cdist",
    "ceil",
    "check_indices",
    "cholesky",
    "chunk",
    "clip",
    "clone",
    "combinations",
    "complex",
    "concat",
    "conj",
    "cos",
    "cosh",
    "count_nonzero",
    "cross",
    "cummax",
    "cummin",
    "cumprod",
    "cumsum",
    "cumulative_trapezoid",
    "diag",
    "diag_embed",
    "diagonal",
    "diff",
    "digamma",
    "dist",
    "divide",
    "dot",
    "einsum",
    "empty",
    "empty_like",
    "equal",
    "equal_all",
    "erf",
    "erfinv",
    "exp",
    "expand",
    "expand_as",
    "expm1",
    "eye",
    "fft",
    "flatten",
    "flip",
    "floor",
    "floor_divide",
    "fmax",
    "fmin",
    "frac",
    "from_paddle",
    "full",
    "full_like",
    "gather",
    "gather_nd",
    "geometric",
    "greater_equal",
    "greater_than",
    "heaviside",
    "histogram",
    "hstack",
    "hypot",
    "i0",
    "i0e",
    "i1",
    "i1e",
    "imag",
    "index_add",
    "index_fill",
    "index_put",
    "index_sample",
    "index_select",
    "inverse",
    "isclose",
    "isfinite",
    "isin",
    "isinf",
    "isnan",
    "kron",
    "kthvalue",
    "lerp",
    "less_equal",
    "less_than",
    "lgamma",
    "linalg",
    "linspace",
    "load_model",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "logcumsumexp",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "logit",
    "logsumexp",
    "masked_fill",
    "masked_scatter",
    "masked_select",
    "matmul",
    "max",
    "maximum",
    "mean",
    "median",
    "meshgrid",
    "min",
    "minimum",
    "mm",
    "mode",
    "moveaxis",
    "mul",
    "multiply",
    "mv",
    "nan_to_num",
    "nanmean",
    "nansum",
    "native_library",
    "neg",
    "nn",
    "nonzero",
    "norm",
    "not_equal",
    "ones",
    "ones_like",
    "outer",
    "pdist",
    "permute",
    "polar",
    "pow",
    "prod",
    "put_along_axis",
    "quantile",
    "real",
    "reciprocal",
    "remainder",
    "repeat_interleave",
    "reshape",
    "roll",
    "rot90",
    "round",
    "rsqrt",
    "scale",
    "scatter",
    "scatter_nd",
    "scatter_nd_add",
    "searchsorted",
    "sign",
    "signal",
    "sin",
    "sinh",
    "slice",
    "slice_scatter",
    "sort",
    "spatial",
    "split",
    "sqrt",
    "square",
    "squeeze",
    "stack",
    "std",
    "strided_slice",
    "subtract",
    "sum",
    "t",
    "take_along_axis",
    "tan",
    "tanh",
    "tensordot",
    "tile",
    "to_tensor",
    "topk",
    "trace",
    "transpose",
    "trapezoid",
    "tril",
    "tril_indices",
    "triu",
    "triu_indices",
    "trunc",
    "unbind",
    "unflatten",
    "unique",
    "unique_consecutive",
    "unsqueeze",
    "unstack",
    "use_implementation",
    "var",
    "view",
    "view_as",
    "vision",
    "vstack",
    "where",
    "zeros",
    "zeros_like",
]
