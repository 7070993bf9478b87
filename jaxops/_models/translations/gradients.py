"""The ops that `paddle.grad` leaves in a program, as derivatives of other translations.

`matmul_grad` is `jax.vjp` of the translation of `matmul`, `matmul_double_grad` is that of
`matmul_grad`, and so on. Only the order of the operands differs from op to op, which the tables
give. The ops that lack an operand of their forward op are in `gradient_formulas.py`.
"""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._core.dtypes import is_complex, is_inexact
from jaxops._models.interpreter import Run
from jaxops._models.operands import Passing, Tensor, Unread, as_known_list
from jaxops._models.registry import Translation, import_translations, translates

# A row has the roles of the operands, the results, and the forward ops that it serves. For example,
# ("01_g", "01", "divide") says that `divide_grad` takes x, y, an unused operand and the cotangent,
# and gives the gradients by x and y. In terms of the op one order lower:
#   a digit  is that operand of it; as a result, the gradient by that operand
#   "g"      is the cotangent of its next result
#   "_"      is not needed
#   "f"      is a result of the forward op, whose mode and random key the derivative must share
_FIRST = [
    (
        "0g",
        "0",
        "abs acos acosh angle asin asinh atan atanh broadcast_tensors celu cos cosh diag diagonal "
        "digamma erf fft_r2c fold gammaln gelu hardshrink hardswish hardtanh i0 leaky_relu lgamma "
        "log log10 log1p log2 logit logsigmoid mean_all meshgrid mish multi_dot pow "
        "repeat_interleave sin sinh softplus softshrink softsign square stack stanh svdvals swish "
        "tan tanh_shrink thresholded_relu trace unfold",
    ),
    (
        "0_g",
        "0",
        "amax amin cummax cummin cumprod det einsum elu i0e i1 i1e kthvalue logcumsumexp "
        "logsumexp matrix_power max_pool2d_with_index max_pool3d_with_index maxout mode p_norm "
        "pool3d silu slogdet",
    ),
    ("_0g", "0", "argsort"),
    ("0__g", "0", "median"),
    ("0g1", "0", "concat cumsum expand mean pad pad3d roll squeeze sum tile unsqueeze"),
    ("0_g1", "0", "frobenius_norm max min pool2d prod topk"),
    ("0g12", "0", "clip slice"),
    ("0g123", "0", "strided_slice"),
    ("01g", "0", "gather_nd index_sample index_select masked_select take_along_axis"),
    ("01g", "0", "bce_loss kldiv_loss log_loss"),
    ("01g", "1", "embedding"),
    ("01g2", "0", "gather"),
    (
        "01g",
        "01",
        "add atan2 bmm complex conv2d conv3d conv3d_transpose cross depthwise_conv2d dot "
        "elementwise_pow fmax fmin grid_sample kron matmul maximum minimum multiply mv prelu "
        "remainder subtract swiglu",
    ),
    ("01_g", "01", "cholesky_solve dist divide solve triangular_solve"),
    ("01g2", "01", "conv2d_transpose"),
    ("01_g2", "0", "unpool"),
    ("012g", "0", "roi_align sigmoid_cross_entropy_with_logits"),
    ("012g", "012", "addmm"),
    ("012g", "02", "index_put masked_fill"),
    ("012g", "12", "where"),
    ("012_g", "0", "nll_loss"),
    ("012_g", "01", "lerp"),
    ("012__g", "012", "instance_norm layer_norm"),
    ("012___g", "012", "group_norm"),
    ("0123g", "0", "bicubic_interp bilinear_interp linear_interp nearest_interp trilinear_interp"),
    ("0123g", "01", "send_uv"),
    ("0123g", "0123", "deformable_conv"),
    ("fg2", "0", "dropout"),
    ("03412f__g", "034", "batch_norm"),
    ("0123f4_gg", "012", "rnn"),
]
_SECOND = [
    ("01g", "01", "acos celu cos log pow sigmoid sin softplus square tanh"),
    ("02g", "02", "elu"),
    ("012gg", "012", "bmm conv3d depthwise_conv2d matmul multiply"),
]
_THIRD = [
    ("012gg", "012", "cos pow sigmoid sin tanh"),
    ("01234ggg", "01234", "matmul multiply"),
]
# Attributes that only a derivative has, each with the one value that is translated.
_ADDED = {"axis": (-1,), "reduce_all": (False,)}
# Attributes of a forward op that its derivative lacks, with the value to use.
_LACKED: dict[str, dict[str, Any]] = {"sum": {"dtype": None}, "diag": {"padding_value": 0}}

_KnownBounds = Annotated[
    Any, Passing(lambda x, name: np.array(as_known_list(x, name), object), wants_known=True)
]


def _conjugate(x: Any) -> Any:
    """Paddle's complex gradients are the conjugates of JAX's."""
    return jnp.conj(x) if is_complex(x.dtype) else x


