"""Records of the distances between all pairs."""

from typing import Any

import numpy as np

from jaxops._core.records import B, Call, Record, Refusal, floats

_ORDERS = (0, 0.5, 1, 3, np.inf)
_REAL_ONLY = {"complex64": "defined for real coordinates, as in Paddle"}


def cdist(x: Any, y: Any, p: float = 2, compute_mode: str = "", squared: bool = False) -> Any:
    """The reference distance matrix."""
    differences = x[..., :, None, :] * 1.0 - y[..., None, :, :]
    if not differences.size:
        return differences.sum(-1)
    return np.linalg.norm(differences, p, axis=-1) ** (1 + squared)


RECORDS = [
    Record(
        "cdist",
        cdist,
        Call(floats(B, 3), floats(4, 3)),
        [
            *(Call(floats(2, 1, 3, 4), floats(3, 2, 4), p) for p in _ORDERS),
            Call(floats(3, 2), floats(4, 2), 2, "USE_MM_FOR_EUCLID_DIST"),
            Call(floats(3, 0), floats(2, 0), np.inf),
            Call(floats(3, 2), floats(4, 2), squared=True),
        ],
        [
            Refusal(Call(floats(2, 3), floats(2, 0)), ValueError, "features of x"),
            Refusal(Call(floats(3), floats(2, 3)), ValueError, "x must be at least 2-D"),
            Refusal(Call(floats(2, 3), floats(2, 3), -1), ValueError, "p must be at least 0"),
            Refusal(Call(floats(2, 1, 3), floats(3, 1, 3)), ValueError, "the batch of x"),
        ],
        large=[Call(floats(601, 24), floats(130, 24), p) for p in (2, np.inf)],
        refuses=_REAL_ONLY,
    ),
    Record(
        "pdist",
        lambda x, p=2, **more: cdist(x, x, p, **more)[..., *np.triu_indices(x.shape[-2], 1)],
        Call(floats(B, 3)),
        [
            Call(floats(4, 2), 1.5),
            Call(floats(4, 2), np.inf),
            Call(floats(1, 2)),
            Call(floats(2, 1, 4, 2), squared=True),
        ],
        [
            Refusal(Call(floats(2)), ValueError, "x must be at least 2-D"),
            Refusal(Call(floats(2, 2), 1, squared=True), ValueError, "needs p=2"),
            Refusal(Call(floats(65537, 1)), ValueError, "limit"),
        ],
        large=[Call(floats(601, 12))],
        refuses=_REAL_ONLY,
    ),
]
