"""The check that `vmap` neither copies a shared operand nor gives it a gradient for each item.

Nothing runs at the large sizes. The programs are compiled, and XLA reports their memory.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax

from jaxops._core.dtypes import is_inexact
from jaxops._core.sizes import Shape, with_size
from jaxops.testing._findings import AuditFailure, NotApplicable
from jaxops.testing._probe import Probe, inexact

_ITEMS, _ELEMENTS = 512, 2**20
# Copies show only if the operand is this many times larger than an item's arrays and results.
_LEAST_RATIO = 64
_MOST_ARRAYS = 6
_MOST_COPIES = _ITEMS // 4


class _Case(NamedTuple):
    ratio: float
    probe: Probe
    types: list[jax.ShapeDtypeStruct]


def _enlarged(shapes: list[Shape], shared: int) -> Iterator[list[Shape]]:
    """Guesses at shapes that still fit together, of which the shared one is large."""
    own = shapes[shared]
    for axis, size in enumerate(own):
        grown = with_size(own, axis, size * (_ELEMENTS // math.prod(own)))
        yield [grown if i == shared else shape for i, shape in enumerate(shapes)]
    for sizes in itertools.combinations_with_replacement(sorted(set(own) - {1}), 2):
        axes = sum(size in sizes for size in own)
        factor = max(round((_ELEMENTS / math.prod(own)) ** (1 / axes)), 1)
        wide = [tuple(n * factor if n in sizes else n for n in shape) for shape in shapes]
        yield wide
        yield [s if i == shared or not s else with_size(s, 0, 1) for i, s in enumerate(wide)]


def _cases(probe: Probe, shared: int) -> Iterator[_Case]:
    for shapes in dict.fromkeys(map(tuple, _enlarged([x.shape for x in probe.arrays], shared))):
        pairs = zip(shapes, probe.arrays, strict=True)
        types = [jax.ShapeDtypeStruct(shape, x.dtype) for shape, x in pairs]
        own = sum(t.size for i, t in enumerate(types) if i != shared)
        # A single number that is paired with every element makes an array that no item shares.
        if types[shared].size < _LEAST_RATIO * own or min(t.size for t in types) < 2:
            continue
        try:
            own += sum(result.size for result in probe.compiled.eval_shape(types))
        except Exception:
            continue  # The guess does not fit.
        yield _Case(types[shared].size / max(own, 1), probe, types)


def _copies(case: _Case, shared: int) -> float:
    """The most temporary memory that a mapped call's gradients need, in copies of the operand.

    They are taken outside `vmap` by all arrays, and inside it by all but the shared one.
    """
    axes = [None if i == shared else 0 for i in range(len(case.types))]
    mapped = Probe(jax.vmap(case.probe.apply, (axes,)), [case.probe.arrays])
    types: Any = [
        t if axis is None else jax.ShapeDtypeStruct((_ITEMS, *t.shape), t.dtype)
        for t, axis in zip(case.types, axes, strict=True)
    ]

    def with_shared_frozen(arrays: list[Any], weights: list[Any]) -> Any:
        def of_others(*others: Any) -> list[Any]:
            return case.probe.apply([*others[:shared], arrays[shared], *others[shared:]])

        others = [x for i, x in enumerate(arrays) if i != shared]
        samples = [x for i, x in enumerate(case.probe.arrays) if i != shared]
        return Probe(of_others, samples).vjp(others, weights)

    programs = [mapped.compiled_vjp]
    if len(inexact(types)) > 1:
        programs.append(jax.jit(jax.vmap(with_shared_frozen, (axes, 0))))
    weights = inexact(mapped.compiled.eval_shape(types))
    analyses: list[Any] = [p.lower(types, weights).compile().memory_analysis() for p in programs]
    most = max(analysis.temp_size_in_bytes for analysis in analyses)
    return most / (types[shared].size * types[shared].dtype.itemsize)


def check_sharing(*probes: Probe) -> None:
    """Share each float array in turn, in the call where it is largest beside the other arrays."""
    usable: Sequence[Probe] = [p for p in probes if 1 < len(p.arrays) <= _MOST_ARRAYS]
    if not usable:
        raise NotApplicable(f"it needs from 2 to {_MOST_ARRAYS} array arguments")
    is_measured = False
    for shared in range(max(len(p.arrays) for p in usable)):
        having = [p for p in usable if shared < len(p.arrays) and p.arrays[shared].size]
        cases = (c for p in having if is_inexact(p.arrays[shared].dtype) for c in _cases(p, shared))
        case = max(cases, key=lambda case: case.ratio, default=None)
        if case is None or case.ratio < _LEAST_RATIO:
            continue
        is_measured = True
        if (copies := _copies(case, shared)) > _MOST_COPIES:
            raise AuditFailure(
                f"with shapes {', '.join(str(t.shape) for t in case.types)}, {_ITEMS} items that "
                f"share array {shared} need memory for {copies:.0f} copies of it"
            )
    if not is_measured:
        raise NotApplicable("no float argument can be far larger than the others and the result")
