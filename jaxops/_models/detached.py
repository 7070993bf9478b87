"""Operands that Paddle's backward pass treats as constants, such as labels and bounds.

The public ops differentiate by them. A program does not, so that it trains as it did in Paddle.
"""

from typing import Annotated, Any

import jax
import numpy as np

from jaxops._core.arguments import is_traced
from jaxops._core.dtypes import is_inexact
from jaxops._core.scalars import as_scalar
from jaxops._models.operands import Passing, as_data


def stop_gradient(x: Any) -> Any:
    """`lax.stop_gradient`, but a concrete value stays concrete under `jit`."""
    return jax.lax.stop_gradient(x) if is_traced(x) and is_inexact(x.dtype) else x


def detach(x: Any, name: str = "") -> Any:
    """A tensor through which no gradient flows."""
    return stop_gradient(as_data(x))


def _as_coefficient(x: Any, name: str) -> Any:
    scalar = as_scalar(detach(x), name)
    return scalar.item() if isinstance(scalar, (np.ndarray, np.generic)) else scalar


# A tensor that gets no gradient.
Detached = Annotated[Any, Passing(detach, wants_known=False)]
# A Python number if it is a constant of the program, and otherwise a 0-d array.
Coefficient = Annotated[Any, Passing(_as_coefficient, wants_known=False)]


def as_concrete(x: Any, name: str) -> Any:
    """A tensor whose values decide the size of a result. Paddle gives none a gradient."""
    x = detach(x)  # Under `grad` without `jit`, this makes a float concrete.
    if is_traced(x):
        raise ValueError(
            f"the size of its result depends on the values of {name}, which jit and vmap hide. "
            "Call the model without them, or close over the inputs that decide the size instead "
            "of passing them, or cut the model before this op."
        )
    return x


# Known while tracing, or else an error that says so.
Concrete = Annotated[Any, Passing(as_concrete, wants_known=True)]
