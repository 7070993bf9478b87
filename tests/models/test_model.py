"""`Model`: its checks, training, cutting, and JAX's transformations of `apply`."""

import copy
import functools
import json
import pickle
import pickletools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType

import jaxops
from jaxops._models.program import Block, Op, Program, Value, Weight
from jaxops._models.rewriting import with_statistics_fixed, with_weights_renamed
from tests.helpers import assert_close, exported, in_ci, lowered, mesh_of, split
from tests.models.saved import load, numbered, unpack

BACKBONE, HEAD = "/Sequential/", "/Sequential_1/"


@pytest.fixture
def model():
    return load("classifier")[0]


@pytest.fixture
def answers():
    return load("classifier")[1]


@pytest.fixture
def inputs(answers):
    return numbered(answers, "input")


def assert_outputs(got, answers, *columns, atol=1e-5):
    for y, column in zip(got, columns or range(3), strict=True):
        assert y.dtype == np.float32
        assert_close(y, answers[f"output {column}"], atol=atol)


def test_the_summary(model):
    assert model.inputs == {"x0": ((None, 3), "float32"), "x1": ((None,), "int64")}
    assert [spec.shape for spec in model.outputs] == [(None, 2), (None, 2), (None, 4)]
    assert model.layers[:2] == [BACKBONE, "/Sequential/Linear/"]
    text = " ".join(repr(model).split())
    for part in ("input x0: float32[?, 3]", "params 62 in 9 arrays", "/Sequential/ 24 params"):
        assert part in text
    assert "batch_norm_:1 float32[?, 4] /Sequential_1/BatchNorm1D/" in " ".join(
        model.listing().split()
    )


def pickled(model):
    return pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize("again", [pickled, copy.deepcopy, copy.copy])
def test_a_copy_keeps_the_cut_the_names_and_the_weights(model, inputs, answers, again):
    weights = {f"net.{name}": x for name, x in (model.params | model.buffers).items()}
    names = {name.removeprefix("net."): name for name in weights}
    # This is how `from_paddle` renames them.
    part = jaxops.Model(with_weights_renamed(model._program, names), weights).cut(before="softmax")
    part.params["net.linear_1.b_0"] = (part.params["net.linear_1.b_0"] + 1).astype(jnp.bfloat16)
    other = again(part)
    assert (repr(other), other.listing()) == (repr(part), part.listing())
    assert other.params is not part.params
    for name, x in (other.params | other.buffers).items():
        assert isinstance(x, jax.Array)
        np.testing.assert_array_equal(x, (part.params | part.buffers)[name], strict=True)
    assert_close(other(*inputs)[0], answers["output 1"] + 1, atol=0.01)


def test_a_pickle_names_only_one_function_of_jaxops(model):
    codes = pickletools.genops(pickle.dumps(model, protocol=3))
    names = {name for code, name, _ in codes if code.name == "GLOBAL"}
    ours = {name for name in names if not name.startswith("numpy")}
    assert ours == {"jaxops._models.model restore_model"}


def test_the_first_format_of_pickles_still_opens(model, inputs, answers, tmp_path):
    """Users have stored these. Add a test for a new format, and leave this one as it is."""

    def opened(**changes):
        state = {"version": 1, "program": program, "weights": weights} | changes
        arguments = pickle.dumps((state,), protocol=3)[2:-1]
        return pickle.loads(b"\x80\x03cjaxops._models.model\nrestore_model\n" + arguments + b"R.")

    program = unpack("classifier", tmp_path).with_suffix(".json").read_bytes()
    weights = jax.tree.map(np.asarray, model.params | model.buffers)
    assert_outputs(opened()(*inputs), answers)
    with pytest.raises(ValueError, match=r"pickled in format 99.*Upgrade"):
        opened(version=99)
    with pytest.raises(ValueError, match=r"cannot run: mystery.*Upgrade"):
        opened(program=program.replace(b"1.tanh", b"1.mystery"))


