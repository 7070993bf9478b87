"""Normalisation layers, dropout, bilinear forms and sequence masks."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from trials.calls import BOTH, IMAGE, LINE, VOLUME, Answer, Call, grid, normal, probabilities

_MODES = ["upscale_in_train", "downscale_in_infer"]


def _is_ours(library: Any) -> bool:
    return bool(library.__name__ == "jaxops")


def _batch_norm(library: Any, x: Any, mean: Any, var: Any, *args: Any, **options: Any) -> Any:
    """The result and the new running statistics, which Paddle writes into its arguments."""
    if _is_ours(library):
        return library.nn.functional.batch_norm(
            x, mean, var, *args, **options, return_statistics=True
        )
    mean, var = mean.detach().clone(), var.detach().clone()
    return library.nn.functional.batch_norm(x, mean, var, *args, **options), mean, var


def _rms_norm(library: Any, x: Any, weight: Any, sizes: list[int], eps: float) -> Any:
    """Paddle has this op only on GPU, so its formula stands in."""
    if _is_ours(library):
        return library.nn.functional.rms_norm(x, sizes, weight, eps)
    factor = ((x * x).mean(list(range(-len(sizes), 0)), keepdim=True) + eps).rsqrt()
    return x * factor * weight, factor.reshape(x.shape[: -len(sizes)])


def _dropped(library: Any, x: Any, function: str = "dropout", **options: Any) -> Any:
    """What does not depend on the draws: the largest factor, and the axes along which they vary."""
    if _is_ours(library):
        import jax

        options["key"] = jax.random.key(0)
    factors = getattr(library.nn.functional, function)(library.ones_like(x), **options)
    spreads = [(factors.max(axis) - factors.min(axis)).max() for axis in range(x.ndim)]
    return x * factors.max(), library.stack(spreads)


def _norms() -> Iterator[Call]:
    for x, data_format in ((IMAGE, "NCHW"), (LINE, "NLC"), (LINE[0], "NC")):
        size = x.shape[1 if data_format[1] == "C" else -1]
        yield from grid(
            "F.batch_norm",
            *(x, normal(size), probabilities(size), normal(size), normal(size)),
            through=_batch_norm,
            training=BOTH,
            use_global_stats=[None, *BOTH],
            momentum=[0.7],
            epsilon=[0.1],
            data_format=[data_format],
        )
    affine = {"weight": [normal(6)], "bias": [normal(6)]}
    yield from grid(
        "F.group_norm", IMAGE, num_groups=[1, 3, 6], data_format=["NCHW", "NHWC"], **affine
    )
    yield from grid(
        "F.group_norm", VOLUME, 3, 0.5, normal(3), normal(3), data_format=["NCDHW", "NDHWC"]
    )
    yield from grid(
        "F.instance_norm", IMAGE, eps=[1e-5, 0.5], data_format=["NCHW", "NHWC"], **affine
    )
    yield from grid("F.instance_norm", LINE, normal(4), probabilities(4), use_input_stats=BOTH)
    for sizes in ([7], [4, 7]):
        yield from grid(
            "F.rms_norm", LINE, normal(*sizes), through=_rms_norm, sizes=[sizes], eps=[1e-5, 0.5]
        )
    for x, formats in ((LINE, ["NCL", "NLC"]), (VOLUME, ["NCDHW", "NDHWC"])):
        yield from grid(
            "F.local_response_norm", x, size=[2, 5], alpha=[2.0], k=[0.5], data_format=formats
        )
    yield from grid("F.local_response_norm", normal(1, 20, 2), 19, 3.0, beta=[0.25, 1.5])


def _layers() -> Iterator[Call]:
    x = normal(40, 40, 2, 2)  # So large that some draws surely differ.
    yield from grid(
        "F.dropout",
        x,
        through=_dropped,
        p=[0.4],
        axis=[None, 1, [0, 3]],
        training=BOTH,
        mode=_MODES,
    )
    yield from grid("F.dropout", x, through=_dropped, p=[0.0, 1.0], axis=[None, 0], mode=_MODES)
    yield from grid(
        "F.dropout2d",
        x,
        "dropout2d",
        through=_dropped,
        training=BOTH,
        data_format=["NCHW", "NHWC"],
    )
    for in1, in2 in ((3, 4), (4, 3)):
        operands = normal(5, in1), normal(5, in2), normal(2, in1, in2)
        yield from grid("F.bilinear", *operands, bias=[None, normal(1, 2)])
    lengths = np.array([[0, 3], [5, -1]])
    yield from grid("F.sequence_mask", lengths, maxlen=[2, 7], dtype=["int32", "float64"])


CALLS = [*_norms(), *_layers()]
WITHOUT_GRADIENT = {"batch_norm": {1, 2}, "instance_norm": {1, 2}}


def departures(call: Call, ours: Answer) -> dict[str, bool]:
    """The reasons why Paddle may differ on this call."""
    options = call.options
    return {
        "instance_norm follows data_format and use_input_stats": call.op.endswith("instance_norm")
        and (options.get("data_format") == "NHWC" or not options.get("use_input_stats", True)),
        "the gradient of batch_norm on the batch, when not training": call.op.endswith("batch_norm")
        and options["use_global_stats"] is False
        and not options["training"],
    }
