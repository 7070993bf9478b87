"""Compare values and gradients with Paddle's over grids of options, in float64.

It fails on any difference that the porting guide does not list as a departure.
"""

import argparse
import collections
import importlib
import pkgutil
import re
import sys
from types import ModuleType

import numpy as np
from tqdm import tqdm

from trials import grids
from trials.calls import Call
from trials.libraries import in_jaxops, in_paddle


def agree(ours: np.ndarray, theirs: np.ndarray | None) -> bool:
    """Some of Paddle's kernels round to float32 inside."""
    is_alike = theirs is not None and ours.shape == theirs.shape
    return is_alike and np.allclose(ours, theirs, rtol=1e-5, atol=1e-5, equal_nan=True)


def _verdict(topic: ModuleType, call: Call) -> str:
    name, ours, theirs = call.op.rpartition(".")[2], in_jaxops(call), in_paddle(call)
    if theirs is None:
        return f"Paddle raises or crashes in {name}"
    compared = ours[1].keys() - getattr(topic, "WITHOUT_GRADIENT", {}).get(name, set())
    pairs = [*zip(ours[0], theirs[0], strict=True), *((ours[1][k], theirs[1][k]) for k in compared)]
    if all(agree(*pair) for pair in pairs):
        return "agree"
    reasons = topic.departures(call, ours) if hasattr(topic, "departures") else {}
    reason = next((reason for reason, holds in reasons.items() if holds), None)
    return f"departure: {reason}" if reason else f"DIFFERENT: {call.op} with {call.options}"


def grid_calls() -> list[tuple[ModuleType, Call]]:
    """Every call of the grids, with its module."""
    modules = pkgutil.iter_modules(grids.__path__, f"{grids.__name__}.")
    topics = [importlib.import_module(module.name) for module in modules]
    return [(topic, call) for topic in topics for call in topic.CALLS]


def main() -> int:
    """Print how many calls had each outcome."""
    parser = argparse.ArgumentParser(prog="python -m trials.options", description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="regular expression for ops")
    only = parser.parse_args().only
    calls = [(topic, call) for topic, call in grid_calls() if re.search(only, call.op)]
    verdicts = collections.Counter(
        _verdict(*each) for each in tqdm(calls, unit="call", disable=None)
    )
    for verdict, count in verdicts.most_common():
        print(f"{count:5} {verdict}")
    return int("agree" not in verdicts or any(v.startswith("DIFFERENT") for v in verdicts))


if __name__ == "__main__":
    sys.exit(main())
