"""A model's random draws have the distributions that it asks for."""

import functools

import jax
import numpy as np
import pytest
from scipy import stats

from tests.models.saved import load, numbered

WEIGHTS = np.tile(np.float32([1, 3, 0, 4]), (2000, 1))
CHANCES = WEIGHTS[0].astype(float) / 8
# The keys are fixed, so a test that passes always does.
LEVEL = 1e-4
# The last outputs are slow to compile.
PARTS = {"common": slice(12), "rare": slice(12, None)}


@functools.cache
def sampler(part):
    model, _ = load("random/draws")

    def sample(weights, key):
        return model.apply(model.params, weights, training=True, key=key)[PARTS[part]]

    return jax.jit(sample)


def draws(part, weights=WEIGHTS, seed=0):
    return list(map(np.asarray, sampler(part)(weights, jax.random.key(seed))))


def assert_follows(sample, distribution):
    assert stats.kstest(sample, distribution.cdf).pvalue > LEVEL


def assert_frequencies(sample, chances):
    counts, chances = np.bincount(sample.astype(int), minlength=len(chances)), np.asarray(chances)
    assert not counts[chances == 0].any()
    assert stats.chisquare(counts[chances > 0], chances[chances > 0] * len(sample)).pvalue > LEVEL


@pytest.mark.parametrize("part", ["common", pytest.param("rare", marks=pytest.mark.exhaustive)])
def test_dtypes_and_trailing_sizes_are_paddles(part):
    _, answers = load("random/draws")
    for got, want in zip(draws(part), numbered(answers, "output")[PARTS[part]], strict=True):
        assert got.dtype == jax.dtypes.canonicalize_dtype(want.dtype)
        assert got.shape[1:] == want.shape[1:]


def test_continuous_draws():
    uniform, _, normal, truncated, exponential, *_, leaky = draws("common")
    assert_follows(uniform, stats.uniform(-1, 4))
    assert_follows(normal, stats.norm(1, 2))
    assert_follows(truncated, stats.truncnorm(-0.5, 1.5, 1, 2))
    assert_follows(exponential, stats.expon(scale=0.5))
    assert_follows(-leaky, stats.uniform(0.1, 0.2))


def test_discrete_draws():
    integers, permutation, coins, repeating, distinct, one_hot = draws("common")[5:11]
    assert_frequencies(integers + 1, [1 / 3] * 3)
    assert sorted(permutation) == list(range(50)) != list(permutation)
    assert_frequencies(coins, [0.75, 0.25])
    assert_frequencies(repeating @ [4, 1], np.outer(CHANCES, CHANCES).ravel())
    pairs = np.outer(CHANCES / (1 - CHANCES), CHANCES) * (1 - np.eye(4))
    assert_frequencies(distinct @ [4, 1], pairs.ravel())
    np.testing.assert_array_equal(one_hot, np.eye(4)[one_hot.argmax(1)])
    assert_frequencies(one_hot.argmax(1), CHANCES)


@pytest.mark.exhaustive
def test_rare_draws():
    poisson, gamma, binomial, dirichlet = draws("rare")
    counts = stats.poisson(3)
    assert_frequencies(np.minimum(poisson, 7), [*counts.pmf(range(7)), counts.sf(6)])
    assert_follows(gamma, stats.gamma(3))
    assert_frequencies(binomial, stats.binom(3, 0.75).pmf(range(4)))
    assert_follows(dirichlet[:, 0], stats.beta(1, 3))


def test_each_op_and_each_key_draws_anew():
    first, second = draws("common")[:2]
    np.testing.assert_array_equal(draws("common")[0], first)
    for other in (second, draws("common", seed=1)[0]):
        assert stats.pearsonr(first, other).pvalue > LEVEL


def test_impossible_draws_are_not_plausible():
    weights = WEIGHTS.copy()
    weights[:4] = [[0, 0, 0, 0], [-1, 3, 3, 3], [np.nan, 1, 1, 1], [5, 0, 0, 0]]
    coins, repeating, distinct = draws("common", weights)[7:10]
    highest = np.iinfo(distinct.dtype).max
    assert np.isnan(coins[:5]).tolist() == [False, True, True, True, False]
    assert (repeating[:5] == highest).all(1).tolist() == [True, True, True, False, False]
    assert (distinct[:5] == highest).all(1).tolist() == [True, True, True, True, False]


def test_a_draw_needs_a_key():
    model, _ = load("random/draws")
    with pytest.raises(ValueError, match="key="):
        jax.eval_shape(model, WEIGHTS)
