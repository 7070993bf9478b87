"""Linear systems, decompositions, determinants and ranks."""

from typing import Any

import jax
import jax.numpy as jnp

import jaxops
from jaxops import linalg
from jaxops._core.dtypes import accumulation_dtype
from jaxops._core.sizes import surely_less
from jaxops._models.detached import Detached, as_concrete
from jaxops._models.interpreter import Run
from jaxops._models.operands import Number, Tensor
from jaxops._models.registry import translates
from jaxops._models.translations.elementwise import unary

translates("inverse")(unary(linalg.inv))
translates("det")(unary(linalg.det))
translates("slogdet")(unary(linalg.slogdet))
translates("svdvals")(unary(linalg.svdvals))
translates("eigvals")(unary(jnp.linalg.eigvals))


@translates("slogdet_v2", results=2)
def slogdet_pair(x: Tensor) -> Any:
    """Signs and logarithms as two results. Those are real for complex matrices too."""
    signs, logarithms = jaxops.unbind(linalg.slogdet(x))
    return signs, jaxops.real(logarithms)


@translates("solve")
def solve(x: Tensor, y: Tensor) -> Any:
    """`left=False` is saved as transposes."""
    return linalg.solve(x, y)


@translates("triangular_solve")
def triangular_solve(
    x: Tensor, y: Tensor, *, upper: bool, transpose: bool, unitriangular: bool
) -> Any:
    """A system whose matrix is `x`."""
    return linalg.triangular_solve(x, y, upper, transpose, unitriangular)


@translates("cholesky")
def cholesky(x: Tensor, *, upper: bool) -> Any:
    """The factor."""
    return linalg.cholesky(x, upper)


@translates("cholesky_solve")
def cholesky_solve(x: Tensor, y: Tensor, *, upper: bool) -> Any:
    """A system whose factor is `y`."""
    return linalg.cholesky_solve(x, y, upper)


@translates("lu", results=3)
def lu(x: Tensor, *, pivot: bool) -> Any:
    """Factors, pivots and infos."""
    return tuple(linalg.lu(x, pivot, get_infos=True))


@translates("lu_unpack", results=3)
def lu_unpack(x: Tensor, y: Tensor, *, unpack_ludata: bool, unpack_pivots: bool) -> Any:
    """P, L and U."""
    return tuple(linalg.lu_unpack(x, y, unpack_ludata, unpack_pivots))


@translates("lu_solve")
def lu_solve(b: Tensor, lu: Tensor, pivots: Tensor, *, trans: str) -> Any:
    """A system that `lu` has factored."""
    return linalg.lu_solve(b, lu, pivots, trans)


@translates("qr", results=2)
def qr(x: Tensor, *, mode: str) -> Any:
    """In mode "r", Q is empty."""
    found = linalg.qr(x, mode)
    return (jaxops.zeros([0], x.dtype), found) if mode == "r" else tuple(found)


@translates("svd", results=3)
def svd(x: Tensor, *, full_matrices: bool, run: Run) -> Any:
    """Norms and condition numbers read only the values."""
    if run.is_read(0) or run.is_read(2):
        return tuple(linalg.svd(x, full_matrices))
    return None, linalg.svdvals(x), None


@translates("eigh", results=2)
def eigh(x: Tensor, *, UPLO: str) -> Any:
    """Values and vectors."""
    return tuple(linalg.eigh(x, UPLO))


@translates("eigvalsh", ignores=["is_test"])
def eigvalsh(x: Tensor, *, uplo: str) -> Any:
    """The op's second result, the vectors, is only for its gradient."""
    return linalg.eigvalsh(x, uplo)


@translates("eig", results=2)
def eig(x: Tensor) -> Any:
    """No public op takes general matrices. JAX's gives the vectors no gradient, and says so."""
    return tuple(jnp.linalg.eig(x))


@translates("lstsq", results=4)
def lstsq(x: Detached, y: Detached, rcond: Number, *, driver: str, run: Run) -> Any:
    """Two drivers give residuals only if every tall matrix has full rank."""
    if not run.is_read(1):
        return tuple(linalg.lstsq(x, y, rcond, driver, size=0))
    if driver in ("gelsd", "gelss") and x.ndim > 1 and surely_less(x.shape[-1], x.shape[-2]):
        as_concrete(x, "x")
    return tuple(linalg.lstsq(x, y, rcond, driver))


@translates("matrix_power")
def matrix_power(x: Tensor, *, n: int) -> Any:
    """`n` may be negative."""
    return linalg.matrix_power(x, n)


def _default_rtol(x: Any) -> Any:
    """Paddle's, which for large matrices is above that of `matrix_rank`."""
    epsilon = jnp.finfo(jax.dtypes.canonicalize_dtype(accumulation_dtype(x.dtype))).eps
    return jax.core.max_dim(*x.shape[-2:]) * float(epsilon)


@translates("matrix_rank")
def matrix_rank(x: Tensor, *, tol: Any, use_default_tol: bool, hermitian: bool) -> Any:
    """With a tolerance that is a number."""
    if use_default_tol:
        return linalg.matrix_rank(x, hermitian=hermitian, rtol=_default_rtol(x))
    return linalg.matrix_rank(x, tol, hermitian)


@translates("matrix_rank_tol")
def matrix_rank_tol(x: Tensor, tol: Tensor, *, use_default_tol: bool, hermitian: bool) -> Any:
    """With a tolerance that is a tensor."""
    return matrix_rank(x, tol=tol, use_default_tol=use_default_tol, hermitian=hermitian)


@translates("matrix_rank_atol_rtol")
def matrix_rank_atol_rtol(x: Tensor, atol: Tensor, rtol: Tensor, *, hermitian: bool) -> Any:
    """A positive `atol` switches the default `rtol` off."""
    if rtol is None:
        rtol = jaxops.where(jaxops.greater_than(atol, 0), 0.0, _default_rtol(x))
    return linalg.matrix_rank(x, hermitian=hermitian, atol=atol, rtol=rtol)
