"""Have Paddle save single calls, load them, and compare values and gradients with its eager ones.

The calls are the grids of `trials.options` and the samples of the audit, in float64. It fails on
any difference that is not a listed departure.
"""

import argparse
import collections
import re
import sys
import textwrap
from collections.abc import Iterator

import numpy as np
from tqdm import tqdm

from trials.calls import Call
from trials.options import grid_calls
from trials.translations import more_calls

# Each of Paddle's processes imports this module again, so JAX is imported only inside functions.


def _sample_calls() -> Iterator[Call]:
    import jax

    from jaxops.testing._records import RECORDS

    def widened(x: object) -> object:
        """Paddle's labels and indices are int64."""
        return x.astype(np.int64) if isinstance(x, np.ndarray) and x.dtype == np.int32 else x

    for record in RECORDS.values():
        for sample in () if record.alias_of else (record.typical, *record.samples):
            yield Call(record.op, *jax.tree.map(widened, sample.draw(batch=3)))


def _chosen_calls(only: str, every: int) -> list[Call]:
    calls = [*(call for _, call in grid_calls()), *_sample_calls(), *more_calls.CALLS]
    return [call for call in calls if re.search(only, call.op)][::every]


def _print_unreached(reached: set[str], has_grad_ops: bool) -> None:
    from jaxops._models.registry import all_translations

    names = {name.removesuffix("_") for name in all_translations()}
    names -= {name.removesuffix("_") for name in reached}
    unreached = sorted(name for name in names if name.endswith("_grad") == has_grad_ops)
    print(textwrap.fill(f"{len(unreached)} in no program that agreed: {' '.join(unreached)}", 100))


def main() -> int:
    """Print how many calls had each outcome."""
    from trials.translations.verdicts import NOT_SAVED, judge

    parser = argparse.ArgumentParser(prog="python -m trials.translations", description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="regular expression for ops")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth call")
    parser.add_argument("--grad-ops", action="store_true", help="save paddle.grad of each call")
    options = parser.parse_args()
    if options.every < 1:
        parser.error(f"--every must be at least 1, got {options.every}")
    calls = tqdm(_chosen_calls(options.only, options.every), unit="call", disable=None)
    verdicts = [judge(call, options.grad_ops) for call in calls]
    outcomes = collections.Counter(verdict.outcome for verdict in verdicts)
    for outcome, count in outcomes.most_common():
        print(f"{count:5} {outcome}")
        details = (each.detail for each in verdicts if each.outcome == outcome and each.detail)
        for detail, times in collections.Counter(details).items():
            print(f"{times:10} {detail}")
    if not options.only:
        _print_unreached({op for verdict in verdicts for op in verdict.ops}, options.grad_ops)
    # If saving itself broke, few calls would be compared at all.
    return int(outcomes["agree"] <= outcomes[NOT_SAVED] or "DIFFERENT" in outcomes)


if __name__ == "__main__":
    sys.exit(main())
