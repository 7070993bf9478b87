"""Special functions and the activations that have options, at their kinks too."""

from collections.abc import Iterator

import numpy as np

from trials.calls import IMAGE, LINE, VOLUME, Answer, Call, grid, normal

_CORNERS = np.array([-7.0, -1, -0.5, -0.25, 0, 0.25, 0.5, 1, 3])


def _maths() -> Iterator[Call]:
    yield from grid("logit", np.array([-1, 0, 0.1, 0.5, 0.9, 1, 2]), eps=[None, 0.0, 0.1, 0.5])
    for name in ("lgamma", "digamma", "i0", "i0e", "i1", "i1e", "asinh", "frac", "trunc"):
        yield from grid(name, np.array([-12.5, -2.25, -0.3, 0.2, 1, 4.5, 12]))
    for name in ("heaviside", "hypot", "logaddexp", "polar"):
        yield from grid(name, _CORNERS, normal(2, 1))


def _activations() -> Iterator[Call]:
    yield from grid("F.hardtanh", _CORNERS, min=[-1.0, 0.25], max=[0.25, 3.0])
    yield from grid("F.celu", _CORNERS, alpha=[1.0, 0.3, -2.0])
    yield from grid("F.softshrink", _CORNERS, threshold=[0.0, 0.5, 2.0])
    yield from grid("F.hardshrink", _CORNERS, threshold=[-1.0, 0.5, 2.0])
    yield from grid("F.thresholded_relu", _CORNERS, threshold=[-0.5, 1.0], value=[0.0, -3.0])
    yield from grid("F.glu", IMAGE, axis=[0, 1, -1, -3])
    yield from grid("F.swiglu", IMAGE, y=[None, normal(*IMAGE.shape)])
    yield from grid("F.maxout", IMAGE, groups=[2, 3, 6], axis=[1, 3, -1])
    yield from grid("F.prelu", _CORNERS, weight=[np.array(0.3), normal(1)])
    for x in (normal(3, 4), LINE, VOLUME):
        yield from grid("F.prelu", x, normal(x.shape[1]), data_format=["NC", "NCL", "NCDHW"])
        yield from grid("F.prelu", x, normal(x.shape[-1]), data_format=["NLC", "NHWC"])


CALLS = [*_maths(), *_activations()]


def departures(call: Call, _: Answer) -> dict[str, bool]:
    """The reasons why the two may differ on a call."""
    is_hardshrink = call.op.endswith("hardshrink")
    return {
        "hardshrink on the threshold": is_hardshrink
        and call.options["threshold"] in call.args[0]
        and call.options["threshold"] >= 0
    }
