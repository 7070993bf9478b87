"""The audit passes correct functions, and each check catches a function broken on purpose."""

import dataclasses
import json
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops._core.records import Call, Refusal, floats
from jaxops.testing import check_op
from jaxops.testing.__main__ import _main
from jaxops.testing._audit import CHECKS, FURTHER_CHECKS
from jaxops.testing._findings import Findings
from jaxops.testing._probe import Probe
from jaxops.testing._records import RECORDS
from jaxops.testing._report import report
from jaxops.testing._suite import audit, audit_alias
from tests.helpers import in_ci, normal, run_python

pytestmark = pytest.mark.sampled

X = normal(3, 2)


def failed_checks(function, *args, **options):
    with pytest.raises(AssertionError) as caught:
        check_op(function, *args, **options)
    return set(re.findall(r"^  (\w+): ", str(caught.value), re.MULTILINE))


def with_derivative(derivative, function=jnp.sin):
    wrapped = jax.custom_jvp(function)
    wrapped.defjvp(lambda xs, ts: (function(*xs), derivative(*xs) * ts[0]))
    return wrapped


@jax.custom_batching.custom_vmap
def wrong_when_mapped(x):
    return 2 * x


wrong_when_mapped.def_vmap(lambda size, mapped, x: (3 * x, True))


@jax.custom_vjp
def reverse_only(x):
    return jnp.sin(x)


reverse_only.defvjp(lambda x: (jnp.sin(x), x), lambda x, g: (g * jnp.cos(x),))


def derivative_without_float16(x):
    if x.dtype == jnp.float16:
        raise NotImplementedError("no kernel")
    return jnp.cos(x)


@pytest.mark.parametrize(
    ("function", "args"),
    [
        (jnp.tanh, [X]),
        (jnp.matmul, [X, X.T]),
        (jnp.max, [X]),
        (jnp.linalg.cholesky, [np.eye(2, dtype=np.float32)]),
        (lambda x: x.reshape(2, 3), [X]),
        (jaxops.gather, [X, np.array([2, 0])]),
        (lambda x: jnp.sin(x.astype(jnp.float32)).astype(x.dtype), [X]),
        (lambda d, axis: {"total": d["x"].sum(axis), "best": d["x"].argmax()}, [{"x": X}, 1]),
        (lambda z: jnp.abs(z * z), [normal(3, dtype=np.complex64)]),
        (
            lambda x, key: x * jax.random.normal(key, x.shape, jnp.float32).astype(x.dtype),
            [X, jax.random.key(0)],
        ),
    ],
)
def test_sound_functions_pass(function, args):
    assert check_op(function, *args) is None


@pytest.mark.parametrize(
    ("function", "failures"),
    [
        (with_derivative(lambda x: 1.002 * jnp.cos(x)), {"gradient"}),
        (lambda x: jnp.sqrt(x - x), {"gradient"}),
        (jax.lax.stop_gradient, {"gradient"}),
        (with_derivative(lambda x: 2 + 0 * x, lambda x: wrong_when_mapped(x)), {"vmap"}),
        (reverse_only, {"forward"}),
        (with_derivative(derivative_without_float16), {"float16"}),
        (lambda x: jnp.sqrt(0 * x + 1e-10), {"float16"}),
        (lambda x: x.reshape(len(x), -1), {"empty"}),
        (lambda x: x[0], {"empty"}),
    ],
)
def test_each_check_catches_its_fault_and_can_be_skipped(function, failures):
    assert failed_checks(function, X) == failures
    check_op(function, X, skip=failures)


def test_function_that_works_only_eagerly():
    assert {"jit", "vmap"} <= failed_checks(lambda x: x if x.sum() > 0 else -x, X)
    assert "jit" in failed_checks(lambda x: x + float(isinstance(x, jax.core.Tracer)), X)


def test_all_failures_come_in_one_error():
    broken = with_derivative(lambda x: 2 * derivative_without_float16(x))
    assert failed_checks(lambda x: broken(x[0]), X) == {"gradient", "float16", "empty"}
    assert failed_checks(lambda x: broken(x[0]), X, skip="dtypes") == {"gradient", "empty"}


@pytest.mark.parametrize(
    ("check", "function", "sample", "reason"),
    [
        ("transpose", jnp.sin, X, "it is linear in no argument"),
        ("devices", jnp.sin, X, "the number of devices divides no axis"),
        ("sharing", jnp.sin, X, "it needs from 2 to 6 array arguments"),
        ("large", lambda x: x.reshape(2, 3), X, "the sample's longest first axis cannot grow"),
        ("range", jnp.sin, 0 * X, "the sample is all zeros"),
        ("empty", jnp.sin, X[0, 0], "no argument has an axis"),
        ("hessian", jnp.argmax, X, "no result is a float array"),
        ("gradient", lambda x: x + jnp.nan, X, "no element of the result is finite"),
        ("computed", jnp.negative, np.arange(3), "no argument is a float array"),
        ("float16", jnp.linalg.cholesky, np.eye(2), "the function refuses this dtype"),
    ],
)
def test_a_check_that_cannot_apply_says_so(check, function, sample, reason, capsys):
    others = {*CHECKS, *FURTHER_CHECKS} - {check, "jit", "gradient", "forward"}
    check_op(function, sample, skip=others, thorough=True)
    assert f"{check} was not run, since {reason}" in capsys.readouterr().err


