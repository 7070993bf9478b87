"""Look for faults of XLA: random chains of ops, at sizes that it splits among threads and tiles.

A chain is compiled as users compile and called several times, since a race may pass once. Its value
is compared with NumPy's in float64, and its gradient with NumPy's finite differences.
"""

import argparse
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

import jax
import numpy as np

import jaxops
from jaxops.nn import functional as F
from jaxops.testing._records import RECORDS

_CALLS, _TOLERANCE, _STEP = 8, 1e-3, 1e-6
_SHAPES = [(2, 1024, 300), (64, 4096, 8), (8, 64, 64, 16), (3, 200_000), (5, 3, 33_001), (900, 700)]


def _ops(find: Callable[[str], Any]) -> Any:
    return SimpleNamespace(**{op.rpartition(".")[2]: find(op) for op in RECORDS if "geo" not in op})


OURS = _ops(lambda op: getattr(F if op.startswith("nn.f") else jaxops, op.rpartition(".")[2], None))
NUMPY = _ops(lambda op: RECORDS[op].reference)


class Case(NamedTuple):
    """`chain(ops, x)` takes the ops of jaxops, or their references."""

    title: str
    chain: Callable[[Any, Any], Any]
    shape: tuple[int, ...]


def _pick(rng: np.random.Generator, options: Any) -> Any:
    return list(options)[rng.integers(len(options))]


