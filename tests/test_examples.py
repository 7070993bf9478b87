"""The scripts in `examples/` train as they should. `tests/models` runs `load_model.py`."""

import re

import jax
import pytest

from examples import digits_gcn
from tests.helpers import chosen, needs_kernels, run_python


@pytest.fixture(scope="module")
def data():
    with jax.numpy_dtype_promotion("standard"):
        return digits_gcn.load()


def test_digits_reach_the_required_accuracy(data):
    assert digits_gcn.train(data, quiet=True)[1] >= 0.93


@needs_kernels
def test_digits_train_on_the_kernels(data):
    parameters = digits_gcn.initial_parameters()
    taken = chosen(digits_gcn.step, parameters, parameters, data)
    # The gather, and its gradient, are where the loss picks each label's score.
    assert taken == {"spmm_sddmm.native", "gather.plain", "scatter_add.plain"}


@pytest.mark.exhaustive
def test_two_processes_match_one(data):
    loss, accuracy = digits_gcn.train(data, 20, quiet=True)
    result = run_python("examples/distributed_gcn.py", "--steps=20")
    assert result.returncode == 0, result.stderr
    found = re.search(r"processes: 2, loss: (.*), test accuracy: (.*)%", result.stdout)
    assert float(found[1]) == pytest.approx(loss, rel=1e-4)
    assert float(found[2]) == pytest.approx(100 * accuracy, abs=0.1)