def test_a_check_that_rests_on_a_skipped_one_says_so(capsys):
    check_op(jnp.sin, X, skip=set(CHECKS) - {"gradient"}, thorough=True)
    assert "range was not run, since it rests on jit" in capsys.readouterr().err


def test_integer_results_must_be_equal():
    def off_by_one(x):
        return x, jnp.array([20_000, 1 + isinstance(x, jax.core.Tracer)])

    assert "jit" in failed_checks(off_by_one, X, skip=set(CHECKS) - {"jit"})


def test_the_table_says_not_run_and_why():
    table = report({"sin": Findings({"jit": None}, {"devices": "there is only one device"})})
    assert re.search(r"\| not run \| yes \| not run .* sin \|", table)
    assert "| devices | there is only one device | sin |" in table


def test_misuse():
    with pytest.raises(ValueError, match="skip names"):
        check_op(jnp.sin, X, skip="typo")
    with pytest.raises(ValueError, match="at least one"):
        check_op(jnp.sin, 1.0)
    with pytest.raises(ValueError, match="must return"):
        check_op(lambda x: None, X)
    with pytest.raises(AssertionError, match="on the sample itself"):
        check_op(jnp.matmul, X, X)


def wrong_on_a_mesh(x):
    return 2 * x if jax.typeof(x).sharding.mesh.explicit_axes else x


def frozen_derivative(x):
    return jax.lax.stop_gradient(jnp.cos(x))


@pytest.mark.parametrize(
    ("check", "changes"),
    [
        ("float32", {"reference": np.negative}),
        ("float16", {"adapter": lambda x: x.astype(jnp.float32)}),
        ("bool", {"refuses": {"bool": "untrue"}}),
        ("samples", {"adapter": jnp.atleast_1d}),
        ("errors", {"refusals": [Refusal(Call(floats(2)), ValueError, "")]}),
        ("hessian", {"adapter": with_derivative(frozen_derivative)}),
        ("scan", {"adapter": with_derivative(lambda x: wrong_when_mapped(x))}),
        ("checkify", {"adapter": lambda x: jnp.where(x > 9, jnp.log(x), x)}),
        ("samples", {"adapter": jnp.nan_to_num}),
        ("sharding", {"adapter": wrong_on_a_mesh}),
        ("export", {"adapter": lambda x: x[: len(x)]}),
    ],
)
def test_checks_that_need_a_record_catch_their_faults(check, changes):
    record = dataclasses.replace(RECORDS["assign"], **changes)
    assert audit(record, {check}).failures


def test_an_alias_that_differs_is_caught(monkeypatch):
    monkeypatch.setattr(jaxops, "amax", jaxops.min)
    assert set(audit_alias(RECORDS["amax"]).failures) == {"samples", "errors"}


def test_command_gives_an_alias_the_findings_of_its_op(monkeypatch, capsys):
    audited = []
    found = Findings({"float32": "wrong", "jit": None})
    monkeypatch.setattr(
        "jaxops.testing.__main__.audit", lambda record: audited.append(record.op) or found
    )
    assert (_main(["a?max"]), _main(["amin"]), audited) == (1, 1, ["max", "amin"])
    assert "FAILED amax, float32: wrong" in capsys.readouterr().err


def test_parts_cover_the_ops_and_are_written_as_they_go(monkeypatch, tmp_path):
    path, lines_so_far = tmp_path / "findings.jsonl", []
    path.touch()

    def audit(*_):
        lines_so_far.append(path.read_text().count("\n"))
        return Findings({"float32": None, "jit": None})

    monkeypatch.setattr("jaxops.testing.__main__.audit", audit)
    for part in ("1/2", "2/2"):
        assert _main(["sin|cos|exp", "--part", part, "--json", str(path)]) == 0
    assert lines_so_far == [0, 1, 2]
    assert sorted(json.loads(x)["op"] for x in path.read_text().splitlines()) == [
        "cos",
        "exp",
        "sin",
    ]


@pytest.mark.parametrize(
    ("flags", "words"),
    [("--backend=tpu", "not tpu"), ("--part=0/2", "1 <= I <= N"), ("--part=2", "must be I/N")],
)
def test_command_refuses(flags, words, capsys):
    with pytest.raises(SystemExit):
        _main([flags])
    assert words in capsys.readouterr().err


