"""The training loop that the notebooks share."""

import jax
import numpy as np
import optax
from tqdm import trange


def fit(loss, score, parameters, data, optimiser, *, steps, title=None):
    """Minimise `loss(parameters, data, key)` with an optax optimiser.

    Returns the trained parameters and a history, which is recorded 20 times during the run. Its
    three rows are the step number, the loss and `score(parameters, data)`.
    """

    @jax.jit
    def step(parameters, state, data, number):
        key = jax.random.fold_in(jax.random.key(0), number)
        value, gradients = jax.value_and_grad(loss)(parameters, data, key)
        updates, state = optimiser.update(gradients, state, parameters)
        return optax.apply_updates(parameters, updates), state, value

    data, score, history = jax.device_put(data), jax.jit(score), []
    state = optimiser.init(parameters)
    for number in (progress := trange(1, steps + 1, desc=title)):
        parameters, state, value = step(parameters, state, data, number)
        if number % (steps // 20) == 0:
            history.append((number, float(value), float(score(parameters, data))))
            progress.set_postfix(loss=history[-1][1], score=history[-1][2])
    return parameters, np.array(history).T
