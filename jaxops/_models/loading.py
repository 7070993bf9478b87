"""Finding a model's files, and loading them."""

from __future__ import annotations

import os
from pathlib import Path

import jax.numpy as jnp

from jaxops._models.model import Model
from jaxops._models.plan import unsupported
from jaxops._models.program_file import parse_program
from jaxops._models.weights_file import read_weights


def load_model(path: str | os.PathLike[str]) -> Model:
    """Read what `paddle.jit.save` wrote. It needs no Paddle."""
    program = parse_program(Path(f"{path}.json").read_bytes())
    if missing := unsupported(program):
        raise ValueError(
            f"load_model: {path}.json has ops that jaxops cannot run: {'; '.join(missing)}."
        )
    stored = {name: weight.value for name, weight in program.weights.items() if weight.is_stored}
    weights = {}
    if stored:
        with open(f"{path}.pdiparams", "rb") as file:
            weights = read_weights(file, stored)
    return Model(program, {name: jnp.asarray(x) for name, x in weights.items()})
