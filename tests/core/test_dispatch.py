"""The choice of an implementation, on a step whose results tell which one ran."""

import threading

import jax
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding

import jaxops
from jaxops._core.dispatch import Implementation, prefer
from jaxops._core.rules import gradient_rule
from jaxops._core.steps import STEPS, merge_batch_axes, step
from jaxops._native import library
from tests.helpers import chosen, names_of, spec

X = np.ones(4, np.float32)
PLAIN, CPU, CUDA, KERNEL = 1, 2, 3, 4


def multiply_by(number):
    return lambda x: x * number


def is_long(x):
    return x.shape[0] > 8


@step(
    [
        Implementation(
            "native", multiply_by(KERNEL), ("cpu",), lambda x: x.dtype == np.float32, is_long
        ),
        Implementation("for_cuda", multiply_by(CUDA), ("cuda",)),
        Implementation("for_cpu", multiply_by(CPU), ("cpu",), is_faster=is_long),
        Implementation("plain", multiply_by(PLAIN)),
    ],
    backward=lambda g, _, x, live: (marked(g),),
    batch=merge_batch_axes,
)
def marked(x):
    return jax.ShapeDtypeStruct(x.shape, x.dtype)


def taken(x):
    return int(marked(x).ravel()[0])


def test_the_first_that_can_run_and_is_faster_is_chosen():
    assert [taken(x) for x in (X, np.tile(X, 4), np.ones(16, np.float16))] == [PLAIN, KERNEL, CPU]


@pytest.mark.parametrize(
    ("platform", "name"), [("cpu", "native"), ("cuda", "for_cuda"), ("tpu", "plain")]
)
def test_platforms_are_told_apart_at_lowering(platform, name):
    assert chosen(lambda x: marked(x), spec(16), platform=platform) == {f"marked.{name}"}


def test_a_kernel_is_preferred_at_any_size_and_falls_back():
    with prefer("native"):
        assert [taken(X), taken(np.ones(16, np.float16))] == [KERNEL, CPU]


def test_an_export_holds_no_kernel():
    with prefer("native"):
        program = jax.export.export(jax.jit(lambda x: marked(x)), platforms=["cuda", "cpu"])(
            spec(16)
        )
    assert program.call(np.tile(X, 4))[0] == CPU


@pytest.mark.parametrize(("manual", "want"), [((), CPU), (("a",), CPU), (("a", "b"), KERNEL)])
def test_a_kernel_runs_on_a_mesh_only_where_nothing_would_be_gathered(manual, want):
    mesh = jax.make_mesh((2, 2), ("a", "b"), (AxisType.Auto,) * 2)
    x = jax.device_put(np.ones(64, np.float32), NamedSharding(mesh, jax.P(("a", "b"))))

    def function(x):
        if not manual:
            return marked(x)
        specs = {"in_specs": jax.P(manual), "out_specs": jax.P(manual)}
        return jax.shard_map(lambda x: marked(x), mesh=mesh, axis_names=set(manual), **specs)(x)

    assert np.asarray(jax.jit(function)(x)).tolist() == [want] * 64


def test_vmap_lengthens_the_batch_before_the_choice():
    assert jax.vmap(lambda x: marked(x))(np.ones((4, 4), np.float32))[0, 0] == KERNEL
    assert jax.vmap(lambda x: marked(x))(np.ones((0, 4), np.float32)).shape == (0, 4)


def test_the_choice_is_part_of_the_cache_key():
    function, x = jax.jit(lambda x: marked(x)), np.tile(X, 4)
    assert function(x)[0] == KERNEL
    with jaxops.use_implementation("XLA"):
        assert function(x)[0] == CPU
        with jaxops.use_implementation("auto"):
            assert function(x)[0] == KERNEL
        assert function(x)[0] == CPU
    assert function(x)[0] == KERNEL


@gradient_rule(lambda g, _, x: (marked(g),))
def with_a_rule(x):
    return marked(x)


@pytest.mark.parametrize("function", [marked, with_a_rule], ids=["step", "gradient rule"])
def test_a_choice_inside_jit_applies_to_derivatives_too(function):
    def inside(x):
        with jaxops.use_implementation("xla"):
            return function(x)

    @jax.jit
    def everything(x):
        gradient = jax.grad(lambda x: inside(x).sum())(x)
        return (
            inside(x),
            gradient,
            jax.jvp(inside, (x,), (x,))[1],
            jax.vmap(inside)(x[None])[0],
            marked(x),
        )

    assert [result[0] for result in everything(np.tile(X, 4))] == [CPU] * 4 + [KERNEL]


def test_other_threads_are_left_alone():
    found = []
    with jaxops.use_implementation("xla"):
        thread = threading.Thread(target=lambda: found.append(taken(np.tile(X, 4))))
        thread.start()
        thread.join()
    assert found == [KERNEL]


def test_a_step_runs_with_jit_disabled():
    with jax.disable_jit():
        assert taken(X) == PLAIN


@pytest.mark.parametrize("name", ["cuda", "rows", "", None, 1])
def test_any_other_name_is_refused(name):
    with pytest.raises(
        ValueError, match="use_implementation: implementation must be 'auto', 'xla' or"
    ):
        jaxops.use_implementation(name)


def test_without_the_library_all_runs_on_xla_and_native_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr(library, "instruction_set", None)
    monkeypatch.setattr(library, "why_absent", "it is gone", raising=False)
    assert jaxops.native_library() is None
    assert chosen(lambda x: jaxops.cdist(x, x), spec(2047, 64)) == {"distances.product_tiles"}
    with pytest.raises(RuntimeError, match=r"use_implementation: .* it is gone.*compiler.*pip"):
        jaxops.use_implementation("native")


def test_xla_keeps_the_tuned_paths():
    with jaxops.use_implementation("xla"):
        assert chosen(lambda x: jaxops.cdist(x, x), spec(2048, 64)) == {"distances.product_tiles"}


@pytest.mark.parametrize("each", STEPS, ids=lambda each: each.name)
def test_every_step_ends_in_an_implementation_for_every_call(each):
    *_, last = each.implementations
    assert last == Implementation(last.name, last.run)
    assert last.name != "native"
    assert len(names_of(each)) == len(each.implementations)


def test_settings_inside_a_jitted_function_hold_for_ops_that_are_traced_at_lowering():
    x, far = np.ones((40, 3), np.float32), np.full((40, 1), 9)

    def search(x):
        with jaxops.use_implementation("xla"):
            return jaxops.spatial.knn(x, x, 2)

    def write(x, index):
        with jaxops.check_indices(False):
            return jaxops.put_along_axis(x, index, x[:, :1], 1, "add")

    assert chosen(search, x) == {"nearest.tiles"}
    assert (jax.jit(write)(x, far) == 1).all()