def test_inputs_are_cast(model, inputs, answers):
    x, ids = inputs
    assert_outputs(model(x.astype(np.float64), ids), answers)
    assert_outputs(model(x.tolist(), jnp.asarray(ids.astype(np.uint8))), answers)


@pytest.mark.parametrize(
    ("change", "kind", "message"),
    [
        (lambda x, i: [x], ValueError, r"takes 2 inputs \(x0: float32\[\?, 3\], x1: .*got 1"),
        (lambda x, i: [x[0], i], ValueError, r"'x0' must be float32\[\?, 3\], got shape \(3,\)"),
        (lambda x, i: [x.T, i], ValueError, r"'x0' must be .* got shape \(3, 4\)"),
        (lambda x, i: [x.astype(int), i], TypeError, "'x0' must hold floats"),
        (lambda x, i: [x, i / 2], TypeError, "'x1' must hold integers"),
        (lambda x, i: [x, i + 2**32], ValueError, "'x1' holds 4294967296"),
        (lambda x, i: [None, i], TypeError, "'x0' must be an array"),
    ],
)
def test_a_wrong_input(model, inputs, change, kind, message):
    with jax.enable_x64(False), pytest.raises(kind, match=message):
        model(*change(*inputs))


def test_a_traced_index_does_not_wrap_into_range(model, inputs):
    ids = np.array([0, 1, 2, 2**32 - 1], np.uint32)
    logits = jax.jit(model.apply)(model.params, inputs[0], ids)[1]
    assert np.isnan(logits).any(axis=1).tolist() == [False, False, False, True]


@pytest.mark.parametrize(
    ("change", "kind", "message"),
    [
        (lambda p: dict(list(p.items())[1:]), ValueError, "params lacks 'batch_norm1d_0.b_0'"),
        (lambda p: p | {"other": 1.0}, ValueError, "params has the unknown 'other'"),
        (lambda p: p | {"linear_1.b_0": np.ones(1)}, ValueError, r"b_0'\] must be float32\[2\]"),
        (lambda p: p | {"linear_1.b_0": [1, 2]}, TypeError, "must hold floats"),
        (lambda p: np.ones(3), TypeError, "params must be a dict"),
    ],
)
def test_wrong_weights(model, inputs, change, kind, message):
    with pytest.raises(kind, match=message):
        model.apply(change(model.params), *inputs)


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"buffers": {}}, ValueError, "buffers lacks .* and 1 more"),
        ({"training": True}, ValueError, "Pass return_buffers"),
        ({"training": True, "frozen": BACKBONE}, ValueError, "Pass return_buffers"),
        ({"training": True, "return_buffers": False}, ValueError, "dropout.*key="),
        ({"training": "yes"}, TypeError, "training must be True or False"),
        ({"key": 0}, TypeError, "key must be one random key"),
        ({"frozen": ["/Sequen"]}, ValueError, "frozen names no layer.*Did you mean '/Sequential/'"),
        ({"frozen": True}, TypeError, "frozen must be a string"),
    ],
)
def test_wrong_options(model, inputs, options, kind, message):
    with pytest.raises(kind, match=message):
        jax.eval_shape(functools.partial(model, **options), *inputs)


@pytest.mark.parametrize("frozen", ["/", ("Sequential", HEAD)])
def test_frozen_layers_run_as_saved(model, inputs, answers, frozen):
    assert_outputs(model(*inputs, training=True, frozen=frozen), answers)


