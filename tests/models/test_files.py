"""Finding, reading and writing a model's files, whole or damaged."""

import contextlib
import copy
import json
import os
import pickle
import random
import re
import struct
import sys
import tracemalloc
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from examples import load_model as example
from jaxops._models import files, weights_file
from jaxops._models.optional_operands import OPTIONAL_OPERANDS
from jaxops._models.program import Value
from jaxops._models.program_fields import DTYPES
from jaxops._models.registry import all_translations
from tests.helpers import assert_close, in_ci
from tests.models.saved import load, numbered, unpack
from tests.models.written import Writer


@pytest.fixture
def prefix(tmp_path):
    return unpack("classifier", tmp_path)


def ops_of(document):
    return document["program"]["regions"][0]["blocks"][0]["ops"]


def first(document, name):
    return next(op for op in ops_of(document) if op["#"] == name)


def attribute(document, op, name):
    return next(each["AT"] for each in first(document, op)["A"] if each["N"] == name)


def edit(prefix, change):
    path = prefix.with_suffix(".json")
    document = json.loads(path.read_bytes())
    change(document)
    path.write_text(json.dumps(document))


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


def assert_is_the_classifier(model):
    want = load("classifier")[0]
    assert repr(model) == repr(want)
    jax.tree.map(np.testing.assert_array_equal, model.params, want.params)


def test_every_form_of_a_path(prefix):
    (prefix.parent / "vocabulary.json").write_text('{"a": 1}')
    for path in (prefix, f"{prefix}.json", f"{prefix}.pdiparams", prefix.parent, bytes(prefix)):
        assert_is_the_classifier(jaxops.load_model(path))


def test_a_prefix_may_hold_dots_and_a_folder_several_models(prefix):
    model = jaxops.load_model(prefix)
    model.save(prefix.with_name("v1.5"), model.params)
    assert_is_the_classifier(jaxops.load_model(prefix.with_name("v1.5")))
    with pytest.raises(ValueError, match=r"several models: model.json, v1.5.json"):
        jaxops.load_model(prefix.parent)


def test_a_last_slash_means_the_folder_and_not_the_prefix(prefix):
    part = jaxops.load_model(prefix, cut_before="softmax")
    part.save(prefix / "part", part.params)
    assert repr(jaxops.load_model(f"{prefix}/")) == repr(part)
    assert_is_the_classifier(jaxops.load_model(prefix))


@pytest.mark.parametrize("input_spec", [None, (1, 3), [[None, 3]]])
def test_a_shape_is_not_an_input_spec(input_spec, monkeypatch):
    paddle = types.SimpleNamespace(
        Tensor=type("Tensor", (), {}),
        nn=types.SimpleNamespace(Layer=object),
        static=types.SimpleNamespace(InputSpec=type("InputSpec", (), {})),
        utils=types.SimpleNamespace(map_structure=jax.tree.map, flatten=jax.tree.leaves),
    )
    monkeypatch.setitem(sys.modules, "paddle", paddle)
    with pytest.raises(TypeError, match="from_paddle: input_spec must hold an example array"):
        jaxops.from_paddle(object(), input_spec)


def test_what_is_missing_is_named(prefix):
    with pytest.raises(FileNotFoundError, match=r"load_model: .*other.json"):
        jaxops.load_model(prefix.with_name("other"))
    with pytest.raises(ValueError, match=r"answers.npz is not a saved model"):
        jaxops.load_model(prefix.with_name("answers.npz"))
    with pytest.raises(TypeError, match="path must be a path"):
        jaxops.load_model(3)
    prefix.with_suffix(".pdiparams").unlink()
    with pytest.raises(FileNotFoundError, match=r"model.pdiparams"):
        jaxops.load_model(prefix)
    prefix.with_suffix(".json").unlink()
    with pytest.raises(FileNotFoundError, match="holds no Paddle program"):
        jaxops.load_model(prefix.parent)


def test_a_pickle_is_never_read(tmp_path):
    (tmp_path / "best.pdparams").write_bytes(pickle.dumps({}))
    for path in (tmp_path, tmp_path / "best", tmp_path / "best.pdparams"):
        with pytest.raises(ValueError, match=r"pickle.*jaxops.from_paddle"):
            jaxops.load_model(path)