def test_float64_moves_to_the_host_if_the_device_has_none(monkeypatch):
    device, vjp, seen = jax.devices("cpu")[1], Probe.gradients, set()

    def noting(probe, arrays, *rest):
        seen.add((arrays[0].dtype.name, jax.device_put(0).devices() == {device}))
        return vjp(probe, arrays, *rest)

    monkeypatch.setattr("jaxops.testing._probe.has_float64", lambda: False)
    monkeypatch.setattr(Probe, "gradients", noting)
    with jax.default_device(device):
        check_op(jnp.sin, X, skip=["bfloat16", "float16"])
    assert seen == {("float32", True), ("float64", False)}


@pytest.mark.exhaustive
def test_command_prints_a_table():
    result = run_python("-m", "jaxops.testing", "assign")
    assert result.returncode == 0, result.stderr
    assert re.search(r"\| F +\| F +(\| F B +)+\| assign \|", result.stdout)
    assert "[1/1] assign" in result.stderr


@pytest.mark.exhaustive
def test_command_fails_on_a_broken_op(monkeypatch, capsys):
    monkeypatch.setattr(jaxops, "assign", jax.lax.stop_gradient)
    assert _main(["assign"]) == 1
    assert "FAILED assign, gradient" in capsys.readouterr().err


def winners_by_comparing(x):
    """A maximum whose gradient looks for the saved result among the operands."""

    @jax.custom_jvp
    def largest(x):
        return jax.lax.cond(
            x.sum() == x.sum(), lambda: x.max(0, initial=-jnp.inf), lambda: x.sum(0)
        )

    @largest.defjvp
    def _(xs, ts):
        best = largest(*xs)
        return best, jnp.where(xs[0].astype(float) == best[None].astype(float), *ts, 0).sum(0)

    return largest(x)


@pytest.mark.exhaustive
def test_a_lost_winner_is_caught():
    x = normal(50, 8)
    assert failed_checks(winners_by_comparing, x) == {"computed"}
    check_op(winners_by_comparing, x, skip="computed")


def summed_in_turn(x):
    return jnp.zeros_like(x, shape=(1, *x.shape[1:])).at[np.zeros(len(x), int)].add(x)


def wrong_when_long(x):
    return with_derivative(lambda x: jnp.cos(x) * (1 if len(x) < 100 else 2))(x)


def largest_of_devices(x):
    mesh = jax.typeof(x).sharding.mesh
    if not mesh.explicit_axes:
        return x.max()
    local = jax.shard_map(lambda x: jax.lax.pmax(x.max(), mesh.axis_names), out_specs=jax.P())
    return local(x)


@pytest.mark.parametrize(
    ("check", "function"),
    [
        (
            "transpose",
            with_derivative(lambda x: 2 + 0 * x, lambda x: jnp.where(x == x, 2 * x, x * x)),
        ),
        ("hessian", with_derivative(frozen_derivative)),
        ("range", jnp.linalg.norm),
        ("range", jnp.mean),
        ("large", summed_in_turn),
        ("large", wrong_when_long),
        ("devices", largest_of_devices),
    ],
)
def test_each_thorough_check_catches_its_fault(check, function):
    others = {*CHECKS, *FURTHER_CHECKS} - {check, "jit", "gradient", "forward"}
    x = normal(8, 2)
    assert failed_checks(function, x, skip=others, thorough=True) == {check}
    check_op(function, x, skip=others)


@jax.custom_vjp
def lookup_with_a_gradient_per_item(table, ids):
    return table[ids]


lookup_with_a_gradient_per_item.defvjp(
    lambda table, ids: (table[ids], (table, ids)),
    lambda saved, g: (jnp.zeros_like(saved[0]).at[saved[1]].add(g), None),
)


def lookup_in_a_copy(table, ids):
    return jax.lax.optimization_barrier(table + ids[0].astype(table.dtype) * 0)[ids]


@pytest.mark.parametrize("function", [lookup_with_a_gradient_per_item, lookup_in_a_copy])
def test_a_shared_operand_that_is_held_for_each_item_is_caught(function):
    others = {*CHECKS, *FURTHER_CHECKS} - {"sharing", "jit", "gradient"}
    args = X, np.array([2, 0])
    assert failed_checks(function, *args, skip=others, thorough=True) == {"sharing"}
    check_op(lambda table, ids: table[ids], *args, skip=others, thorough=True)


@pytest.mark.parametrize("function", [jnp.tanh, in_ci(lambda x: jaxops.std(x, 1))])
def test_a_sound_function_passes_the_thorough_checks(function):
    check_op(function, normal(8, 3), thorough=True)
