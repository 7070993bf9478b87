"""How a translation receives each operand. It chooses by the annotation of its parameter.

What depends only on constants and sizes is known while tracing. It is then a NumPy array or a
concrete JAX array. In an export, sizes can be symbolic, and are held in NumPy arrays of objects.
"""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._core.arguments import is_readable, is_traced
from jaxops._core.dtypes import default_int
from jaxops._core.sizes import Shape, Size

# An int64 this large is a bound that means no limit, such as the end of `x[1:]`.
_ENDLESS = 2**62


class Passing(NamedTuple):
    """`convert(operand, name)`, and whether to compute the operand while tracing if one can."""

    convert: Callable[[Any, str], Any]
    wants_known: bool


def is_symbolic_array(x: Any) -> bool:
    """Whether `x` holds symbolic sizes."""
    return isinstance(x, np.ndarray) and x.dtype == object


def holding_sizes(dtype: str) -> np.dtype:
    """The dtype of an array of symbolic sizes, which remembers the integers that they stand for."""
    return np.dtype(object, metadata={"integers": dtype})


def as_data(x: Any, name: str = "") -> Any:
    """A tensor or a list of them, with symbolic sizes made into traced integers."""
    if isinstance(x, list):
        return list(map(as_data, x))
    if not isinstance(x, np.ndarray):
        return x
    if x.dtype == object:
        dtype = jax.dtypes.canonicalize_dtype((x.dtype.metadata or {}).get("integers", "int64"))
        sizes = [jnp.asarray(size).astype(dtype) for size in x.flat]
        return jnp.array(sizes, dtype).reshape(x.shape)
    if x.dtype == np.int64 and default_int() != np.int64:
        # The limits of int64 stand for infinity. Other numbers that do not fit stay an error.
        limits = np.iinfo(np.int32)
        is_limit = (x >= _ENDLESS) | (x <= -_ENDLESS)
        return np.where(is_limit, x.clip(limits.min, limits.max), x) if is_limit.any() else x
    return x


def as_condition(x: Any) -> Any:
    """A condition as a Python bool, or as a traced scalar."""
    if x.size != 1:
        raise ValueError(f"a condition must be one value, got shape {x.shape}.")
    x = as_data(x)
    return bool(x.item()) if is_readable(x) else x.reshape(()).astype(bool)


def as_known_list(x: Any, name: str) -> tuple[Any, ...]:
    """The numbers in a tensor, or in a list of tensors."""
    if isinstance(x, list):
        return tuple(number for part in x for number in as_known_list(part, name))
    # Under `grad` without `jit`, this makes a float concrete.
    x = jax.lax.stop_gradient(x) if is_traced(x) else x
    if is_traced(x):
        raise ValueError(
            f"{name} depends on the values of the inputs, but under jit it must be known. Call the "
            "model without jit, or cut it before this op."
        )
    return tuple(np.ravel(np.asarray(x)).tolist())


def as_known(x: Any, name: str) -> Any:
    """The number in a tensor of one element."""
    numbers = as_known_list(x, name)
    if len(numbers) != 1:
        raise ValueError(f"{name} must be one number, got {len(numbers)}.")
    return numbers[0]


AS_DATA = Passing(as_data, wants_known=False)
AS_SHAPE = Passing(lambda x, _: x, wants_known=False)
AS_NOTHING = Passing(lambda x, _: None, wants_known=False)

# A tensor, which may be a NumPy array. An absent operand is None, whatever its annotation.
Tensor = Annotated[Any, AS_DATA]
Tensors = Annotated[list[Any], AS_DATA]
# These must be known, and come as Python numbers or symbolic sizes.
Sizes = Annotated[Shape, Passing(as_known_list, wants_known=True)]
OneSize = Annotated[Size, Passing(as_known, wants_known=True)]
Numbers = Annotated[tuple[Any, ...], Passing(as_known_list, wants_known=True)]
Number = Annotated[Any, Passing(as_known, wants_known=True)]
# Known if it can be, and otherwise traced. It may be an array of symbolic sizes.
MaybeKnown = Annotated[Any, Passing(lambda x, _: x, wants_known=True)]
# Only its shape and dtype are read, so it need not be known for the result to be.
ShapeOnly = Annotated[Any, AS_SHAPE]
# Not read at all, so the op that makes it need not give it.
Unread = Annotated[None, AS_NOTHING]
# As it is, for an op that only passes it on.
Unchanged = Annotated[Any, Passing(lambda x, _: x, wants_known=False)]
