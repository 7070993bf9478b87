"""`Program`: a function of a chunk of edges, and the arrays that it reads and adds to.

A program's gradient is again a program. It reads the same tables, and the cotangents as tables of
their results' roles, and adds its results up at the roles of the tables. So every order and mix of
modes is a loop over the edges that holds nothing larger than a chunk.
"""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxops._core.dtypes import DType, is_inexact
from jaxops._core.sizes import Shape
from jaxops._ops.geometric.edges import Edges, Role

# A "shared" array has no rows: every edge reads all of it.
ArrayRole = Role | Literal["shared"]


class ArraySpec(NamedTuple):
    """The type of an array that a program reads or adds to."""

    role: ArrayRole
    features: Shape
    dtype: DType

    @classmethod
    def of(cls, role: ArrayRole, array: Array) -> "ArraySpec":
        """The spec of an array in this role."""
        return cls(role, array.shape if role == "shared" else array.shape[1:], array.dtype)

    def type_for(self, edges: Edges) -> jax.ShapeDtypeStruct:
        """The type of the whole array."""
        rows = () if self.role == "shared" else (edges.count(self.role),)
        return jax.ShapeDtypeStruct((*rows, *self.features), self.dtype)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Program:
    """A computation on a chunk of edges. It closes over no array, so it can be static.

    Attributes:
        compute: `(is_real, *rows)` gives the rows of each result. Padding is given the rows of a
            real edge, so it causes no NaN of its own. It must add 0 to every derivative.
        inputs: The arrays that it reads.
        results: The arrays that it adds to.
        chunk_length: How many edges fit a CPU's cache.
    """

    compute: Callable[..., Sequence[Array]]
    inputs: tuple[ArraySpec, ...]
    results: tuple[ArraySpec, ...]
    chunk_length: int

    def __repr__(self) -> str:
        return " -> ".join(str([p.role for p in specs]) for specs in (self.inputs, self.results))

    def gradient(self, live: Sequence[bool], used: Sequence[bool]) -> "Program":
        """The VJP: from the inputs and `used` results' cotangents to `live` inputs' gradients."""
        count = len(self.inputs)

        def compute(is_real: Array, *rows: Array) -> Sequence[Array]:
            of_live = self._of_live(is_real, rows[:count], live, used)
            return jax.vjp(of_live, *itertools.compress(rows, live))[1](list(rows[count:]))

        cotangents = itertools.compress(self.results, used)
        gradients = tuple(itertools.compress(self.inputs, live))
        return Program(compute, (*self.inputs, *cotangents), gradients, self.chunk_length)

    def is_linear(self, live: Sequence[bool]) -> bool:
        """Whether JAX can transpose the program with respect to the `live` inputs."""

        def transpose() -> None:
            rows = [
                jnp.zeros((*(1,) * (p.role != "shared"), *p.features), p.dtype) for p in self.inputs
            ]
            used = [is_inexact(result.dtype) for result in self.results]
            of_live = self._of_live(jnp.ones(1, bool), rows, live, used)
            varied = list(itertools.compress(rows, live))
            jax.linear_transpose(of_live, *varied)(of_live(*varied))

        try:
            jax.eval_shape(transpose)
        except Exception:  # JAX has no specific exception for a non-linear function.
            return False
        return True

    def _of_live(
        self, is_real: Array, rows: Sequence[Array], live: Sequence[bool], used: Sequence[bool]
    ) -> Callable[..., list[Array]]:
        def of_live(*varied: Array) -> list[Array]:
            supply = iter(varied)
            given = (next(supply) if flag else x for x, flag in zip(rows, live, strict=True))
            return list(itertools.compress(self.compute(is_real, *given), used))

        return of_live
