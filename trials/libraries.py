"""One call in Paddle or in jaxops: its results, and the gradients of its float arrays."""

import multiprocessing
import operator
import os
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from trials.calls import Answer, Call

_PATIENCE_S = 10


def _arguments(call: Call) -> dict[int | str, Any]:
    return dict(enumerate(call.args)) | call.options


def _floats(call: Call) -> dict[int | str, np.ndarray]:
    arrays = {k: v for k, v in _arguments(call).items() if isinstance(v, np.ndarray)}
    return {key: x for key, x in arrays.items() if x.dtype.kind == "f"}


def _results(library: Any, call: Call, convert: Callable[[Any, np.ndarray], Any]) -> list[Any]:
    given = {
        key: convert(key, value) if isinstance(value, np.ndarray) else value
        for key, value in _arguments(call).items()
    }
    args = [given.pop(position) for position in range(len(call.args))]
    if call.through:
        results = call.through(library, *args, **given)
    else:
        results = operator.attrgetter(call.op)(library)(*args, **given)
    return list(results) if isinstance(results, (tuple, list)) else [results]


def _weights(result: Any) -> np.ndarray:
    return np.random.default_rng(1).uniform(0.5, 1.5, tuple(result.shape))


def in_paddle(call: Call) -> Answer | None:
    """Paddle's answer, if it has one. Each call gets a process, since some corrupt its heap."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["__main__", "paddle", __name__])
    ours, theirs = context.Pipe()
    process = context.Process(target=_send_answer, args=(call, theirs))
    process.start()
    theirs.close()
    try:
        return ours.recv() if ours.poll(_PATIENCE_S) else None
    except EOFError:
        return None
    finally:
        process.kill()


def _send_answer(call: Call, pipe: Connection) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # Its crash reports are long.
    pipe.send(_by_paddle(call))


def _by_paddle(call: Call) -> Answer:
    import paddle

    leaves = {key: paddle.to_tensor(x, stop_gradient=False) for key, x in _floats(call).items()}
    results = _results(
        paddle, call, lambda key, x: leaves[key] if key in leaves else paddle.to_tensor(x)
    )
    first = results[0].real() if results[0].is_complex() else results[0]
    if not first.stop_gradient:
        (first * paddle.to_tensor(_weights(first), first.dtype)).sum().backward()
    gradients = {key: None if x.grad is None else x.grad.numpy() for key, x in leaves.items()}
    return [result.numpy() for result in results], gradients


def in_jaxops(call: Call) -> Answer:
    """Our answer, compiled."""
    import jax

    import jaxops

    floats = _floats(call)

    def loss(arrays: list[Any]) -> tuple[Any, list[Any]]:
        results = _results(jaxops, call, dict(zip(floats, arrays, strict=True)).get)
        return (results[0].real * _weights(results[0])).sum(), results

    with jax.enable_x64(True):
        gradients, results = jax.jit(jax.grad(loss, has_aux=True))(list(floats.values()))
    return list(map(np.asarray, results)), dict(
        zip(floats, map(np.asarray, gradients), strict=True)
    )