def _reduction(rng: np.random.Generator) -> Case:
    """A reduction of a broadcast.

    The first axis is usually both broadcast and reduced, which triggers a known race in XLA.
    """
    full = _pick(rng, _SHAPES)
    probabilities = [0.8, *[0.4] * (len(full) - 1)]
    shape = tuple(1 if rng.random() < p else n for n, p in zip(full, probabilities, strict=True))
    axes = tuple(i for i, p in enumerate(probabilities) if rng.random() < p + 0.2) or (0,)
    mask, other = rng.random(shape) < 0.9, rng.uniform(1, 2, shape)
    mask.flat[0] = True
    weights = np.float32(rng.uniform(1, 2, full[-1]))
    broadcasts = {
        "expand": lambda o, x: o.expand(x, full),
        "tile": lambda o, x: o.tile(x, [n // own for n, own in zip(full, shape, strict=True)]),
    }
    reductions = {
        **{
            name: lambda o, x, name=name: getattr(o, name)(x, axis=axes)
            for name in ("sum", "mean", "nanmean", "logsumexp", "amax")
        },
        "var": lambda o, x: o.var(x * weights.reshape(*[1] * (len(full) - 1), -1)),
        "norm": lambda o, x: o.norm(o.flatten(x)),
        "masked mean": lambda o, x: o.mean(x, where=mask),
        "two sums": lambda o, x: o.sum(o.sum(x, -1), 0),
        "flat sum": lambda o, x: o.sum(o.flatten(x)),
        "einsum": lambda o, x: o.einsum("abcd"[: len(full)] + "->", x),
        **{
            name: lambda o, x, name=name: getattr(o, name)(x, o.expand(np.float32(other), full))
            for name in ("mse_loss", "smooth_l1_loss", "dist")
        },
    }
    broadcast, reduce = _pick(rng, broadcasts), _pick(rng, reductions)
    title = f"{reduce} over {axes} of {broadcast} from {shape} to {full}"
    return Case(title, lambda o, x: reductions[reduce](o, broadcasts[broadcast](o, x)), shape)


def _product(rng: np.random.Generator) -> Case:
    """A few rows by very many columns, and then a sum."""
    terms, rows = _pick(rng, [2, 3, 3, 3, 5, 9]), _pick(rng, [2, 3, 7])
    columns = _pick(rng, [16_385, 33_001, 40_001, 70_000])
    matrix = np.float32(rng.uniform(1, 2, (rows, terms)))
    products = {
        "matmul": lambda o, x: o.matmul(matrix, x, transpose_y=True),
        "linear": lambda o, x: o.linear(matrix, o.t(x)),
        "einsum": lambda o, x: o.einsum("mk,nk->mn", matrix, x),
    }
    name = _pick(rng, products)
    title = f"a sum of {name} of ({rows}, {terms}) by ({terms}, {columns})"
    return Case(title, lambda o, x: (products[name](o, x) ** 2).sum(0), (columns, terms))


def _product_by_a_broadcast(rng: np.random.Generator) -> Case:
    """A right factor whose columns are all alike, and then a reduction. Some results are small."""
    items, rows = _pick(rng, [8, 31, 64]), _pick(rng, [16, 100])
    matrices = np.float32(rng.uniform(0, 0.1, (items, rows, 24)))
    shape, axis = (_pick(rng, [1, items]), _pick(rng, [1, 24]), 1), _pick(rng, [0, 1, 2, None])
    name = _pick(rng, ["sum", "mean", "logsumexp"])

    def chain(o: Any, x: Any) -> Any:
        return getattr(o, name)(o.matmul(matrices, o.expand(x, (items, 24, 32))), axis=axis)

    return Case(f"{name} over {axis} of {matrices.shape} by a broadcast {shape}", chain, shape)


def _windows(rng: np.random.Generator) -> Case:
    """Two layers, with any padding, and between them one that may also crop."""
    channels = _pick(rng, [2, 2, 8, 20])

    def layer() -> tuple[str, Callable[[Any, Any], Any]]:
        kernel, stride = (int(n) for n in rng.integers(1, [4, 3]))
        weight = np.float32(rng.uniform(0, 1, (channels, channels, kernel, kernel)))
        wide, narrow = rng.integers(0, 4, 4).tolist(), int(rng.integers(kernel // 2 + 1))
        layers = {
            f"conv2d by {wide}": lambda o, x: o.conv2d(x, weight, stride=stride, padding=wide),
            f"conv2d by {wide[:2] * 2}": lambda o, x: o.conv2d(x, weight, padding=wide[:2] * 2),
            f"avg_pool2d by {narrow}": lambda o, x: o.avg_pool2d(x, kernel, stride, narrow),
        }
        name = _pick(rng, layers)
        return f"{name}, of {kernel} at stride {stride}", layers[name]

    (first, before), (second, after), margins = layer(), layer(), rng.integers(-1, 2, 4).tolist()
    title = f"{first}; pad by {margins}; {second}; {channels} channels"
    return Case(title, lambda o, x: after(o, o.pad(before(o, x), margins)), (2, channels, 12, 12))


def problem_of(seed: int, compiler_options: dict[str, Any] | None = None) -> str | None:
    """What is wrong with the case of this number."""
    rng = np.random.default_rng(seed)
    case = (_reduction, _product, _reduction, _windows, _product_by_a_broadcast)[seed % 5](rng)
    x = np.float32(rng.uniform(1, 2, case.shape))
    want = np.asarray(case.chain(NUMPY, x.astype(float)))
    weights = np.float32(rng.uniform(1, 2, want.shape))

    def both_ways(x: Any) -> Any:
        result, pullback = jax.vjp(lambda x: case.chain(OURS, x), x)
        return result, *pullback(weights)

    program = jax.jit(both_ways).lower(x).compile(compiler_options)
    results = [jax.device_get(program(x)) for _ in range(_CALLS)]
    # Along the gradient's own signs, so that no errors cancel.
    direction = np.sign(results[0][1]) * rng.uniform(0.5, 1.5, x.shape)
    ahead, behind = (case.chain(NUMPY, x + step * direction) for step in (_STEP, -_STEP))
    derivative = np.sum((ahead - behind) * weights) / (2 * _STEP)
    for result, gradient in results:
        if not abs(result - want).max() <= _TOLERANCE * abs(want).max():
            return f"{case.title}: the value is off by {abs(result - want).max():.3g}"
        found = np.sum(gradient * direction)
        if not abs(found - derivative) <= _TOLERANCE * abs(derivative):
            return f"{case.title}: the derivative is {found:.6g}, not {derivative:.6g}"
    return None


def main() -> int:
    """Run the cases, and fail if any is wrong."""
    parser = argparse.ArgumentParser(prog="python -m trials.sweep", description=__doc__)
    parser.add_argument("first", type=int, nargs="?", default=0, help="the first seed")
    parser.add_argument("end", type=int, nargs="?", default=1000, help="the seed to stop before")
    options, failed = parser.parse_args(), 0
    for seed in range(options.first, options.end):
        if problem := problem_of(seed):
            failed += 1
            print(f"seed {seed}: {problem}", flush=True)
        if seed % 100 == 99:
            jax.clear_caches()
    print(f"{options.end - options.first - failed} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
