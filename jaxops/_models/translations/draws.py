"""Random draws. They have Paddle's distributions, but take their numbers from the caller's key."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jaxops
from jaxops._core.arguments import check_integers_fit
from jaxops._core.dtypes import accumulation_dtype, default_int, is_complex
from jaxops._core.faults import poison_of
from jaxops._core.sizes import Shape
from jaxops._models.detached import Coefficient, Detached, detach
from jaxops._models.interpreter import Run
from jaxops._models.operands import Number, ShapeOnly, Sizes, Tensor
from jaxops._models.registry import translates
from jaxops.nn import functional as F

# Any other seed fixes the numbers, which only Paddle's own generator could repeat.
_UNSEEDED = {"seed": [0]}


def _drawn_in(dtype: Any) -> np.dtype:
    """Half types have too few values for a fair draw."""
    return accumulation_dtype(jax.dtypes.canonicalize_dtype(jnp.dtype(dtype)))


def _widened(x: Tensor) -> Array:
    return jaxops.cast(x, _drawn_in(x.dtype))


@translates("uniform", accepts=_UNSEEDED)
def uniform(shape: Sizes, low: Coefficient, high: Coefficient, *, dtype: str, run: Run) -> Array:
    """Uniform from `low` up to `high`."""
    return jaxops.cast(jax.random.uniform(run.key(), shape, _drawn_in(dtype), low, high), dtype)


@translates("gaussian", accepts=_UNSEEDED)
def gaussian(shape: Sizes, *, mean: float, std: float, dtype: str, run: Run) -> Array:
    """Normal. The parts of a complex number share the variance, and each has the mean."""
    draws = jax.random.normal(run.key(), shape, _drawn_in(dtype))
    centre = complex(mean, mean) if is_complex(draws.dtype) else mean
    return jaxops.cast(jaxops.add(jaxops.scale(draws, std), centre), dtype)


@translates("truncated_gaussian_random", accepts=_UNSEEDED)
def truncated_gaussian(
    *, shape: Shape, mean: float, std: float, a: float, b: float, dtype: str, run: Run
) -> Array:
    """Normal, but from `a` to `b`, which are values and not numbers of deviations."""
    if std <= 0:
        raise ValueError(f"std must be positive, got {std}.")
    low, high = (a - mean) / std, (b - mean) / std
    draws = jax.random.truncated_normal(run.key(), low, high, shape, _drawn_in(dtype))
    return jaxops.cast(jaxops.clip(jaxops.scale(draws, std, mean), a, b), dtype)


@translates("exponential")
def exponential(x: ShapeOnly, *, lam: float, run: Run) -> Array:
    """Exponential with the rate `lam`, in place of `x`."""
    draws = jax.random.exponential(run.key(), x.shape, _drawn_in(x.dtype))
    return jaxops.cast(jaxops.divide(draws, lam), x.dtype)


@translates("randint")
def randint(shape: Sizes, *, low: int, high: int, dtype: str, run: Run) -> Array:
    """Integers from `low` up to `high`."""
    check_integers_fit(np.array([low, high]), _drawn_in(dtype), "the range")
    return jaxops.cast(jax.random.randint(run.key(), shape, low, high, _drawn_in(dtype)), dtype)


@translates("randperm")
def randperm(*, n: int, dtype: str, run: Run) -> Array:
    """The integers below `n`, shuffled."""
    return jaxops.cast(jax.random.permutation(run.key(), n), dtype)


@translates("bernoulli")
def bernoulli(p: Detached, *, run: Run) -> Array:
    """1 with the probability `p`, and otherwise 0. NaN where `p` is no probability."""
    draws = jaxops.cast(jax.random.bernoulli(run.key(), _widened(p)), p.dtype)
    return jaxops.where(jaxops.equal(jaxops.clip(p, 0, 1), p), draws, np.nan)


@translates("binomial")
def binomial(count: Detached, p: Detached, *, run: Run) -> Array:
    """The number of successes in `count` trials."""
    count, p = jaxops.broadcast_tensors([jaxops.cast(count, _drawn_in(p.dtype)), _widened(p)])
    return jaxops.cast(jax.random.binomial(run.key(), count, p, dtype=p.dtype), "int64")


@translates("poisson")
def poisson(rate: Detached, *, run: Run) -> Array:
    """Counts, as floats."""
    return jaxops.cast(jax.random.poisson(run.key(), _widened(rate)), rate.dtype)


@translates("standard_gamma")
def standard_gamma(alpha: Detached, *, run: Run) -> Array:
    """Gamma with the shape `alpha` and the scale 1."""
    wide = _widened(alpha)
    return jaxops.cast(jax.random.gamma(run.key(), wide, dtype=wide.dtype), alpha.dtype)


@translates("dirichlet")
def dirichlet(alpha: Detached, *, run: Run) -> Array:
    """Probabilities along the last axis."""
    wide = _widened(alpha)
    return jaxops.cast(jax.random.dirichlet(run.key(), wide, dtype=wide.dtype), alpha.dtype)


@translates("multinomial")
def multinomial(weights: Detached, count: Number, *, replacement: bool, run: Run) -> Array:
    """Indices along the last axis. Weights that allow no such draw give ones out of range."""
    logs = jaxops.log(_widened(weights))
    if replacement:
        shape = (*logs.shape[:-1], count)
        indices = jax.random.categorical(run.key(), jaxops.unsqueeze(logs, -2), shape=shape)
    else:
        noise = jax.random.gumbel(run.key(), logs.shape, logs.dtype)
        indices = jaxops.topk(jaxops.add(logs, noise), count)[1]
    choices = jaxops.count_nonzero(weights, -1, keepdim=True)
    is_possible = jaxops.logical_and(
        jaxops.greater_equal(choices, 1 if replacement else count),
        jaxops.all(jaxops.less_than(logs, np.inf), -1, keepdim=True),
    )
    return jaxops.where(is_possible, jaxops.cast(indices, "int64"), poison_of(default_int()))


@translates("gumbel_softmax")
def gumbel_softmax(x: Tensor, *, temperature: float, hard: bool, axis: int, run: Run) -> Array:
    """A relaxed choice along an axis. A hard one is one-hot, with the soft one's gradient."""
    noisy = jaxops.add(x, jax.random.gumbel(run.key(), x.shape, _drawn_in(x.dtype)))
    y = F.softmax(jaxops.divide(noisy, temperature), axis)
    if hard and x.ndim:
        chosen = jaxops.argmax(noisy, axis, keepdim=True)
        one_hot = jaxops.put_along_axis(jaxops.zeros_like(y), chosen, 1, axis)
        y = jaxops.add(one_hot, jaxops.subtract(y, detach(y)))
    return jaxops.cast(y, x.dtype)


@translates("rrelu")
def rrelu(x: Tensor, *, lower: float, upper: float, is_test: bool, run: Run) -> Array:
    """A leaky `relu` whose slopes are drawn in training, and are otherwise their mean."""
    if is_test and not run.training:
        return F.leaky_relu(x, (lower + upper) / 2)
    slopes = uniform(x.shape, lower, upper, dtype=x.dtype, run=run)
    return jaxops.where(jaxops.less_than(x, 0), jaxops.multiply(x, slopes), x)
