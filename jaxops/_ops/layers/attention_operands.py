"""What the steps of attention take and give."""

from typing import Any, NamedTuple


class Operands(NamedTuple):
    """Arrays as the op takes them, with four axes. `seed` holds a Threefry key for each query."""

    q: Any
    k: Any
    v: Any
    mask: Any = None
    seed: Any = None


class Attention(NamedTuple):
    """All that is static."""

    is_causal: bool
    scale: float | None
    precision: str
    dropout: float = 0.0


class Statistics(NamedTuple):
    """Each query's largest score, and its sum of `exp(score - largest)`: (batch, heads, length)."""

    maxima: Any
    totals: Any
