"""What a model takes and gives, and the checks of what a caller passes."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._core.arguments import (
    as_array,
    as_numbers,
    check_integers_fit,
    describe,
    is_readable,
    is_traced,
)
from jaxops._core.errors import error
from jaxops._models.program import Value

_KINDS = {
    "bools": jnp.bool_,
    "integers": jnp.integer,
    "floats": jnp.floating,
    "complex numbers": jnp.complexfloating,
}


class TensorSpec(NamedTuple):
    """The shape and dtype that a program declares, with None for a size that is not fixed."""

    shape: tuple[int | None, ...]
    dtype: str | None

    def __str__(self) -> str:
        return f"{self.dtype}[{', '.join('?' if n is None else str(n) for n in self.shape)}]"


def spec_of(value: Value) -> TensorSpec:
    """The declared type of a tensor."""
    return TensorSpec(tuple(None if size < 0 else size for size in value.shape or ()), value.dtype)


def checked_inputs(given: Sequence[Any], declared: Mapping[str, Value]) -> dict[str, Any]:
    """The inputs by name, each of the declared shape and kind."""
    if len(given) != len(declared):
        expected = ", ".join(f"{name}: {spec_of(x)}" for name, x in declared.items())
        count = "1 input" if len(declared) == 1 else f"{len(declared)} inputs"
        raise error(ValueError, f"the model takes {count} ({expected}), got {len(given)}.")
    pairs = zip(declared.items(), given, strict=True)
    return {name: _checked(x, value, f"input {name!r}") for (name, value), x in pairs}


def checked_weights(given: Any, declared: Mapping[str, Value], name: str) -> dict[str, Any]:
    """Exactly the declared weights, each of its shape and kind."""
    if not isinstance(given, Mapping):
        raise error(TypeError, f"{name} must be a dict like model.{name}, got {describe(given)}.")
    missing = [key for key in declared if key not in given]
    extra = [key for key in given if key not in declared]
    if missing or extra:
        faults = [f"lacks {_some(missing)}"] if missing else []
        faults += [f"has the unknown {_some(extra)}"] if extra else []
        raise error(
            ValueError, f"{name} {' and '.join(faults)}; it must have the keys of model.{name}."
        )
    return {key: _checked(given[key], x, f"{name}[{key!r}]") for key, x in declared.items()}


def _some(keys: list[Any]) -> str:
    return ", ".join(map(repr, keys[:3])) + (f" and {len(keys) - 3} more" if keys[3:] else "")


def _checked(given: Any, value: Value, name: str) -> Any:
    """An array of JAX or of NumPy. The latter stays concrete under `jit`, so it can hold sizes."""
    is_jax = isinstance(given, Array) or is_traced(given)
    x = as_array(given, name) if is_jax else as_numbers(given, name)
    if x.shape == value.shape and _kind(x.dtype) == _kind(value.dtype):
        return x
    spec = spec_of(value)
    pairs = zip(x.shape, spec.shape, strict=False)
    if x.ndim != len(spec.shape) or any(want not in (None, got) for got, want in pairs):
        raise error(ValueError, f"{name} must be {spec}, got shape {x.shape}.")
    got, want = _kind(x.dtype), _kind(spec.dtype)
    is_python_number = type(given) is int or getattr(x, "weak_type", False)
    if got != want and not (is_python_number and (got, want) == ("integers", "floats")):
        raise error(TypeError, f"{name} must hold {want}, as {spec}, got dtype {x.dtype}.")
    return x


@functools.cache
def _kind(dtype: Any) -> str | None:
    kinds = (name for name, kind in _KINDS.items() if jnp.issubdtype(jnp.dtype(dtype), kind))
    return next(kinds, None)


def check_fits(x: Any, dtype: Any, name: str) -> None:
    """Refuse concrete integers that a cast to `dtype` would wrap."""
    if _narrows(x.dtype, dtype) and is_readable(x):
        check_integers_fit(np.asarray(x), dtype, name)


def _narrows(source: Any, target: Any) -> bool:
    return source.kind in "iu" and target.kind in "iu" and not np.can_cast(source, target)


def as_declared(x: Any, value: Value, name: str) -> Any:
    """A checked array in the program's dtype, or the 32-bit form of that while x64 is off."""
    dtype = jax.dtypes.canonicalize_dtype(jnp.dtype(value.dtype))
    if x.dtype == dtype and not getattr(x, "weak_type", False):
        return x
    check_fits(x, dtype, name)
    if _narrows(x.dtype, dtype) and not is_readable(x):
        # An index that is out of range must not wrap into range.
        source, target = np.iinfo(x.dtype), np.iinfo(dtype)
        bounds = np.array([max(source.min, target.min), min(source.max, target.max)], x.dtype)
        x = jnp.clip(x, *bounds)
    return x.astype(dtype)
