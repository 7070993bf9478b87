"""Scaled dot-product attention, with masks, dropout and grouped-query heads."""

from __future__ import annotations

import jax
import jax.numpy as jnp
from jax import Array

from jaxops._core.arguments import ArrayLike, as_array, as_flag, as_fraction, as_number
from jaxops._core.asserts import assert_axis_size, assert_rank, assert_real, assert_shape
from jaxops._core.broadcasting import check_expands, with_rank
from jaxops._core.dtypes import DType, cast, common_dtype, float_dtype
from jaxops._core.errors import error, op
from jaxops._core.recomputing import recomputed, saving_only
from jaxops._core.staging import compiled
from jaxops._core.surrogates import show_to_checkify
from jaxops._numerics.sums import matmul_precision
from jaxops._ops.layers.attention_operands import Attention, Operands
from jaxops._ops.layers.attention_steps import attend
from jaxops._ops.layers.dropout import as_dropout_key


@op
def scaled_dot_product_attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    attn_mask: ArrayLike | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    training: bool = True,
    name: str | None = None,
    *,
    scale: float | None = None,
    enable_gqa: bool = True,
    dropout_key: Array | None = None,
) -> Array:
    """`softmax(query @ key.T * scale + attn_mask) @ value`, for each head.

    A query that attends to no key gives zeros. What a query cannot see never reaches its result or
    its derivatives, not even NaN. Scores are kept in at least float32, and never all at once.

    Args:
        query: Real, of shape (batch, length, heads, dim). All three may lack the batch axis.
        key: Of shape (batch, keys, groups, dim). Each group serves `heads // groups` adjacent
            heads.
        value: Of shape (batch, keys, groups, value_dim).
        attn_mask: None, or an array that broadcasts to (batch, heads, length, keys). A boolean one
            is true where a query may attend. A float one is added to the scores, and gets a
            gradient.
        dropout_p: Static. The probability of dropping an attention weight, if `training`.
        is_causal: Static. Whether query i sees only keys 0 to i, besides what the mask says.
        training: Static.
        scale: Static; `1 / sqrt(dim)` by default.
        enable_gqa: Static. False requires as many groups as heads.
        dropout_key: The random key, which dropout needs.

    Returns:
        An array of shape (batch, length, heads, value_dim).

    Examples:
        >>> F = jaxops.nn.functional
        >>> zeros, values = jnp.zeros((2, 1, 1)), jnp.array([[[2.0]], [[4.0]]])
        >>> F.scaled_dot_product_attention(zeros, zeros, values, is_causal=True).tolist()
        [[[2.0]], [[3.0]]]
    """
    q, k, v = as_array(query, "query"), as_array(key, "key"), as_array(value, "value")
    _check_shapes(q, k, v, as_flag(enable_gqa, "enable_gqa"))
    mask = None if attn_mask is None else as_array(attn_mask, "attn_mask")
    if mask is not None:
        if mask.dtype != bool and not jnp.issubdtype(mask.dtype, jnp.floating):
            raise error(
                TypeError,
                f"attn_mask must be boolean or a real float, got {mask.dtype}. For ones and "
                "zeros, pass `attn_mask != 0`.",
            )
        batch = q.shape[0] if q.ndim == 4 else 1
        check_expands(mask.shape, (batch, q.shape[-2], q.shape[-3], k.shape[-3]), "attn_mask")
    dropout = as_fraction(dropout_p, "dropout_p")
    scale = None if scale is None else as_number(scale, "scale")
    how, seed = Attention(as_flag(is_causal, "is_causal"), scale, matmul_precision()), None
    if as_flag(training, "training") and dropout:
        random_key = as_dropout_key(dropout_key, "dropout_key")
        # A Threefry key for each query, so that the backward pass draws the same in any grouping
        # of the queries. The draws of an RBG key depend on the `vmap`s around it.
        seed = jax.random.bits(random_key, (q.shape[-3], 2), jnp.uint32)
        how = how._replace(dropout=dropout)
    return _attend(Operands(q, k, v, mask, seed), how=how, dtype=float_dtype(common_dtype(q, k, v)))


def _check_shapes(q: Array, k: Array, v: Array, may_group: bool) -> None:
    assert_rank(q, "query", 3, 4)
    for name, x in (("query", q), ("key", k), ("value", v)):
        assert_real(x, name)
        assert_rank(x, name, q.ndim)
    for axis in (0, -1) if q.ndim == 4 else (-1,):
        assert_axis_size(k, "key", axis, q.shape[axis], f"to fit query of shape {q.shape}")
    assert_shape(v, "value", (*k.shape[:-1], v.shape[-1]), f"to fit key of shape {k.shape}")
    heads, groups = q.shape[-2], k.shape[-2]
    if heads != groups and (not may_group or groups == 0 or heads % groups != 0):
        expected = "a divisor of" if may_group else "with enable_gqa=False, as many as"
        raise error(
            ValueError,
            f"key of shape {k.shape} has {groups} heads, but needs {expected} the {heads} of "
            "query.",
        )


@compiled
@saving_only(attend.name)
def _attend(x: Operands, *, how: Attention, dtype: DType) -> Array:
    shape = (*x.q.shape[:-1], x.v.shape[-1])
    if 0 in (*shape, x.k.shape[-3]):
        return jnp.zeros(shape, dtype)

    def run(x: Operands) -> Array:
        q, k, v = (cast(with_rank(a, 4), dtype) for a in x[:3])
        mask = None if x.mask is None else with_rank(x.mask, 4)
        return attend(Operands(q, k, v, mask, x.seed), how=how)[0]

    # A scan would save reshaped or cast keys and values for each of its steps.
    are_kept = all((a.ndim, a.dtype) == (4, dtype) for a in (x.k, x.v))
    result = (run if are_kept else recomputed(run))(x)
    show_to_checkify([result])
    return cast(result, dtype).reshape(shape)