def _cotangent(given: Any, result: Any) -> Any:
    if given is None or result is None:
        return jax.tree.map(jnp.zeros_like, result)
    return jax.tree.map(lambda g, y: _conjugate(jnp.asarray(g, y.dtype)), given, result)


def _pull_back(
    function: Callable[..., Any], operands: list[Any], by: list[int], given: list[Any]
) -> dict[int, Any]:
    """The gradients by the operands at the positions `by`."""

    def varied(chosen: dict[int, Any]) -> list[Any]:
        results = function(*(chosen.get(i, x) for i, x in enumerate(operands)))
        return list(results[: len(given)]) if isinstance(results, tuple) else [results]

    def is_float(i: int) -> bool:
        return all(is_inexact(x.dtype) for x in jax.tree.leaves(operands[i]))

    results, pull_back = jax.vjp(varied, {i: operands[i] for i in by if is_float(i)})
    (gradients,) = pull_back([_cotangent(*pair) for pair in zip(given, results, strict=True)])
    zeros = {i: jax.tree.map(jnp.zeros_like, operands[i]) for i in by if i not in gradients}
    return jax.tree.map(_conjugate, gradients) | zeros


def _forward_run(run: Run, position: int) -> Run:
    """The run of the op that made this operand, so that a frozen layer is frozen both ways."""
    forward = run.frame.plan.makers.get(run.op.operands[position])
    if forward is None or f"{forward.name.removesuffix('_')}_grad" != run.op.name.removesuffix("_"):
        raise ValueError(f"operand {position} must be a result of its forward op.")
    return dataclasses.replace(run, op=forward)


def _derive(name: str, lower: Translation, roles: str, by: str, lacked: dict[str, Any]) -> None:
    """Register `name` as the derivative of `lower`."""
    positions = list(map(int, by))

    def derivative(*given: Any, run: Run, **attributes: Any) -> tuple[Any, ...]:
        pairs = list(zip(roles, given, strict=True))
        found = {int(role): x for role, x in pairs if role.isdigit()}
        cotangents = [x for role, x in pairs if role == "g"]
        if name == "dropout_grad":  # It is linear, so any input of the right shape will do.
            found[0] = cotangents[0]
        if name == "rnn_grad":  # Scratch space lies between the two results.
            cotangents.insert(1, None)
        operands = [found.get(i) for i in range(max(found) + 1)]
        attributes |= lacked | ({"run": run} if "run" in lower.keywords else {})
        if "f" in roles:
            forward = _forward_run(run, roles.index("f"))
            attributes |= {"run": forward, "is_test": forward.op.attributes["is_test"]}
        # It is inner if the op that runs is of a higher order, which needs all the gradients.
        is_inner = run.op.name.removesuffix("_") != name
        gradients = _pull_back(
            lambda *operands: lower.function(*operands, **attributes),
            operands,
            [i for result, i in enumerate(positions) if is_inner or run.is_read(result)],
            cotangents,
        )
        return tuple(map(gradients.get, positions))

    # The registry reads a translation's signature, so build one from that of `lower`.
    inherited = list(inspect.signature(lower.function).parameters.values())
    annotations = {str(i): p.annotation for i, p in enumerate(inherited)}
    if "slice" in name:  # Traced bounds are worked out from their places in the forward op.
        annotations |= {"1": _KnownBounds, "2": _KnownBounds}
    annotations |= {"g": Tensor, "_": Unread, "f": Unread}
    kinds = inspect.Parameter
    parameters = [
        kinds(f"operand_{i}", kinds.POSITIONAL_ONLY, annotation=annotations[role])
        for i, role in enumerate(roles)
    ]
    parameters += [p for p in inherited if p.kind is p.KEYWORD_ONLY and p.name not in lacked]
    if "run" not in lower.keywords:
        parameters.append(kinds("run", kinds.KEYWORD_ONLY))
    derivative.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    added = {k: v for k, v in _ADDED.items() if k not in (*lower.keywords, *lower.ignores)}
    accepts = {**added, **lower.accepts}
    translates(name, ignores=lower.ignores, accepts=accepts, results=len(by))(derivative)


def _derive_all() -> None:
    known = import_translations()
    orders = [(_FIRST, "", "_grad"), (_SECOND, "_grad", "_double_grad")]
    for table, lower, suffix in [*orders, (_THIRD, "_double_grad", "_triple_grad")]:
        for roles, by, names in table:
            for name in names.split():
                _derive(name + suffix, known[name + lower], roles, by, _LACKED.get(name, {}))
    _derive("conv2d_grad_grad", known["conv2d_grad"], "012gg", "012", {})
    # A first derivative that is constant piece by piece is its own second one.
    for name in ("abs", "clip", "leaky_relu"):
        _derive(f"{name}_double_grad", known[name], "0g12" if name == "clip" else "0g", "0", {})


_derive_all()
