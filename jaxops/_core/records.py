"""What a record says about an op, and the seeded arrays that its samples describe."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

# In a sample's shapes: the batch or edge count, which is emptied, exported and sharded.
B = -1
DEFAULT_BATCH = 8
# XLA's matrix products add term by term, and keep 1e-4 only up to about 100,000 terms.
MATRIX_BATCH = 20_000


@dataclasses.dataclass(frozen=True)
class Drawn:
    """An array that `fill(rng, shape, tied)` draws."""

    shape: tuple[int, ...]
    fill: Callable[[np.random.Generator, tuple[int, ...], bool], Any]


def _signed(rng: np.random.Generator, shape: tuple[int, ...], tied: bool) -> Any:
    sizes = rng.integers(1, 3, shape) if tied else rng.uniform(0.5, 2, shape)
    return sizes * (1.0 if tied else rng.choice([-1.0, 1.0], shape))


def floats(*shape: int) -> Drawn:
    """Values of either sign, away from 0."""
    return Drawn(shape, _signed)


def between(low: float, high: float, *shape: int) -> Drawn:
    """Values within a domain."""

    def fill(rng: np.random.Generator, shape: tuple[int, ...], tied: bool) -> Any:
        shares = rng.integers(1, 3, shape) / 4 if tied else rng.uniform(size=shape)
        return low + (high - low) * shares

    return Drawn(shape, fill)


def complexes(*shape: int) -> Drawn:
    """Complex values whose parts are like `floats`."""
    return Drawn(shape, lambda *args: _signed(*args) + 1j * _signed(*args))


def regular(*shape: int) -> Drawn:
    """Well-conditioned matrices that need pivoting."""
    dominant = 2 * max(shape[-2:]) * np.eye(shape[-2], shape[-1])[::-1]
    return Drawn(shape, lambda *args: _signed(*args) / 2 + dominant)


def integers(*shape: int, low: int = 0, below: int) -> Drawn:
    """Indices, with duplicates."""
    return Drawn(shape, lambda rng, shape, _: rng.integers(low, below, shape, dtype=np.int32))


def flags(*shape: int) -> Drawn:
    """A mask that is mostly true."""
    return Drawn(shape, lambda rng, shape, _: rng.uniform(size=shape) < 0.7)


class Call:
    """The arguments of one call. Arrays in them are `Drawn` or NumPy arrays."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.arguments = (args, kwargs)

    def draw(self, batch: int = DEFAULT_BATCH, *, tied: bool = False) -> Any:
        """The positional and keyword arguments, with the same values every time."""
        rng = np.random.default_rng(0)

        def make(leaf: Any) -> Any:
            return np.asarray(leaf.fill(rng, leaf.shape, tied)) if isinstance(leaf, Drawn) else leaf

        return jax.tree.map(make, self.at(batch).arguments)

    def at(self, batch: int) -> "Call":
        """The same call with a number in place of B."""

        def fixed(leaf: Any) -> Any:
            if not isinstance(leaf, Drawn):
                return leaf
            return Drawn(tuple(batch if n == B else n for n in leaf.shape), leaf.fill)

        args, kwargs = jax.tree.map(fixed, self.arguments)
        return Call(*args, **kwargs)

    def batch_axes(self) -> list[int | None]:
        """For each array in the arguments, the axis of size B."""
        arrays = (a for a in jax.tree.leaves(self.arguments) if isinstance(a, (Drawn, np.ndarray)))
        return [a.shape.index(B) if B in a.shape else None for a in arrays]


class Refusal(NamedTuple):
    """A call that must raise `kind` with `words` in the message. An IndexError needs no jit."""

    call: Call
    kind: type[Exception]
    words: str


@dataclasses.dataclass(frozen=True)
class Record:
    """All that the audit needs to know about one op.

    Attributes:
        op: Its name below `jaxops`.
        reference: The op in NumPy, for arguments in double precision.
        typical: The call that meets every check, in every dtype, tied and empty too.
        samples: More calls, for other options and ranks; values and gradients are checked.
        refusals: Calls with bad arguments.
        refuses: Dtypes that raise TypeError, each with the reason.
        exceptions: Checks that the op cannot meet, each with the reason.
        adapter: What to call, if not the op itself.
        large: Calls at sizes that take the op's tuned implementations.
        largest: The greatest float32 magnitude that it handles.
        widens_half: Whether half-precision input gives a wider result, such as a spectrum.
        alias_of: The op that it is under another name. It then needs no audit of its own.
    """

    op: str
    reference: Callable[..., Any]
    typical: Call
    samples: Sequence[Call]
    refusals: Sequence[Refusal]
    refuses: Mapping[str, str] = dataclasses.field(default_factory=dict)
    exceptions: Mapping[str, str] = dataclasses.field(default_factory=dict)
    adapter: Callable[..., Any] | None = None
    large: Sequence[Call] = ()
    largest: float = 3e38
    widens_half: bool = False
    alias_of: str | None = None

    def alias(self, op: str) -> "Record":
        """The record of the same op under another name."""
        return dataclasses.replace(self, op=op, alias_of=self.op)


REAL_ONLY = {"complex64": "it is defined for real numbers alone"}
UNORDERED = {"complex64": "complex numbers have no order"}