def test_only_what_is_not_frozen_trains(model, inputs, answers):
    def loss(params, x):
        outputs, buffers = model.apply(
            params,
            *(x, inputs[1]),
            training=True,
            key=jax.random.key(1),
            return_buffers=True,
            frozen=BACKBONE,
        )
        return (outputs[1] ** 2).sum(), (outputs, buffers)

    step = jax.jit(jax.grad(loss, (0, 1), has_aux=True))
    (by_params, by_x), (outputs, buffers) = step(model.params, inputs[0])
    still = [name for name, gradient in by_params.items() if not np.asarray(gradient).any()]
    want = ["batch_norm1d_0.b_0", "batch_norm1d_0.w_0", "linear_0.b_0", "linear_0.w_0"]
    assert still == model.params_in(BACKBONE) == want
    assert np.asarray(by_x).any()
    assert_outputs(outputs[2:], answers, 2)
    seen = answers["output 2"] + np.asarray(model.params["embedding_0.w_0"])[inputs[1]]
    assert_close(buffers["batch_norm1d_1.w_1"], 0.1 * seen.mean(0), atol=1e-6)
    assert_close(buffers["batch_norm1d_0.w_1"], np.zeros(4))


def test_a_batch_norm_with_global_statistics_keeps_them_in_training(model, inputs, answers):
    program = with_statistics_fixed(model._program, ["batch_norm1d_0.w_1"])
    fixed = pickled(jaxops.Model(program, model.params | model.buffers))
    assert_outputs(fixed(*inputs, training=True, frozen=HEAD), answers)


def test_every_call_of_a_batch_norm_must_be_frozen_with_the_others(tmp_path):
    path = unpack("classifier", tmp_path).with_suffix(".json")
    document = json.loads(path.read_bytes())
    ops = document["program"]["regions"][0]["blocks"][0]["ops"]
    first, second = (op for op in ops if op["#"] == "1.batch_norm_")
    second["I"][1:] = first["I"][1:]
    path.write_text(json.dumps(document))
    model, inputs = jaxops.load_model(path), numbered(load("classifier")[1], "input")
    train = functools.partial(model, training=True, return_buffers=True, key=jax.random.key(0))
    with pytest.raises(ValueError, match="is frozen, but /Sequential_1/BatchNorm1D/ would update"):
        train(*inputs, frozen=BACKBONE)
    jax.eval_shape(lambda: train(*inputs, frozen=[BACKBONE, "/Sequential_1/BatchNorm1D/"]))


def test_bfloat16_weights(model, inputs, answers):
    params, buffers = jax.tree.map(
        lambda x: np.asarray(x).astype(jnp.bfloat16), (model.params, model.buffers)
    )

    def loss(params):
        outputs, new = model.apply(params, *inputs, buffers=buffers, return_buffers=True)
        return outputs[1].sum(), (outputs, new)

    gradients, (outputs, new) = jax.jit(jax.grad(loss, has_aux=True))(params)
    assert {x.dtype.name for x in (gradients | new).values()} == {"bfloat16"}
    assert_outputs(outputs, answers, atol=0.03)


def test_per_example_gradients_add_up_under_checkpoint(model, inputs, answers):
    @jax.checkpoint
    def loss(params, x, ids, cotangents):
        outputs = model.apply(params, x[None], ids[None])
        return sum(y[0] @ w for y, w in zip(outputs, cotangents, strict=True))

    each = jax.jit(jax.vmap(jax.grad(loss), (None, 0, 0, 0)))
    for name, got in each(model.params, *inputs, numbered(answers, "cotangent")).items():
        assert_close(np.asarray(got).sum(0), answers[f"by {name}"], atol=1e-5)


def test_forward_mode(model, inputs, answers):
    x, ids = inputs
    tangents = jax.jit(lambda x: jax.jvp(lambda x: model(x, ids), (x,), (x,))[1])(x)
    got = sum(map(np.vdot, tangents, numbered(answers, "cotangent")))
    assert_close(got, np.vdot(answers["by input 0"], x), atol=1e-5)


@pytest.mark.parametrize("kind", [AxisType.Auto, in_ci(AxisType.Explicit)])
def test_a_sharded_batch(model, inputs, answers, kind):
    mesh = mesh_of(kind)
    with jax.set_mesh(mesh):
        outputs = jax.jit(model.apply)(model.params, *(split(mesh, x) for x in inputs))
    assert_outputs(outputs, answers)
    assert not outputs[0].sharding.is_fully_replicated


