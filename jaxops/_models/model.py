"""A loaded model."""

from __future__ import annotations

import collections
from collections.abc import Mapping, Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxops._core.arguments import ArrayLike
from jaxops._models.interpreter import Frame
from jaxops._models.operands import as_data
from jaxops._models.plan import Plan
from jaxops._models.program import Program


class Model:
    """A Paddle program as a pure JAX function, with the weights that it was saved with."""

    def __init__(self, program: Program, weights: Mapping[str, Array]) -> None:
        self._plan = Plan(program)
        norms = (op for op in program.body.walk() if op.name.startswith("batch_norm"))
        statistics = {self._plan.slot(number) for op in norms for number in op.operands[1:3]}
        trained = {
            name
            for name, weight in program.weights.items()
            if weight.is_trainable and weight.value.id not in statistics
        }
        self.params = {name: x for name, x in weights.items() if name in trained}
        self.buffers = {name: x for name, x in weights.items() if name not in trained}

    def apply(
        self,
        params: Mapping[str, ArrayLike],
        *inputs: ArrayLike,
        buffers: Mapping[str, ArrayLike] | None = None,
        training: bool = False,
        key: Array | None = None,
        return_buffers: bool | None = None,
        frozen: Sequence[str] = (),
    ) -> Any:
        """The list of outputs; or that and the new buffers."""
        program, buffers = self._plan.program, self.buffers if buffers is None else buffers
        values = {program.weights[name].value.id: x for name, x in {**params, **buffers}.items()}
        values |= {x.id: given for x, given in zip(program.inputs.values(), inputs, strict=True)}
        frame = Frame(self._plan, collections.ChainMap(values), training, key, tuple(frozen))
        outputs = [jnp.asarray(as_data(x)) for x in frame.run(program.body)]
        if not return_buffers:
            return outputs
        return outputs, {name: frame.read(program.weights[name].value.id) for name in buffers}

    def __call__(self, *inputs: ArrayLike, **options: Any) -> Any:
        """`apply` with the loaded weights."""
        return self.apply(self.params, *inputs, **options)
