"""One call in Paddle or in jaxops: its results, and the gradients of its float arrays."""

import multiprocessing
import operator
import os
from collections.abc import Callable, Mapping, Sequence
from multiprocessing.connection import Connection
from typing import Any, TypeVar

import numpy as np

from trials.calls import Answer, Call, Key

_PATIENCE_S = 10
_Result = TypeVar("_Result")


def _map_arrays(call: Call, convert: Callable[[Key, np.ndarray], Any]) -> dict[Key, Any]:
    def visit(key: Key, value: Any) -> Any:
        if isinstance(value, (list, tuple)):
            return type(value)(visit(f"{key}[{i}]", item) for i, item in enumerate(value))
        return convert(key, value) if isinstance(value, np.ndarray) else value

    given = [*enumerate(call.args), *call.options.items()]
    return {key: visit(key, value) for key, value in given}


def arrays_of(call: Call) -> dict[Key, np.ndarray]:
    """The arrays among the arguments, and in lists of them."""
    arrays: dict[Key, np.ndarray] = {}
    _map_arrays(call, arrays.setdefault)
    return arrays


def floats_of(call: Call) -> dict[Key, np.ndarray]:
    """The arrays by which the call is differentiated."""
    return {key: x for key, x in arrays_of(call).items() if x.dtype.kind == "f"}


def results_of(library: Any, call: Call, arrays: Mapping[Key, Any]) -> list[Any]:
    """Make the call, with these arrays in place of its own."""
    given = _map_arrays(call, arrays.get)
    args = [given.pop(position) for position in range(len(call.args))]
    if call.through:
        results = call.through(library, *args, **given)
    else:
        results = operator.attrgetter(call.op)(library)(*args, **given)
    return list(results) if isinstance(results, (tuple, list)) else [results]


def _weights(shape: Sequence[int], part: int) -> np.ndarray:
    return np.random.default_rng(1 + part).uniform(0.5, 1.5, tuple(shape))


def paddle_loss(result: Any, shape: Sequence[int]) -> Any:
    """A weighted sum of a tensor's real and imaginary parts. A static one may lack its shape."""
    import paddle

    parts = [result.real(), result.imag()] if "complex" in str(result.dtype).lower() else [result]
    terms = [(x * paddle.to_tensor(_weights(shape, i), x.dtype)).sum() for i, x in enumerate(parts)]
    return sum(terms[1:], terms[0])


def jax_loss(result: Any) -> Any:
    """The same sum of an array."""
    return (result.real * _weights(result.shape, 0) + result.imag * _weights(result.shape, 1)).sum()


def isolated(function: Callable[..., _Result], *args: Any) -> _Result | None:
    """The result from a process of its own, since some calls corrupt Paddle's heap.

    It is None if the function raises, crashes or hangs.
    """
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["__main__", "paddle", function.__module__])
    ours, theirs = context.Pipe()
    process = context.Process(target=_send_result, args=(function, args, theirs))
    process.start()
    theirs.close()
    try:
        return ours.recv() if ours.poll(_PATIENCE_S) else None
    except EOFError:
        return None
    finally:
        process.kill()


def _send_result(function: Callable[..., Any], args: tuple[Any, ...], pipe: Connection) -> None:
    for stream in (1, 2):  # Its crash reports are long.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    pipe.send(function(*args))


def in_paddle(call: Call) -> Answer | None:
    """Paddle's answer, if it has one."""
    return isolated(eagerly_in_paddle, call)


def eagerly_in_paddle(call: Call) -> Answer:
    """Paddle's answer, from this process."""
    import paddle

    floats = floats_of(call)
    tensors = {
        key: paddle.to_tensor(x, stop_gradient=key not in floats)
        for key, x in arrays_of(call).items()
    }
    results = results_of(paddle, call, tensors)
    if not results[0].stop_gradient:
        paddle_loss(results[0], results[0].shape).backward()
    gradients = {k: None if tensors[k].grad is None else tensors[k].grad.numpy() for k in floats}
    return [result.numpy() for result in results], gradients


def in_jaxops(call: Call) -> Answer:
    """Our answer, compiled."""
    import jax

    import jaxops

    floats = floats_of(call)

    def loss(arrays: list[Any]) -> tuple[Any, list[Any]]:
        results = results_of(jaxops, call, dict(zip(floats, arrays, strict=True)))
        return jax_loss(results[0]), results

    with jax.enable_x64(True):
        gradients, results = jax.jit(jax.grad(loss, has_aux=True))(list(floats.values()))
    return list(map(np.asarray, results)), dict(
        zip(floats, map(np.asarray, gradients), strict=True)
    )
