"""The fused attention that Paddle's GPU builds save. Its CPU build saves plain products."""

from jax import Array

import jaxops
from jaxops._models.interpreter import Run
from jaxops._models.operands import Tensor, Unchanged
from jaxops._models.registry import translates
from jaxops.nn import functional as F


@translates("flash_attn", ignores=["return_softmax", "rng_name"])
def flash_attn(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    _seed: Unchanged,
    mask: Tensor,
    *,
    dropout: float,
    causal: bool,
    is_test: bool,
    run: Run,
) -> Array:
    """A causal mask lets the last query see the last key."""
    lengths = query.shape[1], key.shape[1]
    if causal and lengths[0] != lengths[1]:
        if mask is not None:
            raise ValueError("a mask and causal=True go together only if the lengths are equal.")
        mask, causal = jaxops.tril(jaxops.ones(lengths, "bool"), lengths[1] - lengths[0]), False
    draws = (run.training or not is_test) and dropout > 0
    return F.scaled_dot_product_attention(
        query, key, value, mask, dropout, causal, draws, dropout_key=run.key() if draws else None
    )


@translates("memory_efficient_attention")
def memory_efficient_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor,
    query_starts: Unchanged,
    key_starts: Unchanged,
    causal_diagonal: Unchanged,
    key_lengths: Unchanged,
    _longest_query: Unchanged,
    _longest_key: Unchanged,
    *,
    causal: bool,
    dropout_p: float,
    scale: float,
    is_test: bool,
    run: Run,
) -> Array:
    """A causal mask lets the first query see the first key. A negative `scale` is the default."""
    if any(x is not None for x in (query_starts, key_starts, causal_diagonal, key_lengths)):
        raise ValueError("sequences that are packed into one item are not supported.")
    draws = (run.training or not is_test) and dropout_p > 0
    return F.scaled_dot_product_attention(
        *(query, key, value, bias, dropout_p, causal, draws),
        scale=None if scale < 0 else scale,
        dropout_key=run.key() if draws else None,
    )
