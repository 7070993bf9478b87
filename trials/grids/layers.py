"""Attention, embeddings and norms."""

from collections.abc import Iterator

import numpy as np

from trials.calls import BOTH, LINE, Call, grid, normal, probabilities


def _layers() -> Iterator[Call]:
    keep = (probabilities(2, 1, 3, 5) < 0.7) | (np.arange(5) == 0)
    for heads in (4, 2, 1):
        operands = normal(2, 3, 4, 8), normal(2, 5, heads, 8), normal(2, 5, heads, 8)
        for masking in ({"attn_mask": [None, keep, normal(2, 4, 3, 5)]}, {"is_causal": [True]}):
            yield from grid(
                "F.scaled_dot_product_attention", *operands, scale=[None, 0.7], **masking
            )
    yield from grid(
        "F.embedding",
        np.array([[0, 3, 3], [4, 3, 1]]),
        normal(5, 4),
        padding_idx=[None, 1, -1],
        scale_grad_by_freq=BOTH,
    )
    yield from grid("F.layer_norm", LINE, 7, weight=[None, normal(7)], bias=[None, normal(7)])
    yield from grid("F.layer_norm", LINE, [4, 7], normal(28), normal(28), epsilon=[1e-5, 0.5])


CALLS = [*_layers()]
