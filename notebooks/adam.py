"""The training loop that the notebooks share."""

import jax
import jax.numpy as jnp
import numpy as np


def fit(loss, score, parameters, data, *, steps, rate, decay=0.0):
    """Minimise `loss(parameters, data, key)` with Adam.

    Returns the parameters, and every tenth step's number, loss and `score(parameters, data)`.
    """

    @jax.jit
    def step(parameters, mean, square, data, number):
        key = jax.random.fold_in(jax.random.key(0), number)
        value, gradients = jax.value_and_grad(loss)(parameters, data, key)
        gradients = jax.tree.map(lambda g, p: g + decay * p, gradients, parameters)
        mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, gradients)
        square = jax.tree.map(lambda s, g: 0.999 * s + 0.001 * g * g, square, gradients)
        size = rate * jnp.sqrt(1 - 0.999**number) / (1 - 0.9**number)
        parameters = jax.tree.map(
            lambda p, m, s: p - size * m / (jnp.sqrt(s) + 1e-8), parameters, mean, square
        )
        return parameters, mean, square, value

    data, score, history = jax.device_put(data), jax.jit(score), []
    mean = square = jax.tree.map(np.zeros_like, parameters)
    for number in range(1, steps + 1):
        parameters, mean, square, value = step(parameters, mean, square, data, number)
        if number % 10 == 0:
            history.append((number, float(value), float(score(parameters, data))))
    return parameters, np.array(history).T
