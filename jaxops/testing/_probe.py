"""A function under audit, seen as a map from a list of arrays to a list of arrays."""

import contextlib
import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._core.dtypes import is_complex, is_inexact
from jaxops.geometric import Graph
from jaxops.testing._findings import AuditFailure, NotApplicable

Arrays = list[np.ndarray]


def host(values: Sequence[Any]) -> Arrays:
    """NumPy copies, so that comparing them compiles nothing."""
    return [np.asarray(value) for value in values]


def exact(x: np.ndarray) -> np.ndarray:
    """`x` in double precision."""
    return x.astype(np.complex128 if is_complex(x.dtype) else np.float64)


def inexact(arrays: Sequence[Any]) -> list[Any]:
    """Those arrays that can have a gradient."""
    return [x for x in arrays if is_inexact(x.dtype)]


def with_inexact(arrays: Sequence[Any], replacements: Sequence[Any]) -> list[Any]:
    """`arrays` with the inexact ones replaced, in order."""
    supply = iter(replacements)
    return [next(supply) if is_inexact(x.dtype) else x for x in arrays]


def in_double(arrays: Arrays) -> Arrays:
    """`arrays` with the inexact ones in double precision."""
    return with_inexact(arrays, [exact(x) for x in inexact(arrays)])


def has_float64() -> bool:
    """Whether the default backend computes in double precision."""
    return jax.default_backend() != "tpu"


@contextlib.contextmanager
def double_precision() -> Iterator[None]:
    """A scope for float64, which moves to the host if the device has none."""
    device = contextlib.nullcontext() if has_float64() else jax.default_device("cpu")
    with jax.enable_x64(True), device:
        yield


def noise_like(arrays: Sequence[Any], seed: int) -> Arrays:
    """Seeded values of either sign that are away from 0, and exact in every float dtype."""
    rng = np.random.default_rng(seed)

    def draw(shape: tuple[int, ...]) -> np.ndarray:
        return rng.integers(32, 128, shape) * rng.choice([-1, 1], shape) / 64

    return [
        np.asarray(
            draw(x.shape) + 1j * draw(x.shape) if is_complex(x.dtype) else draw(x.shape)
        ).astype(x.dtype)
        for x in arrays
    ]


def all_finite(arrays: Arrays, limit: float = np.inf) -> bool:
    """Whether every magnitude is below the limit."""
    return all((np.abs(exact(x)) < limit).all() for x in arrays)


def variant_of(x: np.ndarray) -> np.ndarray:
    """Other values that are as likely to be valid: floats shrink a little, and indices move."""
    if is_inexact(x.dtype):
        shrink = 1 - np.random.default_rng(0).uniform(0.02, 0.1, x.shape)
        with np.errstate(invalid="ignore"):
            return np.asarray(exact(x) * shrink).astype(x.dtype)
    return np.roll(x, 1, 0) if x.ndim else x


def tolerance(arrays: Sequence[Any]) -> float:
    """The relative error that rounding in the coarsest of the arrays' dtypes can explain."""
    steps = (float(jnp.finfo(x.dtype).eps) for x in inexact(arrays))
    return max(
        (4 * eps if eps > 1e-4 else 1e-4 if eps > 1e-8 else 1e-10 for eps in steps), default=0
    )


def require_close(
    got: Arrays,
    want: Arrays,
    rtol: float,
    what: str,
    *,
    dtypes: bool = True,
    atol: float | None = None,
) -> None:
    """Compare result by result: floats relative to the largest finite value, integers exactly."""
    if len(got) != len(want):
        raise AuditFailure(f"{what}: {len(got)} results instead of {len(want)}")
    for a, b in zip(got, want, strict=True):
        if a.shape != b.shape or (dtypes and a.dtype != b.dtype):
            found, expected = (f"{x.dtype}{list(x.shape)}" for x in (a, b))
            raise AuditFailure(f"{what}: a result is {found} instead of {expected}")
        has_rounding = bool(inexact([a, b]))
        a, b = exact(a), exact(b)
        scale = np.abs(b[np.isfinite(b)]).max(initial=0)
        allowed = rtol * scale + (rtol**2 if atol is None else atol) if has_rounding else 0
        wrong = ~np.isclose(a, b, rtol=0, atol=allowed, equal_nan=True)
        if wrong.any():
            raise AuditFailure(f"{what}: got {a[wrong][0]:.6g} instead of {b[wrong][0]:.6g}")


