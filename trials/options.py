"""Compare values and gradients with Paddle's over grids of options, in float64.

It fails on any difference that the porting guide does not list as a departure.
"""

import argparse
import collections
import re
import sys

import numpy as np
from tqdm import tqdm

from trials.grids import CALLS, Call
from trials.libraries import Answer, in_jaxops, in_paddle

# Paddle gives these arguments no gradient, or a wrong one.
_WITHOUT_GRADIENT = {
    "cross_entropy": {1},
    "softmax_with_cross_entropy": {1},
    "binary_cross_entropy": {1},
    "binary_cross_entropy_with_logits": {1, "pos_weight"},
    "sigmoid_focal_loss": {1},
    "kl_div": {1},
    "log_loss": {1},
    "nll_loss": {"weight"},
    "label_smooth": {"prior_dist"},
    "lerp": {"weight"},
}


def _departure(name: str, call: Call, ours: Answer) -> str | None:
    """Why the two may differ on this call."""
    option = call.options.get
    is_same, is_uneven = option("padding") == "SAME", option("padding") in ("SAME", [1, 0, 0, 1])
    reasons = {
        "area mode with the channels last": option("mode") == "area"
        and option("data_format", "").endswith("C"),
        "SAME with dilation": is_same and option("dilation", 1) != 1,
        "SAME with a pool mask": is_same and option("return_mask"),
        "counting uneven padding": is_uneven and option("exclusive") is False,
        "divisor_override": option("divisor_override"),
        "a window that holds only padding": name == "max_pool2d" and ours[0][0].min() < -1e38,
        "ignored labels in a mean": name == "cross_entropy"
        and option("reduction") == "mean"
        and (call.args[1] == -100).any(),
        "ignore_index with smoothing": option("label_smoothing") and option("ignore_index") == 2,
    }
    return next((reason for reason, holds in reasons.items() if holds), None)


def _agree(ours: np.ndarray, theirs: np.ndarray | None) -> bool:
    """Some of Paddle's kernels round to float32 inside."""
    is_alike = theirs is not None and ours.shape == theirs.shape
    return is_alike and np.allclose(ours, theirs, rtol=1e-5, atol=1e-5, equal_nan=True)


def _verdict(call: Call) -> str:
    name, ours, theirs = call.op.rpartition(".")[2], in_jaxops(call), in_paddle(call)
    if theirs is None:
        return "Paddle raises or crashes"
    compared = ours[1].keys() - _WITHOUT_GRADIENT.get(name, set())
    pairs = [*zip(ours[0], theirs[0], strict=True), *((ours[1][k], theirs[1][k]) for k in compared)]
    if all(_agree(*pair) for pair in pairs):
        return "agree"
    reason = _departure(name, call, ours)
    return f"departure: {reason}" if reason else f"DIFFERENT: {call.op} with {call.options}"


def main() -> int:
    """Print how many calls had each outcome."""
    parser = argparse.ArgumentParser(prog="python -m trials.options", description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="regular expression for ops")
    only = parser.parse_args().only
    calls = [call for call in CALLS if re.search(only, call.op)]
    verdicts = collections.Counter(map(_verdict, tqdm(calls, unit="call", disable=None)))
    for verdict, count in verdicts.most_common():
        print(f"{count:5} {verdict}")
    return int("agree" not in verdicts or any(v.startswith("DIFFERENT") for v in verdicts))


if __name__ == "__main__":
    sys.exit(main())
