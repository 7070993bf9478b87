"""Turn what users pass into arrays and hashable static options."""

import math
import reprlib
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import Tracer

from jaxops._core.asserts import assert_min_rank, assert_rank, assert_real
from jaxops._core.errors import error
from jaxops._core.internals.avals import outside_any_trace
from jaxops._core.internals.constants import embeds_constants
from jaxops._core.sizes import Shape, Size, is_symbolic, surely_less

ArrayLike: TypeAlias = jax.typing.ArrayLike | Sequence[Any]
IntLike: TypeAlias = int | np.integer | np.ndarray | Array
IntsLike: TypeAlias = IntLike | Sequence[IntLike]


def describe(value: Any) -> str:
    """A short description of a value, for an error message."""
    if isinstance(value, (Array, np.ndarray)):
        return f"an array of dtype {value.dtype} and shape {value.shape}"
    return reprlib.repr(value)


def is_traced(value: Any) -> bool:
    """Whether a value, or an item of a nested list, is unknown until run time."""
    if isinstance(value, Array):
        return isinstance(value, Tracer)
    if isinstance(value, (list, tuple)):
        return any(map(is_traced, value))
    return is_symbolic(value)


def is_compiling() -> bool:
    """Whether ops are being gathered into a program, as under `jit` but not under `grad` alone."""
    return is_traced(jax.lax.iota(np.int32, 1))


def is_closed_over(x: Any, *, beside: Any) -> bool:
    """Whether XLA will see `x` as a constant, in a program whose other operands are traced."""
    return not is_traced(x) and is_traced(beside) and embeds_constants() and is_compiling()


def is_readable(value: Any) -> bool:
    """Whether a value is concrete (not traced) and fully addressable by this process."""
    return not is_traced(value) and getattr(value, "is_fully_addressable", True)


def are_readable(*values: Any) -> bool:
    """Whether `is_readable` holds for all the values."""
    return all(map(is_readable, values))


def keeping_concrete(*values: Any) -> AbstractContextManager[None]:
    """A scope in which JAX runs eagerly, even inside `jit`, if all the values are readable."""
    return outside_any_trace() if are_readable(*values) else nullcontext()


def on_host(value: Any, name: str) -> np.ndarray:
    """A concrete value as a NumPy array. 64-bit dtypes are kept, even while x64 is off."""
    if isinstance(value, np.ma.MaskedArray):
        raise error(TypeError, f"{name} is a masked array; fill it, or its mask is lost.")
    try:
        array = np.asarray(value)
    except ValueError:
        raise _not_an_array(value, name) from None
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())


def as_array(value: ArrayLike, name: str) -> Array:
    """A JAX array; Python scalars stay weakly typed."""
    if isinstance(value, Array):
        if not isinstance(value.dtype, np.dtype):  # A PRNG key.
            raise _not_an_array(value, name)
        return value
    if is_traced(value):
        try:
            with jax.numpy_dtype_promotion("standard"):
                return jnp.asarray(value)
        except (TypeError, ValueError):
            raise _not_an_array(value, name) from None
    host = as_host_array(value, name)
    return jnp.asarray(value if type(value) in (int, float, complex) else host)


def as_numbers(value: ArrayLike, name: str) -> np.ndarray:
    """Like `on_host`, but the dtype must be numeric or bool."""
    host = on_host(value, name)
    if host.dtype != bool and not jnp.issubdtype(host.dtype, jnp.number):
        raise _not_an_array(value, name)
    return host


def as_host_array(value: ArrayLike, name: str) -> np.ndarray:
    """A concrete value as a NumPy array, of the dtype that JAX would give it."""
    host = as_numbers(value, name)
    dtype = jax.dtypes.canonicalize_dtype(host.dtype)
    if dtype.kind in "iu":
        check_integers_fit(host, dtype, name)
    return host.astype(dtype, copy=False)


def check_integers_fit(values: np.ndarray, dtype: Any, name: str) -> None:
    """Refuse integers that a cast to `dtype` would silently wrap."""
    if values.dtype == dtype or not values.size:
        return
    limits = jnp.iinfo(dtype)
    for value in (int(values.min()), int(values.max())):
        if not limits.min <= value <= limits.max:
            raise error(
                ValueError,
                f"{name} holds {value}, which does not fit {dtype}. Use a wider dtype; "
                "64 bits need jax_enable_x64.",
            )


def _not_an_array(value: Any, name: str) -> TypeError:
    return error(
        TypeError,
        f"{name} must be an array, a number or an evenly nested list of numbers, "
        f"got {describe(value)}.",
    )


def as_arrays(
    values: Sequence[ArrayLike], name: str, convert: Callable[..., Array] = as_array
) -> list[Array]:
    """A non-empty list of JAX arrays."""
    if not isinstance(values, (list, tuple)):
        raise error(TypeError, f"{name} must be a list or tuple of arrays, got {describe(values)}.")
    if not values:
        raise error(ValueError, f"{name} must hold at least one array, got none.")
    return [convert(value, f"{name}[{i}]") for i, value in enumerate(values)]


