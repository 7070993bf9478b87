"""The inverse of a matrix on its larger singular values, which `pinv` and `lstsq` share."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.dtypes import cast
from jaxops._core.sizes import Shape, surely_less
from jaxops._ops.linalg.matrices import adjoint
from jaxops._ops.linalg.steps.bases import confirmations, divide_unless, noise_level
from jaxops._ops.linalg.steps.eigh import eigh
from jaxops._ops.linalg.steps.products import dot
from jaxops._ops.linalg.steps.svd import svd
from jaxops._steps.small_products import matmul

_LONGEST_FOR_USUAL_CUTOFF = 128


class Truncated(NamedTuple):
    """Matrices, their reduced SVD in any order, and which singular values count as 0."""

    a: Array
    u: Array
    values: Array
    vh: Array
    is_cut: Array

    @property
    def transposed(self) -> "Truncated":
        """The same for the transposed matrices."""
        return Truncated(self.a.mT, self.vh.mT, self.values, self.u.mT, self.is_cut)


def truncated(a: Array, rcond: Array | float, *, hermitian: bool = False) -> Truncated:
    """Cut the values up to `rcond` times the largest. An array `rcond` has shape (batch, 1)."""
    if hermitian:
        signed, vectors = eigh(a, upper=False)
        u = jnp.where(signed[:, None] < 0, -vectors, vectors)
        values, vh = jnp.where(signed < 0, -signed, signed), adjoint(vectors)
    else:
        u, values, vh = svd(a, vectors="reduced")
    is_cut = (values <= rcond * values.max(1, keepdims=True)) | (values == 0)
    return Truncated(a, u, values, vh, is_cut)


def without_noise(matrix: Truncated) -> Truncated:
    """Also cut the values that are only rounding error.

    Size alone cannot tell: a badly scaled matrix has tiny values that are accurate, and the noise
    of a large one can be hundreds of roundings. So a value stays only if uᴴ A v confirms it, and a
    tiny one must also stand clear of the rounding of that sum's terms.
    """
    a, u, values, vh, is_cut = lax.stop_gradient(matrix)
    misfit, rounding = confirmations(a, u, values, adjoint(vh))
    doubt = misfit + jnp.where(values <= noise_level(values), rounding, 0)
    return matrix._replace(is_cut=is_cut | (values <= 2 * doubt))


def has_usual_cutoff(shape: Shape) -> bool:
    """Whether by default to cut one rounding for each row or column, and not by `without_noise`.

    At 100,000 rows that would be 1% in float32, and would drop real features.
    """
    return all(surely_less(side, _LONGEST_FOR_USUAL_CUTOFF + 1) for side in shape[-2:])


def rank_of(values: Array, is_cut: Array, dtype: Any) -> Array:
    """How many values along the last axis are not cut. For NaN, the highest value of `dtype`."""
    return jnp.where(jnp.isnan(values).any(-1), jnp.iinfo(dtype).max, (~is_cut).sum(-1, dtype))


def _over_values(matrix: Truncated, x: Array) -> Array:
    return divide_unless(matrix.is_cut[:, :, None], x, matrix.values[:, :, None])


def pseudoinverse(matrix: Truncated) -> Array:
    """The pseudoinverses. Derivatives go straight to the matrices, so no tie can spoil them."""
    is_wide = surely_less(*matrix.a.shape[1:])
    return _of_tall(matrix.transposed).mT if is_wide else _of_tall(matrix)


@jax.custom_jvp
def _of_tall(matrix: Truncated) -> Array:
    return matmul(adjoint(matrix.vh), _over_values(matrix, adjoint(matrix.u)))


@_of_tall.defjvp
def _of_tall_jvp(primals: tuple[Truncated], tangents: tuple[Truncated]) -> tuple[Array, Array]:
    # Golub and Pereyra's derivative at constant rank, in an order that makes no (rows, rows) array.
    (matrix,), da = primals, tangents[0].a
    a, inverse = matrix.a, _of_tall(matrix)
    change, gram = dot(inverse, da), dot(inverse, adjoint(inverse))
    in_null_space = adjoint(change) - dot(dot(inverse, a), adjoint(change))
    out_of_range = adjoint(da) - dot(dot(adjoint(da), a), inverse)
    tangent = dot(in_null_space - change, inverse) + dot(gram, out_of_range)
    return inverse, tangent + _across_the_cut(matrix, da)


def _across_the_cut(matrix: Truncated, da: Array) -> Array:
    """What the derivative gains if values that are cut are not 0."""
    _, u, values, vh, is_cut = matrix
    is_across = is_cut[:, :, None] != is_cut[:, None]
    rows, columns = values[:, :, None], values[:, None]
    kept = jnp.where(is_across, jnp.where(is_cut[:, None], rows, columns), 1)
    cut = jnp.where(is_across, jnp.where(is_cut[:, None], columns, rows), 0)
    ratio = cut / kept
    weight = ratio / ((kept - cut) * (kept + cut))
    rotated = dot(dot(adjoint(u), da), adjoint(vh))
    core = cast(weight, da.dtype) * (rotated + cast(ratio, da.dtype) * adjoint(rotated))
    return dot(dot(adjoint(vh), core), adjoint(u))


@jax.custom_jvp
def least_squares(matrix: Truncated, b: Array) -> Array:
    """The pseudoinverses times `b`."""
    # A product with the rounded pseudoinverse would leave a far larger residual.
    return matmul(adjoint(matrix.vh), _over_values(matrix, matmul(adjoint(matrix.u), b)))


@least_squares.defjvp
def _least_squares_jvp(
    primals: tuple[Truncated, Array], tangents: tuple[Truncated, Array]
) -> tuple[Array, Array]:
    # The residual is divided by squared singular values, so it must be that of the accurate
    # solution. Through the pseudoinverse's derivative, the error would be cond² roundings.
    (matrix, b), da, db = primals, tangents[0].a, tangents[1]
    a, inverse, x = matrix.a, pseudoinverse(matrix), least_squares(matrix, b)

    def chain(left: Array, right: Array, z: Array) -> Array:
        """`left @ right @ z`, in an order that makes nothing as large as a tall `b`."""
        is_wide = surely_less(*a.shape[1:])
        return dot(left, dot(right, z)) if is_wide else dot(dot(left, right), z)

    with_residual = dot(adjoint(da), b) - chain(adjoint(da), a, x)
    turn = chain(adjoint(da), adjoint(inverse), x)
    in_null_space = turn - chain(inverse, a, turn)
    tangent = dot(inverse, db) - chain(inverse, da, x) + in_null_space
    tangent += chain(inverse, adjoint(inverse), with_residual)
    return x, tangent + dot(_across_the_cut(matrix, da), b)
