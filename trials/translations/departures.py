"""Where a loaded program may differ from Paddle's eager call."""

import numpy as np

from trials.calls import Call
from trials.libraries import floats_of

# Paddle's gradient of these can be missing or wrong, or is spread over a triangle that is not read.
# Ours must then agree with finite differences.
TRUE_GRADIENTS = {
    *("batch_norm", "group_norm", "instance_norm", "layer_norm", "max_unpool1d", "max_unpool2d"),
    *("cholesky", "cholesky_solve", "eigh", "eigvalsh", "lu", "pinv", "triangular_solve"),
    *("prod", "vector_norm"),
    *("index_fill", "index_select", "masked_fill", "scatter"),
    *("count_nonzero", "cumulative_trapezoid", "diag_embed", "full_like", "to_tensor", "trapezoid"),
}
# Paddle's saved program gives other values than its eager call. Ours must then be the program's.
CHANGED_BY_SAVING = {"batch_norm", "dropout", "empty", "empty_like", "scatter_nd_add"}


def name_of(call: Call) -> str:
    """The op's name without its module."""
    return call.op.rpartition(".")[2]


def other_values(call: Call) -> str | None:
    """Why the values of this call may differ."""
    name, floats = name_of(call), list(floats_of(call).values())
    is_finite = all(np.isfinite(x).all() for x in floats)
    reasons = {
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