def as_real_array(value: ArrayLike, name: str, *why: str) -> Array:
    """An array that is not complex. `why` may give the reason for the error message."""
    x = as_array(value, name)
    assert_real(x, name, *why)
    return x


def as_points(value: ArrayLike, name: str) -> Array:
    """Real points, of shape (..., count, features)."""
    points = as_array(value, name)
    assert_real(points, name, "give real and imaginary parts as separate features")
    assert_min_rank(points, name, 2)
    return points


def as_key(value: Any, name: str = "key") -> Array:
    """One random key, from a typed key or a raw `jax.random.PRNGKey`."""
    if isinstance(value, (Array, np.ndarray)):
        is_typed = jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)
        if is_typed and value.ndim == 0:
            return value  # type: ignore[return-value]
        if value.dtype == np.uint32 and value.ndim == 1:
            return jax.random.wrap_key_data(jnp.asarray(value))
    raise error(
        TypeError,
        f"{name} must be one random key, such as jax.random.key(0), got {describe(value)}.",
    )


def _require_concrete(value: Any, name: str) -> None:
    if isinstance(value, Tracer):
        raise error(
            TypeError,
            f"{name} must be static, but it is traced. Pass a Python value, or mark it static "
            "with jax.jit(..., static_argnames=...).",
        )


def _static_scalar(value: Any, name: str, kinds: tuple[type, ...], expected: str) -> Any:
    _require_concrete(value, name)
    is_scalar_array = isinstance(value, (Array, np.ndarray, np.generic)) and value.size == 1
    is_number = is_scalar_array and not jax.dtypes.issubdtype(value.dtype, jax.dtypes.extended)
    scalar = value.item() if is_number else value
    if not isinstance(scalar, kinds) or (isinstance(scalar, bool) and bool not in kinds):
        raise error(TypeError, f"{name} must be {expected}, got {describe(value)}.")
    return scalar


def as_int(value: Any, name: str) -> int:
    """A static Python int."""
    return value if type(value) is int else int(_static_scalar(value, name, (int,), "an integer"))


def as_size(value: Any, name: str, minimum: int | None = None) -> Size:
    """A static int or a symbolic dimension."""
    size = value if is_symbolic(value) else as_int(value, name)
    if minimum is not None and surely_less(size, minimum):
        raise error(ValueError, f"{name} must be at least {minimum}, got {size}.")
    return size


def as_count(value: Any, name: str) -> int:
    """A static Python int that is not negative."""
    return as_size(as_int(value, name), name, minimum=0)


def as_sizes(value: Any, name: str, minimum: int | None = None) -> Shape:
    """A tuple of sizes, from a list, a tuple, a concrete 1-D array or a single size."""
    _require_concrete(value, name)
    if isinstance(value, (Array, np.ndarray)):
        value = value.tolist()
    if not isinstance(value, (list, tuple, range)):
        return (as_size(value, name, minimum),)
    return tuple(as_size(item, f"{name}[{i}]", minimum) for i, item in enumerate(value))


def as_flag(value: Any, name: str) -> bool:
    """A static Python bool."""
    if type(value) is bool:
        return value
    return bool(_static_scalar(value, name, (bool, int), "True or False"))


def as_static_number(value: Any, name: str) -> float:
    """A static Python int or float."""
    return _static_scalar(value, name, (int, float), "a real number")


def as_number(value: Any, name: str, minimum: float = -math.inf) -> float:
    """A static Python float, not NaN."""
    number = float(as_static_number(value, name))
    if not number >= minimum:
        expected = "a number" if math.isnan(number) else f"at least {minimum:g}"
        raise error(ValueError, f"{name} must be {expected}, got {number:g}.")
    return number


def as_option(value: Any, name: str, choices: tuple[str, ...]) -> str:
    """One of `choices`, matched in any letter case."""
    if isinstance(value, str):
        for choice in choices:
            if value.lower() == choice.lower():
                return choice
    raise error(
        ValueError if isinstance(value, str) else TypeError,
        f"{name} must be one of {', '.join(map(repr, choices))}, got {describe(value)}.",
    )


def as_alpha(alpha: ArrayLike) -> Array | None:
    """The scalar factor `alpha`, or None for a Python 1, which needs no multiplication."""
    if type(alpha) in (int, float) and alpha == 1:
        return None
    factor = as_array(alpha, "alpha")
    assert_rank(factor, "alpha", 0)
    return factor


def as_fraction(value: Any, name: str) -> float:
    """A static Python float from 0 to 1."""
    number = as_number(value, name)
    if not 0 <= number <= 1:
        raise error(ValueError, f"{name} must lie between 0 and 1, got {number:g}.")
    return number
