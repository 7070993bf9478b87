"""Check against Paddle itself that a model can come from it, train, and go back to it."""

import sys
import tempfile
import traceback
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax
import paddle
from paddle import inference, nn
from paddle.static import InputSpec

import jaxops

_RNG = np.random.default_rng(0)
_IMAGES = _RNG.standard_normal((3, 6, 2, 8, 8)).astype(np.float32)
_TARGETS = _RNG.standard_normal((3, 6, 3)).astype(np.float32)
_SPEC = [InputSpec([None, 2, 8, 8], "float32", "images")]
_RATE, _MOMENTUM = 0.05, 0.9


class _Block(nn.Sequential):
    def __init__(self, channels: int) -> None:
        super().__init__(nn.Conv2D(channels, 4, 3, bias_attr=False), nn.BatchNorm2D(4), nn.Tanh())


class _Network(nn.Layer):
    """It has a tied weight, a constant that is no part of its state, and a cached tensor."""

    def __init__(self) -> None:
        super().__init__()
        self.backbone, self.neck, self.head = _Block(2), _Block(4), nn.Linear(4, 3)
        self.tied = self.head.weight
        self.register_buffer("offset", paddle.to_tensor([1.0, 2.0, 3.0]), persistable=False)

    def forward(self, images: Any) -> Any:
        features = self.neck(self.backbone(images)).mean([2, 3])
        self.last = features
        logits = self.head(features) + features.square() @ self.tied + self.offset
        return nn.functional.softmax(logits)


def _assert_close(got: Any, want: Any, what: str = "") -> None:
    np.testing.assert_allclose(np.asarray(got), np.asarray(want), 1e-4, 1e-5, err_msg=what)


def _assert_paddle_serves(prefix: Path, x: np.ndarray, want: list[Any]) -> None:
    loaded = paddle.jit.load(str(prefix))
    loaded.eval()
    config = inference.Config(f"{prefix}.json", f"{prefix}.pdiparams")
    config.disable_glog_info()
    predictor = inference.create_predictor(config)
    for outputs in (
        paddle.utils.flatten(loaded(paddle.to_tensor(x))),
        predictor.run([paddle.to_tensor(x)]),
        jaxops.load_model(prefix)(x),
    ):
        for got, expected in zip(outputs, want, strict=True):
            _assert_close(got, expected)


def _layer_is_left_unchanged(folder: Path) -> None:
    layer = _Network()
    layer.neck.eval()
    sublayers = layer.sublayers(include_self=True)
    before = [(each.training, set(vars(each)), set(each._buffers)) for each in sublayers]
    model = jaxops.from_paddle(layer, _SPEC)
    assert before == [(each.training, set(vars(each)), set(each._buffers)) for each in sublayers]
    assert paddle.in_dynamic_mode()
    assert {*model.params, *model.buffers} == {*layer.state_dict(), "offset"} - {"head.weight"}
    assert {name for name in model.buffers if name != "offset"} == {
        f"{block}.1.{name}" for block in ("backbone", "neck") for name in ("_mean", "_variance")
    }
    layer.eval()
    want = layer(paddle.to_tensor(_IMAGES[0]))
    _assert_close(model(_IMAGES[0])[0], want)
    static = paddle.jit.to_static(layer, [InputSpec([1, 2, 8, 8])], full_graph=True)
    forward = static.forward
    for example in (_IMAGES[0].astype(np.float64), paddle.to_tensor(_IMAGES[0])):
        again = jaxops.from_paddle(static, [example])
        assert again.layers == model.layers
        _assert_close(again(_IMAGES[0])[0], want)
    assert static.forward is forward


def _train(folder: Path, frozen: tuple[str, ...]) -> None:
    layer = _Network()
    model = jaxops.from_paddle(layer, _SPEC)
    optimiser = optax.sgd(_RATE, _MOMENTUM)

    @jax.jit
    def step(params: Any, buffers: Any, state: Any, x: Any, y: Any) -> Any:
        def loss(params: Any) -> Any:
            (output,), new = model.apply(
                params, x, buffers=buffers, training=True, return_buffers=True, frozen=frozen
            )
            return ((output - y) ** 2).mean(), new

        (value, new), gradients = jax.value_and_grad(loss, has_aux=True)(params)
        updates, state = optimiser.update(gradients, state)
        return optax.apply_updates(params, updates), new, state, value

    if frozen:
        layer.backbone.eval()
        for weight in layer.backbone.parameters():
            weight.stop_gradient = True
    theirs = paddle.optimizer.Momentum(_RATE, _MOMENTUM, layer.parameters())
    params, buffers, state = model.params, model.buffers, optimiser.init(model.params)
    for x, y in zip(_IMAGES, _TARGETS, strict=True):
        params, buffers, state, value = step(params, buffers, state, x, y)
        loss = ((layer(paddle.to_tensor(x)) - paddle.to_tensor(y)) ** 2).mean()
        loss.backward()
        theirs.step()
        theirs.clear_grad()
        _assert_close(value, loss, "loss")
    for name, weight in (params | buffers).items():
        _assert_close(weight, layer.to_static_state_dict()[name], name)
    layer.eval()
    model.save(folder / "trained", params, buffers)
    _assert_paddle_serves(folder / "trained", x[:5], [layer(paddle.to_tensor(x[:5]))])


