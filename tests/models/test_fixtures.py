"""Each exported model gives Paddle's outputs and gradients."""

import jax
import pytest

from jaxops._models.interpreter import Frame
from tests.models.saved import NAMES, assert_as_in_paddle, load, numbered


@pytest.fixture
def fusion_errors(monkeypatch):
    """The errors of the rules for fusion and layout, which the interpreter would otherwise hide."""
    found, optimised = [], Frame._optimised

    def watched(frame, op, operands):
        try:
            return optimised(frame, op, operands)
        except Exception as failure:
            found.append((op.name, failure))
            raise

    monkeypatch.setattr(Frame, "_optimised", watched)
    return found


@pytest.mark.parametrize("name", NAMES)
def test_outputs_and_gradients(name, fusion_errors):
    model, answers = load(name)
    inputs = {key: x for key, x in answers.items() if key.startswith("input ")}
    wanted = {key[3:]: x for key, x in answers.items() if key.startswith("by ")}
    given = inputs | model.params

    def loss(varied, given):
        given = given | varied
        outputs = model.apply({key: given[key] for key in model.params}, *map(given.get, inputs))
        pairs = ((y, answers.get(f"cotangent {i}")) for i, y in enumerate(outputs))
        return sum(((y * w).sum() for y, w in pairs if w is not None), 0.0), outputs

    step = jax.grad(loss, has_aux=True)
    # Sizes or lengths of loops depend on the values in these.
    step = step if name.startswith("eager_") else jax.jit(step)
    gradients, outputs = step({key: given[key] for key in wanted}, given)
    assert not fusion_errors
    for got, want in zip(outputs, numbered(answers, "output"), strict=True):
        assert_as_in_paddle(got, want)
    for key, want in wanted.items():
        assert_as_in_paddle(gradients[key], want)
