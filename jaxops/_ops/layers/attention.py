"""Scaled dot-product attention, with masks, dropout and grouped-query heads."""

from __future__ import annotations

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, as_array, as_flag, as_fraction, as_number
from jaxops._core.asserts import assert_axis_size, assert_rank, assert_real, assert_shape
from jaxops._core.broadcasting import check_expands, with_rank
from jaxops._core.chunking import MAPPED, chunked_under_vmap
from jaxops._core.dtypes import DType, accumulation_dtype, cast, common_dtype, float_dtype
from jaxops._core.errors import error, op
from jaxops._core.scalars import number_like
from jaxops._core.sharing import recomputed
from jaxops._core.sizes import Size
from jaxops._core.staging import compiled
from jaxops._ops.layers.dropout import as_dropout_key, drop
from jaxops._steps.softmax import softmax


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

    A query that attends to no key gives zeros. Such a query, a key that no query attends to, and
    that key's value are padding, and may hold NaN. Scores are kept in at least float32.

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
    dropout = dropout if as_flag(training, "training") else 0.0
    return _attend(
        q,
        k,
        v,
        mask,
        as_dropout_key(dropout_key, "dropout_key") if dropout else None,
        dropout=dropout,
        is_causal=as_flag(is_causal, "is_causal"),
        scale=None if scale is None else as_number(scale, "scale"),
        dtype=float_dtype(common_dtype(q, k, v)),
    )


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
@chunked_under_vmap(lambda q, k, v, mask, _: (q, k, v) if mask is MAPPED else ())
def _attend(
    q: Array,
    k: Array,
    v: Array,
    mask: Array | None,
    random_key: Array | None,
    *,
    dropout: float,
    is_causal: bool,
    scale: float | None,
    dtype: DType,
) -> Array:
    shape = (*q.shape[:-1], v.shape[-1])
    if 0 in (*shape, k.shape[-3]):
        return jnp.zeros(shape, dtype)
    # Heads come first, as (batch, group, head within it, length, dim).
    length, groups = k.shape[-3:-1]
    q = _split_head_groups(cast(with_rank(q, 4), dtype).swapaxes(1, 2), groups)
    mask = None if mask is None else _split_head_groups(with_rank(mask, 4), groups)
    visible = mask if mask is None or mask.dtype == bool else mask != -jnp.inf
    if is_causal:
        causal = with_rank(jnp.tri(q.shape[3], length, dtype=bool), 5)
        visible = causal if visible is None else visible & causal
    q = q if visible is None else jnp.where(visible.any(4, keepdims=True), q, 0)
    is_seen = None if visible is None else visible.any((2, 3))[..., None]
    wide = accumulation_dtype(dtype)
    scores = _product_with_seen("bghqd,bgkd->bghqk", q, k, is_seen)
    size = number_like(jax.core.max_dim(q.shape[4], 1), scores)
    scores = scores * (lax.rsqrt(size) if scale is None else scale)
    scores = scores if mask is None or mask.dtype == bool else scores + cast(mask, wide)
    scores = scores if visible is None else jnp.where(visible, scores, -jnp.inf)
    weights = softmax(scores, axis=4, log=False)
    if random_key is not None:
        weights = drop(weights, random_key, dropout, weights.shape)
    out = _product_with_seen("bghqk,bgkd->bghqd", cast(weights, dtype), v, is_seen)
    return cast(out, dtype).transpose(0, 3, 1, 2, 4).reshape(shape)


def _product_with_seen(equation: str, a: Array, x: Array, is_seen: Array | None) -> Array:
    """An einsum with keys or values `x`, whose unseen rows count as 0 even if they hold NaN."""

    def product(a: Array, x: Array, is_seen: Array | None) -> Array:
        x = cast(with_rank(x, 4), a.dtype).swapaxes(1, 2)
        x = x if is_seen is None else jnp.where(is_seen, x, 0)
        return jnp.einsum(equation, a, x, preferred_element_type=accumulation_dtype(x.dtype))

    return recomputed(product)(a, x, is_seen)


def _split_head_groups(x: Array, groups: Size) -> Array:
    """Split axis 1, which holds the heads or has size 1, into (group, head within the group)."""
    groups = 1 if x.shape[1] == 1 else groups
    return x.reshape(x.shape[0], groups, x.shape[1] // groups, *x.shape[2:])
