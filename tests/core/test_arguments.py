"""The forms that arguments may take, and the errors for those that they may not."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops import geometric
from jaxops.testing._records import RECORDS
from jaxops.testing._suite import checks_of, probe_of

X = np.ones((2, 3), np.float32)


@pytest.mark.parametrize(
    "shape",
    [(3, 2), [np.int64(3), jnp.array(2)], np.array([3, 2]), jnp.array([3, -1]), range(3, 1, -1)],
)
def test_forms_of_a_shape(shape):
    assert (
        jaxops.reshape(X, shape).shape
        == jax.jit(lambda x: jaxops.reshape(x, shape))(X).shape
        == (3, 2)
    )


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (
            lambda n: jaxops.reshape(X, [n, -1]),
            r"reshape: shape\[0\] must be static.*static_argnames",
        ),
        (lambda n: jaxops.tile(X, n[None]), "tile: repeat_times must be static"),
        (lambda n: jaxops.mean(X, n), "mean: axis must be static"),
        (lambda n: jaxops.mean(X, keepdim=n), "mean: keepdim must be static"),
        (lambda n: jaxops.topk(X, n), "topk: k must be static"),
        (lambda n: jaxops.cdist(X, X, n), "cdist: p must be static"),
        (
            lambda n: geometric.send_u_recv(X, [0], [0], out_size=n),
            "send_u_recv: out_size must be static",
        ),
        (lambda n: geometric.segment_sum(X, [n, n]), "segment_sum: .*Pass num_segments"),
        (lambda n: jaxops.repeat_interleave(X, [n, n], 0), "repeat_interleave: .*Pass output_size"),
        (lambda n: geometric.make_graph(n[None], [0], 2), "make_graph: src_index must be concrete"),
    ],
)
def test_traced_value_where_a_static_one_is_needed(call, words):
    with pytest.raises((TypeError, ValueError), match=words) as caught:
        jax.jit(call)(1)
    assert type(caught.value) in (TypeError, ValueError)


@pytest.mark.parametrize("axis", [1.0, True, "1"])
def test_a_lookalike_does_not_hit_the_cache_entry_of_an_int(axis):
    assert jaxops.mean(X, 1).shape == (2,)
    with pytest.raises(TypeError, match="mean: axis must be an integer"):
        jaxops.mean(X, axis)


@pytest.mark.parametrize(
    "call",
    [
        lambda: jaxops.assign(np.array([2**32 + 1])),
        lambda: jaxops.add(np.int8([1]), 300),
        lambda: jaxops.where(True, np.uint8([1]), -1),
        lambda: jaxops.scatter(np.int8([1]), [0], [300]),
    ],
)
def test_integers_never_wrap_on_the_way_in(call):
    with pytest.raises(ValueError, match="does not fit"):
        call()


@pytest.mark.parametrize("value", [None, {"a": 1}, jax.random.key(0)])
def test_what_is_not_an_array(value):
    with pytest.raises(TypeError, match="sum: x must be an array"):
        jaxops.sum(value)


def test_mixed_dtypes_follow_jax_even_under_strict_promotion():
    assert jaxops.add(np.float16([1]), 2.5).dtype == np.float16
    assert jaxops.add(np.int8([1]), np.uint8([1])).dtype == np.int16
    assert jaxops.concat([np.float16([1]), jnp.ones(1, jnp.bfloat16)]).dtype == np.float32
    assert geometric.send_ue_recv(np.float16([1]), np.int32([2]), [0], [0]).dtype == np.float16


def test_integer_operands_do_not_block_gradients():
    gradient = jax.grad(lambda y: geometric.send_ue_recv([3, 4], y, [1], [0], "mul").sum())
    assert gradient(jnp.ones(1, jnp.float16)).tolist() == [4]


def test_name_becomes_a_scope():
    both = jax.jit(lambda x: jaxops.mean(jaxops.tile(x, [2], "by_position"), name="by_keyword"))
    text = both.lower(X).as_text(debug_info=True)
    assert "by_position" in text
    assert "by_keyword" in text
    with pytest.raises(TypeError, match="mean: name must be a string"):
        jaxops.mean(X, None, False, jnp.float32)


def test_unusual_numpy_arrays():
    assert jaxops.gather(np.array([1, 2], ">f4"), np.array([1], ">i8")).tolist() == [2]
    with pytest.raises(TypeError, match="sum: x is a masked array"):
        jaxops.sum(np.ma.array([1, 2], mask=[False, True]))


@pytest.mark.exhaustive
def test_every_refusal_survives_disabled_asserts():
    chex.disable_asserts()
    try:
        with pytest.raises(ValueError, match="needs 3 to hold one row per node"):
            geometric.make_graph([0, 2], [1, 0], 3).send_u_recv(X)
        for record in RECORDS.values():
            checks_of(record, probe_of(record, record.typical))["errors"]()
    finally:
        chex.enable_asserts()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (jaxops.cdist, r"y of shape \(6, 4\) has size 4 along axis -1, but needs 6 .* \(4, 6\)"),
        (
            lambda *xs: jaxops.concat(xs),
            r"\(6, 4\) has size 4 along axis 1, but needs 6 .* \(4, 6\)",
        ),
    ],
)
def test_a_message_gives_both_shapes_and_invents_none(call, words):
    with pytest.raises(ValueError, match=words):
        call(np.ones((4, 6)), np.ones((6, 4)))


def test_an_extra_positional_argument_is_explained():
    with pytest.raises(TypeError, match="by keyword: num_segments=5"):
        geometric.segment_sum(X, [0, 1], 5)
    with pytest.raises(TypeError, match=r"transpose: .* before it are \(x, perm\)"):
        jaxops.transpose(X, 0, 1)