def test_what_needs_paddle_says_so(prefix, monkeypatch):
    monkeypatch.setitem(sys.modules, "paddle", None)
    with pytest.raises(ImportError, match=r"from_paddle: .*pip install paddlepaddle"):
        jaxops.from_paddle(object(), [])
    prefix.with_suffix(".pdmodel").write_bytes(b"\n")
    assert_is_the_classifier(jaxops.load_model(prefix))
    with pytest.raises(ImportError, match=r"model.pdmodel is in the legacy format.*pip install"):
        jaxops.load_model(prefix.with_suffix(".pdmodel"))
    edit(prefix, lambda document: document["base_code"].update(version=1))
    with pytest.raises(ImportError, match=r"model.json is in an older version.*pip install"):
        jaxops.load_model(prefix)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_program_saved_again_on_windows(prefix, encoding):
    path = prefix.with_suffix(".json")
    original = path.read_bytes()
    pretty = json.dumps(json.loads(original), indent=2).replace("\n", "\r\n")
    path.write_bytes(pretty.encode(encoding))
    model = jaxops.load_model(prefix.parent)
    assert_is_the_classifier(model)
    model.save(prefix, model.params)
    assert path.read_bytes() == original.strip()


def nest_blocks(document):
    condition = {"%": first(document, "p")["O"]["%"]}
    ops = []
    for _ in range(40):
        regions = [{"blocks": [{"args": [], "ops": inner}]} for inner in (ops, [])]
        ops = [{"#": "1.if", "I": [condition], "regions": regions}]
    ops_of(document).extend(ops)


def read_scratch(document, name):
    weight = copy.deepcopy(first(document, "p"))
    weight["A"][3], weight["O"]["%"], weight["OA"] = "scratch", 1000, [0, 1, 0]
    ops_of(document).insert(0, weight)
    first(document, name)["I"][0]["%"] = 1000


def add_unknown_ops(document):
    first(document, "1.tanh")["#"] = "1.mystery"
    first(document, "1.softmax")["A"].append({"N": "heat", "AT": {"#": "0.a_f32", "D": 2}})


