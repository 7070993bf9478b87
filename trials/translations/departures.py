"""Where a loaded program may differ from Paddle's eager call."""

from collections.abc import Callable

import numpy as np

from trials.calls import Call
from trials.libraries import floats_of
from trials.options import agree

# Paddle's gradient of these can be missing or wrong, or is spread over a triangle that is not read.
# Ours must then agree with finite differences.
TRUE_GRADIENTS = {
    *("batch_norm", "group_norm", "instance_norm", "layer_norm", "max_unpool1d", "max_unpool2d"),
    *("cholesky", "cholesky_solve", "det", "eigh", "eigvalsh", "lu", "pinv", "triangular_solve"),
    *("pairwise_distance", "prod", "softmax_with_cross_entropy", "vector_norm"),
    *("index_fill", "index_select", "masked_fill", "put_along_axis", "scatter"),
    *("count_nonzero", "cumulative_trapezoid", "diag_embed", "full_like", "to_tensor", "trapezoid"),
}
# Paddle's saved program gives other values than its eager call. Ours must then be the program's.
CHANGED_BY_SAVING = {"batch_norm", "dropout", "empty", "empty_like", "scatter_nd_add"}


def name_of(call: Call) -> str:
    """The op's name without its module."""
    return call.op.rpartition(".")[2]


def other_values(call: Call, ours: list[np.ndarray], theirs: list[np.ndarray]) -> str | None:
    """Why the values of this call may differ as they do."""
    name, floats = name_of(call), list(floats_of(call).values())
    is_finite = all(np.isfinite(x).all() for x in floats)
    pairs = list(zip(ours, theirs, strict=False))

    def agree_but_where(is_exempt: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> bool:
        return all(
            x.shape == y.shape and agree(np.where(is_exempt(x, y), y, x), y) for x, y in pairs
        )

    reasons = {
        f"Paddle's {name} passes over NaN": name in ("argmax", "argmin")
        and np.isnan(floats[0]).any(),
        "the maximum of a window of padding": name == "max_pool2d"
        and agree_but_where(lambda x, _: x == np.finfo(x.dtype).min),
        "attention to nothing gives 0": name == "scaled_dot_product_attention"
        and agree_but_where(lambda x, y: np.isnan(y) & (x == 0)),
        f"the signs of {name}'s vectors": name in ("eigh", "svd")
        and agree_but_where(lambda x, y: np.isclose(x, -y)),
        "another basis of a full svd's null space": name == "svd"
        and call.options.get("full_matrices")
        and all(agree(x, y) for x, y in pairs[:2]),
        f"Paddle's {name} of infinities or NaN": not is_finite
        and name in ("bucketize", "log_softmax", "logcumsumexp", "searchsorted"),
        "Paddle's svdvals drops a batch axis of size 1": name == "svdvals"
        and 1 in floats[0].shape[:-2],
        "Paddle's full svd of nothing": name == "svd" and floats[0].size == 0,
        "Paddle's decoding in float64 with listed variances": name == "box_coder"
        and isinstance(call.args[1], list)
        and call.args[2].ndim == 3,
    }
    return next((reason for reason, holds in reasons.items() if holds), None)