def _training_follows_paddle(folder: Path) -> None:
    _train(folder, frozen=())


def _frozen_training_follows_paddle(folder: Path) -> None:
    _train(folder, frozen=("/_Block/",))


def _a_cut_model_deploys(folder: Path) -> None:
    layer, x = _Network(), _IMAGES[0]
    layer.eval()
    part = jaxops.from_paddle(layer, _SPEC, cut_after=["/_Block_1/", "/_Block/"])
    part.save(folder / "part", part.params)
    features = layer.backbone(paddle.to_tensor(x))
    _assert_paddle_serves(folder / "part", x, [layer.neck(features), features])


class _Recurrent(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(8, 4)
        self.neck = nn.utils.spectral_norm(nn.Linear(4, 4))
        self.head = nn.utils.weight_norm(nn.Linear(4, 2))

    def forward(self, x: Any) -> Any:
        return self.head(self.neck(self.lstm(x)[0]))


def _scratch_space_and_derived_weights_deploy(folder: Path) -> None:
    layer, x = _Recurrent(), _IMAGES[0, 0]
    layer.eval()
    layer.head.weight_g.set_value(layer.head.weight_g * 3)
    model = jaxops.from_paddle(layer, [x])
    assert "lstm.weight_ih_l0" in model.params
    assert model.params_in("/Linear_1/") == ["head.bias", "head.weight_g", "head.weight_v"]
    assert "neck.weight_orig" in model.params_in("/Linear/")
    model.save(folder / "recurrent", model.params)
    _assert_paddle_serves(folder / "recurrent", x, [layer(paddle.to_tensor(x))])


def _a_legacy_model_loads(folder: Path) -> None:
    x, prefix = _IMAGES[0], str(folder / "legacy")
    with paddle.pir_utils.OldIrGuard():
        main, start = paddle.static.Program(), paddle.static.Program()
        with paddle.static.program_guard(main, start):
            images = paddle.static.data("images", [None, 2, 8, 8])
            shift = paddle.static.data("by", [None, 1, 1, 1])
            features = nn.BatchNorm2D(4)(nn.Conv2D(2, 4, 3)(images + 2 * shift))
            outputs = [features.mean([2, 3]), features]
        executor = paddle.static.Executor()
        executor.run(start)
        main = main.clone(for_test=True)
        want = executor.run(main, {"images": x, "by": x[:, :1, :1, :1]}, outputs)
        paddle.static.save_inference_model(prefix, [images, shift], outputs, executor, program=main)
    model = jaxops.load_model(f"{prefix}.pdmodel")
    assert paddle.in_dynamic_mode()
    assert (len(model.params), len(model.buffers), len(model.layers)) == (4, 2, 2)
    for got, expected in zip(model(x, x[:, :1, :1, :1]), want, strict=True):
        _assert_close(got, expected)
    gradient = jax.grad(lambda *args: model.apply(*args, x[:, :1, :1, :1])[0].sum(), (0, 1))
    assert all(np.any(each) for each in jax.tree.leaves(gradient(model.params, x)))
    Path(f"{prefix}.pdmodel").write_bytes(Path(f"{prefix}.pdmodel").read_bytes()[:99])
    with np.testing.assert_raises_regex(ValueError, "legacy.pdmodel: Paddle could not convert"):
        jaxops.load_model(prefix)


def _an_older_version_loads(folder: Path) -> None:
    layer, x = nn.Linear(8, 2), _IMAGES[0, 0, 0]
    paddle.jit.save(layer, str(folder / "old"), [InputSpec([None, 8])])
    text = (folder / "old.json").read_text()
    assert '"version":4' in text
    (folder / "old.json").write_text(text.replace('"version":4', '"version":1'))
    _assert_close(jaxops.load_model(folder)(x)[0], layer(paddle.to_tensor(x)))


_CHECKS = (
    _layer_is_left_unchanged,
    _training_follows_paddle,
    _frozen_training_follows_paddle,
    _a_cut_model_deploys,
    _scratch_space_and_derived_weights_deploy,
    _a_legacy_model_loads,
    _an_older_version_loads,
)


def _main() -> int:
    failed = 0
    for check in _CHECKS:
        name = check.__name__.strip("_").replace("_", " ")
        paddle.seed(0)
        try:
            with tempfile.TemporaryDirectory() as folder:
                check(Path(folder))
            print(f"ok: {name}", flush=True)
        except Exception:
            failed += 1
            print(f"FAILED: {name}\n{traceback.format_exc()}", flush=True)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(_main())