DAMAGE = {
    "unknown version 5": lambda d: d["base_code"].update(version=5),
    "not a program": lambda d: d.pop("base_code"),
    '"regions" must be a list': lambda d: d["program"].update(regions=3),
    "read, but not defined before": lambda d: ops_of(d).reverse(),
    "defined twice": lambda d: ops_of(d).insert(0, first(d, "p")),
    "two weights are named": lambda d: ops_of(d)[1].update(A=first(d, "p")["A"]),
    "needs a fixed shape": lambda d: first(d, "p")["O"]["TT"]["D"][1].append(-1),
    "'axis' must be an integer": lambda d: attribute(d, "1.softmax", "axis").update(D="last"),
    "unknown kind '0.a_pointer'": lambda d: attribute(d, "1.full", "value").update(
        {"#": "0.a_pointer"}
    ),
    "dtype 'object'": lambda d: attribute(d, "1.full", "dtype").update(D="object"),
    "constant .* too large": lambda d: attribute(d, "1.full", "shape").update(D=[10**5] * 2),
    "no outputs": lambda d: ops_of(d).__delitem__(slice(-3, None)),
    "results of while do not match": lambda d: first(d, "1.tanh").update({"#": "1.while"}),
    "matmul without its operand y": lambda d: first(d, "1.matmul")["I"][1].update({"%": 0}),
    "tanh without its operand x": lambda d: read_scratch(d, "1.tanh"),
    "output 0 is a weight that is not stored": lambda d: read_scratch(d, "1.fetch"),
    "nested too deeply": nest_blocks,
    "mystery .*Tanh.*softmax with the attribute heat": add_unknown_ops,
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_damaged_program(prefix, message):
    edit(prefix, DAMAGE[message])
    with pytest.raises(ValueError, match=f"load_model: .*model.json.*{message}"):
        jaxops.load_model(prefix)


@pytest.mark.parametrize("name", ["classifier", "branching", "eager_loops_on_values"])
def test_an_absent_operand_is_refused_unless_paddle_allows_it(name, tmp_path):
    path = unpack(name, tmp_path).with_suffix(".json")
    document, allowed, tried = json.loads(path.read_bytes()), set(), set()
    for op in [parent for parent, key in children(document) if key == "I"]:
        for position, operand in enumerate(op["I"]):
            if (op["#"], position) in tried:
                continue
            tried.add((op["#"], position))
            number, operand["%"] = operand["%"], 0
            path.write_text(json.dumps(document))
            operand["%"] = number
            try:
                jaxops.load_model(path)
            except ValueError as failure:
                cause = "without its operand|yields an absent value|output . is not a tensor"
                assert re.search(f"model.json.*({cause})", str(failure))  # noqa: PT017
            else:
                allowed.add((op["#"], position))
    optional = {("1.batch_norm_", 3), ("1.batch_norm_", 4), ("1.dropout", 1)}
    assert allowed == optional & tried


def test_a_list_that_is_too_short_is_named(tmp_path):
    w = Writer()
    _, second = w.op("0.split", w.op("0.combine", w.input("x")), results=2)
    with pytest.raises(ValueError, match=r"In the op sin .*operand x has no value"):
        w.load(tmp_path, w.op("sin", second))(np.ones((2, 2)))


def test_every_op_with_optional_operands_has_a_translation():
    assert {f"{name}_" for name in OPTIONAL_OPERANDS} <= all_translations().keys()


def test_a_model_can_be_cut_before_what_cannot_run(prefix):
    edit(prefix, add_unknown_ops)
    model = jaxops.load_model(prefix, cut_before="mystery:0")
    answers = load("classifier")[1]
    assert_close(np.tanh(model(answers["input 0"])[0]), answers["output 2"])


FOREIGN = {
    "truncated": (".json", lambda data: data[:-9]),
    "not JSON": (".json", lambda data: b"\x80\x04\x95"),
    "nested too deeply": (".json", lambda data: b"[" * 10**6),
    "truncated: .* needs 32 bytes": (".pdiparams", lambda data: data[:-1]),
    "truncated in the header": (".pdiparams", lambda data: data[:9]),
    "after 0 of 13 weights": (".pdiparams", lambda data: b""),
    "bytes after .* another model": (".pdiparams", lambda data: data * 2),
    r"shape \(5,\) where .* another model": (".pdiparams", lambda d: d[:23] + b"\5" + d[24:]),
    "header .* is damaged": (".pdiparams", lambda d: d[:16] + struct.pack("<i", 2**31 - 1)),
    "pickle .*from_paddle": (".pdiparams", lambda data: pickle.dumps({"weight": data})),
}


@pytest.mark.parametrize("message", FOREIGN)
def test_a_truncated_or_foreign_file(prefix, message):
    suffix, change = FOREIGN[message]
    path = prefix.with_suffix(suffix)
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(ValueError, match=f"load_model: cannot load .*model{suffix}: .*{message}"):
        jaxops.load_model(prefix)


def test_an_oversized_program_is_not_read(prefix, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 100)
    with pytest.raises(ValueError, match="too large for a program"):
        jaxops.load_model(prefix)


ODD_VALUES = [None, True, 0, -1, 3, 2**40, 2**70, 0.5, "", "p", "1.if", "1.data", [], {}, [[]], [1]]


def children(node):
    """Each container in a document, with each of its keys."""
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        yield node, key
        yield from children(node[key])


def damaged_program(data, rng):
    document = json.loads(data)
    places = list(children(document))
    (parent, key), (other, other_key) = rng.choices(places, k=2)
    if (draw := rng.random()) < 0.2:
        del parent[key]
    else:
        parent[key] = rng.choice(ODD_VALUES) if draw < 0.7 else copy.deepcopy(other[other_key])
    return json.dumps(document).encode()


def damaged_bytes(data, rng):
    start = rng.randrange(len(data))
    return data[:start] + rng.randbytes(rng.randrange(3)) + data[start + rng.randrange(3) :]


@pytest.mark.parametrize("count", [60, in_ci(500)])
@pytest.mark.parametrize("name", ["classifier", "branching"])
def test_a_damaged_copy_loads_or_gets_a_value_error(name, count, tmp_path):
    prefix, rng, messages = unpack(name, tmp_path), random.Random(count), []
    ways = [(".json", damaged_program)] * 4 + [
        (".json", damaged_bytes),
        (".pdiparams", damaged_bytes),
    ]
    for suffix, damage in rng.choices(ways, k=count):
        path = prefix.with_suffix(suffix)
        original = path.read_bytes()
        path.write_bytes(damage(original, rng))
        try:
            model = jaxops.load_model(prefix)
        except ValueError as failure:
            messages.append(str(failure))
        else:
            assert repr(model)
            assert model.listing()
            with contextlib.suppress(ValueError):
                model.cut(after="/")
        path.write_bytes(original)
    assert len(messages) > count // 3
    assert not [each for each in messages if str(prefix) not in each or len(each) > 1000]


def test_loading_holds_one_copy_of_the_weights(prefix):
    rows = 2**18

    def enlarge(document):
        table = next(op for op in ops_of(document) if op["A"][3] == "embedding_0.w_0")
        table["O"]["TT"]["D"][1] = [rows, 4]

    edit(prefix, enlarge)
    program = files.read_program(prefix.with_suffix(".json"), prefix)
    declared = files.stored_weights(program)
    files.write_model(prefix, program, {k: np.ones(x.shape) for k, x in declared.items()})
    jaxops.load_model(prefix)
    tracemalloc.start()
    try:
        jaxops.load_model(prefix)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1.2 * rows * 16


def test_every_dtype_and_rank_comes_back(tmp_path):
    weights = {
        f"{name} {shape}": np.arange(np.prod(shape)).reshape(shape).T.astype(jnp.dtype(name))
        for name in DTYPES.values()
        for shape in ((), (0, 2), (2, 130))
    }
    declared = {k: Value(1, "tensor", x.dtype.name, x.shape) for k, x in weights.items()}
    with open(tmp_path / "weights", "w+b") as file:
        weights_file.write_weights(file, weights, declared)
        for name, offset in weights_file.find_weights(file, declared).items():
            got = weights_file.read_weight(file, offset, declared[name])
            np.testing.assert_array_equal(got, weights[name], strict=True)


def test_saving_writes_paddles_own_bytes(prefix):
    model, target = jaxops.load_model(prefix), prefix.parent / "new" / "model"
    model.save(target, {name: np.asarray(x, np.float64) for name, x in model.params.items()})
    want = {path.name: path.read_bytes() for path in prefix.parent.glob("model.*")}
    assert contents(target.parent) == want


def test_trained_weights_and_buffers_are_saved(prefix):
    model = jaxops.load_model(prefix)
    params = {name: np.full(x.shape, 2, jnp.bfloat16) for name, x in model.params.items()}
    model.save(f"{prefix}.json", params, {name: np.full(4, 3.0) for name in model.buffers})
    again = jaxops.load_model(prefix)
    for weights, want in ((again.params, 2), (again.buffers, 3)):
        assert all(
            x.dtype == np.float32 and (np.asarray(x) == want).all() for x in weights.values()
        )


def test_a_failed_save_leaves_the_old_files(prefix, monkeypatch):
    model, before = jaxops.load_model(prefix), contents(prefix.parent)
    params = {name: np.zeros(x.shape) for name, x in model.params.items()}
    with pytest.raises(ValueError, match=r"Model.save: params\['linear_0.b_0'\] must be float32"):
        model.save(prefix, params | {"linear_0.b_0": np.zeros(5)})
    with pytest.raises(TypeError, match="traced"):
        jax.jit(lambda params: model.save(prefix, params))(params)
    with pytest.raises(ValueError, match="must end in a name"):
        model.save(f"{prefix.parent}/", params)
    room = iter([True, False])

    def sync(_):
        if not next(room):
            raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", sync)
    with pytest.raises(OSError, match="No space"):
        model.save(prefix, params)
    assert contents(prefix.parent) == before


def test_the_example_summarises_a_model(prefix, capsys):
    inputs = numbered(load("classifier")[1], "input")
    np.savez(prefix.with_name("inputs"), x0=inputs[0])
    arguments = ["--inputs", f"{prefix.parent}/inputs.npz", "--shape", "x1=4", "--no-paddle"]
    assert example.main([str(prefix), *arguments]) == 0
    assert "output 2: float32[4, 4]" in capsys.readouterr().out
    assert example.relative_difference(np.array([np.nan, 3]), np.array([np.nan, 4])) == 0.25
