"""One architecture always has the same paths, and every layer with weights has one."""

import pickle

import jax
import numpy as np
import pytest

import jaxops
from tests.models.written import Writer


@pytest.mark.parametrize("saved", [("Linear", "Linear_1"), ("Linear_9", "Linear_10")])
def test_paths_depend_neither_on_earlier_saves_nor_on_cuts(tmp_path, saved):
    w = Writer()
    x, outputs = w.input("x"), []
    for i, layer in enumerate(saved):
        w.layer = f"/{layer}/Inner_1/"
        outputs.append(w.op("add", x, w.weight(f"bias_{i}", [2])))
    model = w.load(tmp_path, *outputs)
    assert model.layers == ["/Linear/", "/Linear/Inner_1/", "/Linear_1/", "/Linear_1/Inner_1/"]
    part = model.cut(after="/Linear_1/")
    part.save(tmp_path / "part", part.params)
    for each in (part, pickle.loads(pickle.dumps(part)), jaxops.load_model(tmp_path / "part")):
        assert each.layers == model.layers[2:]
        assert each.params_in("/Linear_1/") == ["bias_1"]


def test_a_layer_in_a_block_can_be_frozen(tmp_path):
    w = Writer()
    x, first, second = w.input("x"), w.weight("linear_7.b_0", [2]), w.weight("linear_8.b_0", [2])
    blocks = [w.block(lambda: [w.op("add", w.op("add", x, first), second)]), w.block(lambda: [x])]
    model = w.load(tmp_path, w.op("if", w.integers(1), blocks=blocks))
    assert model.layers == ["/Net/", "/Net/if/", "/Net/if/linear/", "/Net/if/linear_1/"]
    assert "/Net/if/linear_1/" in model.listing()

    def total(params):
        return model.apply(params, np.ones((1, 2)), frozen="/Net/if/linear/")[0].sum()

    gradients = {name: x.tolist() for name, x in jax.grad(total)(model.params).items()}
    assert gradients == {"linear_7.b_0": [0, 0], "linear_8.b_0": [1, 1]}
    with pytest.raises(ValueError, match="inside a loop or a branch"):
        model.cut(after="/Net/if/linear/")