def test_export_with_a_symbolic_batch(model, inputs, answers):
    call = exported(model, ("b, 3", np.float32), ("b", np.int32))
    assert_outputs(call(inputs[0], inputs[1].astype(np.int32)), answers)
    with pytest.raises(ValueError, match=r"'x0' must be float32\[\?, 3\], got shape \(b, c\)"):
        exported(model, ("b, c", np.float32), ("b", np.int32))


def test_layers_are_scopes(model, inputs):
    assert "Sequential_1/Linear/" in lowered(model.apply, model.params, *inputs)


@pytest.mark.parametrize(
    ("places", "columns"),
    [
        ({"before": "softmax"}, [1]),
        ({"after": "add"}, [1]),
        ({"after": [HEAD, "tanh:0"]}, [1, 2]),
        ({"before": "softmax", "after": "/Sequential/Tanh/"}, [1, 2]),
    ],
)
def test_cutting(model, inputs, answers, places, columns):
    assert_outputs(model.cut(**places)(*inputs), answers, *columns)


def test_a_cut_drops_what_it_does_not_need_and_can_be_saved(model, inputs, answers, tmp_path):
    part = model.cut(after=BACKBONE)
    assert (list(part.inputs), list(part.params)) == (["x0"], model.params_in(BACKBONE))
    part.save(tmp_path / "part", part.params)
    assert_outputs(jaxops.load_model(tmp_path)(inputs[0]), answers, 2)
    assert model.cut(before=HEAD).outputs == [((None, 4), "float32")]


def test_a_cut_keeps_what_blocks_read_and_what_is_written_in_place(tmp_path):
    path = unpack("branching", tmp_path).with_suffix(".json")
    path.write_text('"1.scale_"'.join(path.read_text().rsplit('"1.scale"', 1)))
    model, answers = jaxops.load_model(path), load("branching")[1]
    x, (want,) = answers["input 0"], numbered(answers, "output")
    assert_close(np.hstack(model.cut(before="concat")(x)), want, atol=1e-5)
    assert_close(2 * np.asarray(model.cut(before="scale_")(x)[0]), want[:, :3], atol=1e-5)
    with pytest.raises(ValueError, match="overwritten in place"):
        model.cut(before="scale_", after="concat")


@pytest.mark.parametrize(
    ("places", "message"),
    [
        ({}, "give before or after"),
        ({"before": "sofmax"}, "before names no op and no layer.*'softmax'"),
        ({"after": "/Linear/"}, "after names no layer"),
        ({"before": "full"}, "no tensor to cut at"),
    ],
)
def test_a_wrong_cut(model, places, message):
    with pytest.raises(ValueError, match=f"Model.cut: .*{message}"):
        model.cut(**places)


@pytest.mark.parametrize(("layer", "want"), [("", [1, 1]), ("/Net/", [0, 0])])
def test_the_mark_that_paddles_converter_gives_a_bias_stops_no_gradient(layer, want):
    """A converted program names no layers. In any other, the mark is the user's."""
    bias, sizes = Value(1, "tensor", "float32", (2,)), Value(2, "tensor", "int64", (2,), True)
    row = Value(3, "tensor", "float32", (1, 2), stops_gradient=True)
    ops = (
        Op("full_int_array", (), (sizes,), {"value": (1, 2), "dtype": "int64"}),
        Op("reshape", (1, 2), (row,), {}, layer),
    )
    program = Program({}, {"bias": Weight(bias, True, True)}, Block((), ops, (3,)))
    model = jaxops.Model(program, {"bias": jnp.ones(2)})
    assert jax.grad(lambda p: model.apply(p)[0].sum())(model.params)["bias"].tolist() == want