def _is_graph(node: Any) -> bool:
    """A graph stays whole: its inner arrays mean nothing if one is varied alone."""
    return isinstance(node, Graph)


class Probe:
    """One sample call. Its array arguments can be varied; everything else stays static."""

    def __init__(self, function: Callable[..., Any], args: Sequence[Any]) -> None:
        self._function = function
        self._leaves, self._structure = jax.tree.flatten(tuple(args), _is_graph)
        kinds = (jax.Array, np.ndarray, np.generic)
        self._positions = [
            i
            for i, leaf in enumerate(self._leaves)
            if isinstance(leaf, kinds)
            and not jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.extended)
        ]
        given = host([self._leaves[i] for i in self._positions])
        self.arrays = [x.astype(jax.dtypes.canonicalize_dtype(x.dtype)) for x in given]
        self.compiled = jax.jit(self.apply)
        self.compiled_vjp = jax.jit(self.vjp)

    def at(self, arrays: Arrays) -> "Probe":
        """The same function, and the same compiled code, at another sample."""
        moved = copy.copy(self)
        moved.arrays = arrays
        return moved

    def arguments(self, arrays: Sequence[Any]) -> tuple[Any, ...]:
        """The call's arguments, with other arrays in place of the sample's."""
        replaced = dict(zip(self._positions, arrays, strict=True))
        leaves = [replaced.get(i, leaf) for i, leaf in enumerate(self._leaves)]
        return jax.tree.unflatten(self._structure, leaves)

    def apply(self, arrays: Sequence[Any]) -> list[Any]:
        """The function's results."""
        return jax.tree.leaves(self._function(*self.arguments(arrays)))

    def eager(self, arrays: Arrays) -> Arrays:
        """The results without any transformation."""
        return host(self.apply([jax.device_put(x) for x in arrays]))

    def differentiable(self, arrays: Sequence[Any]) -> Callable[[list[Any]], list[Any]]:
        """The map from inexact inputs to inexact results, with the other inputs fixed."""
        return lambda varied: inexact(self.apply(with_inexact(arrays, varied)))

    def vjp(self, arrays: Sequence[Any], cotangents: list[Any]) -> tuple[list[Any], list[Any]]:
        """All results, and the gradients of the inexact inputs."""

        def both(varied: list[Any]) -> tuple[list[Any], list[Any]]:
            results = self.apply(with_inexact(arrays, varied))
            return inexact(results), results

        _, pullback, results = jax.vjp(both, inexact(arrays), has_aux=True)
        return results, pullback(cotangents)[0]

    def cotangents(self, arrays: Arrays) -> Arrays:
        """Seeded weights for the inexact results."""
        return noise_like(inexact(self.compiled.eval_shape(arrays)), seed=0)

    def needs_float_argument(self) -> None:
        """Raise `NotApplicable` if there is no float array to vary."""
        if not any(x.size for x in inexact(self.arrays)):
            raise NotApplicable("no argument is a float array")

    def needs_derivative(self) -> None:
        """Raise `NotApplicable` if there is nothing to differentiate."""
        self.needs_float_argument()
        results = inexact(self.gradients(self.arrays)[0])
        if not results:
            raise NotApplicable("no result is a float array")
        if not any(np.isfinite(exact(x)).any() for x in results):
            raise NotApplicable("no element of the result is finite")

    def gradients(self, arrays: Arrays, cotangents: Arrays | None = None) -> tuple[Arrays, Arrays]:
        """The compiled results and gradients."""
        weights = self.cotangents(arrays) if cotangents is None else cotangents
        results, gradients = self.compiled_vjp(arrays, weights)
        return host(results), host(gradients)
