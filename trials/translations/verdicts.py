"""Our side: a saved call is loaded, run, and compared with Paddle's answer."""

import re
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

import jaxops
from trials.calls import Answer, Call, Key
from trials.libraries import arrays_of, floats_of, isolated, jax_loss
from trials.options import agree
from trials.translations import saving
from trials.translations.departures import CHANGED_BY_SAVING, TRUE_GRADIENTS, name_of, other_values

NOT_SAVED = "Paddle cannot run or export"
_STEP = 1e-6


class Verdict(NamedTuple):
    """An outcome, what to say of it, and the ops of a program that agreed."""

    outcome: str
    detail: str = ""
    ops: Collection[str] = ()


def judge(call: Call, has_grad_ops: bool) -> Verdict:
    """Compare the gradients of `jax.grad`, or those that the program itself computes."""
    with tempfile.TemporaryDirectory() as folder, jax.enable_x64(True):
        prefix = str(Path(folder, "model"))
        theirs = isolated(saving.save, call, prefix, has_grad_ops)
        if theirs is None:
            return Verdict(NOT_SAVED)
        if has_grad_ops and all(x is None for x in theirs[1].values()):
            return Verdict("Paddle has no gradient")
        try:
            model = jaxops.load_model(prefix)
        except ValueError as refusal:
            _, found, ops = str(refusal).partition("has ops that jaxops cannot run: ")
            if not found:
                raise
            return Verdict("refused at loading", ops.partition(". To load")[0])
        try:
            ours = _with_grad_ops(model, call, theirs) if has_grad_ops else _answer(model, call)
        except (ValueError, TypeError, IndexError) as failure:
            if "draws random numbers" in str(failure):
                return Verdict("random")
            return _difference(call, f"raises {failure}")
        return _compare(model, call, prefix, ours, theirs)


def _run(function: Any, *args: Any) -> Any:
    """Under `jit`, unless a size or the length of a loop depends on the values."""
    try:
        return jax.jit(function)(*args)
    except ValueError as failure:
        if not re.search(r"\bjit\b|while_loop", str(failure)):
            raise
        return function(*args)


def _outputs(model: Any, call: Call, floats: list[Any]) -> list[Any]:
    arrays = arrays_of(call) | dict(zip(floats_of(call), floats, strict=True))
    return list(model(*arrays.values()))


def _answer(model: Any, call: Call) -> Answer:
    def loss(floats: list[Any]) -> tuple[Any, list[Any]]:
        outputs = _outputs(model, call, floats)
        return jax_loss(outputs[0]), outputs

    floats = floats_of(call)
    gradients, outputs = jax.device_get(_run(jax.grad(loss, has_aux=True), [*floats.values()]))
    return outputs, dict(zip(floats, gradients, strict=True))


def _with_grad_ops(model: Any, call: Call, theirs: Answer) -> Answer:
    floats, count = [*floats_of(call).values()], len(theirs[0])
    outputs = jax.device_get(_run(lambda floats: _outputs(model, call, floats), floats))
    keys = [key for key, x in theirs[1].items() if x is not None]
    return outputs[:count], dict(zip(keys, outputs[count:], strict=True))


def _all_agree(ours: list[np.ndarray], theirs: list[np.ndarray]) -> bool:
    pairs = zip(ours, theirs, strict=False)
    return len(ours) == len(theirs) and all(agree(x, y) for x, y in pairs)


def _compare(model: Any, call: Call, prefix: str, ours: Answer, theirs: Answer) -> Verdict:
    name = name_of(call)
    if not _all_agree(ours[0], theirs[0]):
        saved = name in CHANGED_BY_SAVING and isolated(saving.run_saved, call, prefix)
        if saved and _all_agree(ours[0], saved[: len(theirs[0])]):
            return Verdict("departure", f"saving changes Paddle's {name}")
        reason = other_values(call, ours[0], theirs[0])
        return Verdict("departure", reason) if reason else _difference(call, "the values")
    unlike = [
        key
        for key, x in ours[1].items()
        if x is not None and not agree(x, np.zeros_like(x) if (y := theirs[1][key]) is None else y)
    ]
    if not unlike:
        return Verdict("agree", ops={op.name for op in model._program.body.walk()})
    is_true = all(_is_derivative(model, call, key, ours[1][key]) for key in unlike)
    if is_true and name in TRUE_GRADIENTS:
        return Verdict("departure", f"the true gradient of {name}")
    fit = "fit" if is_true else "do not fit"
    return _difference(call, f"the gradients by {unlike}, of which ours {fit} finite differences")


def _is_derivative(model: Any, call: Call, key: Key, gradient: Any) -> bool:
    """Whether finite differences of values that agree with Paddle's give this gradient."""
    floats = floats_of(call)
    direction = np.random.default_rng(2).uniform(0.5, 1.5, floats[key].shape)
    direction *= np.where(gradient < 0, -1, 1)  # So that no errors cancel.

    def loss(step: float) -> Any:
        moved = floats | {key: floats[key] + step * direction}
        return jax_loss(_outputs(model, call, [*moved.values()])[0])

    slope = _run(lambda step: (loss(step) - loss(-step)) / (2 * step), _STEP)
    return agree(np.sum(gradient * direction), np.asarray(slope))


def _difference(call: Call, what: str) -> Verdict:
    with np.printoptions(override_repr=lambda x: f"{x.dtype}{list(x.shape)}"):
        return Verdict("DIFFERENT", f"{call.op} of {call.args} with {call.options}: {what}")
