"""PaddlePaddle's tensor ops as pure JAX functions, with checked arguments and correct gradients."""

from jaxops import geometric, linalg, nn, spatial
from jaxops._core.faults import check_indices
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
    multiply,
    remainder,
    subtract,
)
from jaxops._ops.elementwise.closeness import allclose, isclose
from jaxops._ops.elementwise.comparisons import (
    equal,
    greater_equal,
    greater_than,
    less_equal,
    less_than,
    logical_and,
    logical_or,
    logical_xor,
    not_equal,
)
from jaxops._ops.elementwise.coordinates import atan2, complex
from jaxops._ops.elementwise.powers import pow
from jaxops._ops.elementwise.selection import fmax, fmin, masked_fill, maximum, minimum, where
from jaxops._ops.indexing.assignment import index_put
from jaxops._ops.indexing.gathering import (
    gather,
    gather_nd,
    index_sample,
    index_select,
    take_along_axis,
)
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
from jaxops._ops.products.contraction import einsum
from jaxops._ops.products.matrices import addmm, bmm, matmul, mm, mv
from jaxops._ops.products.vectors import cross, dot, outer
from jaxops._ops.reductions.extremes import amax, amin, max, min
from jaxops._ops.reductions.logical import all, any
from jaxops._ops.reductions.means import mean, nanmean
from jaxops._ops.reductions.products import prod
from jaxops._ops.reductions.sums import logsumexp, sum
from jaxops._ops.reductions.variance import std, var
from jaxops._ops.scans.cumulative import cumprod, cumsum, logcumsumexp
from jaxops._ops.search.bisection import searchsorted
from jaxops._ops.search.medians import median
from jaxops._ops.search.sorting import argmax, argmin, argsort, sort
from jaxops._ops.search.top_k import topk
from jaxops._ops.search.unique import bincount, unique
from jaxops._ops.shape.combinations import combinations
from jaxops._ops.shape.diagonals import diag, diagonal, trace, tril, triu
from jaxops._ops.shape.expansion import (
    broadcast_shape,
    broadcast_tensors,
    broadcast_to,
    expand,
    expand_as,
    tile,
)
from jaxops._ops.shape.grids import cartesian_prod, meshgrid
from jaxops._ops.shape.joining import cat, chunk, concat, split, stack, unbind, unstack
from jaxops._ops.shape.reordering import flip, roll
from jaxops._ops.shape.repetition import repeat_interleave
from jaxops._ops.shape.reshaping import (
    assign,
    clone,
    flatten,
    reshape,
    squeeze,
    unsqueeze,
    view,
    view_as,
)
from jaxops._ops.shape.slicing import slice, strided_slice
from jaxops._ops.shape.transposing import moveaxis, permute, t, transpose
from jaxops._ops.unary.complex_parts import as_complex, as_real, imag, real
from jaxops._ops.unary.exponentials import erf, exp, expm1, log, log1p, log2, log10
from jaxops._ops.unary.powers import abs, reciprocal, rsqrt, sign, sqrt, square
from jaxops._ops.unary.predicates import isfinite, isinf, isnan, logical_not
from jaxops._ops.unary.rounding import ceil, clip, floor, nan_to_num, round
from jaxops._ops.unary.trigonometry import acos, asin, atan, cos, cosh, sin, sinh, tan, tanh

__all__ = [
    "abs",
    "acos",
    "add",
    "add_n",
    "addmm",
    "all",
    "allclose",
    "amax",
    "amin",
    "any",
    "arange",
    "argmax",
    "argmin",
    "argsort",
    "as_complex",
    "as_real",
    "asin",
    "assign",
    "atan",
    "atan2",
    "bincount",
    "bmm",
    "broadcast_shape",
    "broadcast_tensors",
    "broadcast_to",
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
    "cos",
    "cosh",
    "cross",
    "cumprod",
    "cumsum",
    "diag",
    "diagonal",
    "dist",
    "divide",
    "dot",
    "einsum",
    "empty",
    "empty_like",
    "equal",
    "erf",
    "exp",
    "expand",
    "expand_as",
    "expm1",
    "eye",
    "flatten",
    "flip",
    "floor",
    "floor_divide",
    "fmax",
    "fmin",
    "full",
    "full_like",
    "gather",
    "gather_nd",
    "geometric",
    "greater_equal",
    "greater_than",
    "imag",
    "index_add",
    "index_put",
    "index_sample",
    "index_select",
    "inverse",
    "isclose",
    "isfinite",
    "isinf",
    "isnan",
    "lerp",
    "less_equal",
    "less_than",
    "linalg",
    "linspace",
    "log",
    "log1p",
    "log2",
    "log10",
    "logcumsumexp",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "logsumexp",
    "masked_fill",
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
    "moveaxis",
    "multiply",
    "mv",
    "nan_to_num",
    "nanmean",
    "native_library",
    "nn",
    "nonzero",
    "norm",
    "not_equal",
    "ones",
    "ones_like",
    "outer",
    "pdist",
    "permute",
    "pow",
    "prod",
    "put_along_axis",
    "real",
    "reciprocal",
    "remainder",
    "repeat_interleave",
    "reshape",
    "roll",
    "round",
    "rsqrt",
    "scale",
    "scatter",
    "scatter_nd",
    "scatter_nd_add",
    "searchsorted",
    "sign",
    "sin",
    "sinh",
    "slice",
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
    "tile",
    "to_tensor",
    "topk",
    "trace",
    "transpose",
    "tril",
    "triu",
    "unbind",
    "unique",
    "unsqueeze",
    "unstack",
    "use_implementation",
    "var",
    "view",
    "view_as",
    "where",
    "zeros",
    "zeros_like",
]
