"""What needs Paddle itself: saving a live layer, and converting the older formats."""

import contextlib
import functools
import importlib
import importlib.util
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from jax import Array, ShapeDtypeStruct

from jaxops._core.arguments import describe
from jaxops._core.errors import error
from jaxops._models import converter
from jaxops._models.switchable_dropout import make_switchable


def _require_paddle(reason: str) -> None:
    if sys.modules.get("paddle") is None and importlib.util.find_spec("paddle") is None:
        raise error(ImportError, f"{reason}. Install it: pip install paddlepaddle==3.3.1")


def convert(source: Path, prefix: Path, format_name: str) -> None:
    """Have Paddle write the model of the program `source` again, in its present format."""
    _require_paddle(f"{source} is in {format_name}, which only Paddle can convert")
    # -P keeps the script's neighbours from hiding the modules of their names.
    command = [sys.executable, "-P", converter.__file__, os.path.abspath(source), str(prefix)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, filter(None, sys.path)))}
    done = subprocess.run(
        command, env=environment, capture_output=True, text=True, errors="replace", check=False
    )
    if done.returncode:
        said = " ".join(" ".join(done.stderr.strip().splitlines()[-4:]).split())[-600:]
        raise error(
            ValueError,
            f"cannot load {source}: Paddle could not convert it from {format_name}, so it or its "
            f"weights may be damaged. Paddle said: {said}",
        )


def save_layer(layer: Any, input_spec: Any, prefix: Path, keep_mode: bool) -> dict[str, str]:
    """Run `paddle.jit.save`. Returns the `state_dict` name for each internal name of a weight."""
    _require_paddle("a live layer needs Paddle")
    paddle = importlib.import_module("paddle")
    if not isinstance(layer, paddle.nn.Layer):
        raise error(TypeError, f"layer must be a paddle.nn.Layer, got {describe(layer)}.")
    items = input_spec if isinstance(input_spec, (list, tuple)) else [input_spec]
    specs = paddle.utils.map_structure(lambda x: _as_spec(paddle, layer, x), list(items))
    if items and not any(
        isinstance(x, paddle.static.InputSpec) for x in paddle.utils.flatten(specs)
    ):
        raise error(
            TypeError,
            "input_spec must hold an example array or a spec for each input, as in "
            f"[paddle.static.InputSpec([None, 3, 224, 224])], got {describe(input_spec)}.",
        )
    names: dict[str, str] = {}
    # The second also has the buffers that are not persistable. A tied weight takes its first name.
    for name, tensor in (*layer.state_dict().items(), *layer.to_static_state_dict().items()):
        names.setdefault(tensor.name, name)
    with _restoring(layer):
        for each in layer.sublayers(include_self=True):
            each.training = keep_mode and each.training
            _trace_derived_weights(paddle, each, is_root=each is layer)
            make_switchable(paddle, each)
        # A forward that is already static would keep its own input_spec, and its cached program.
        if original := getattr(layer.forward, "dygraph_function", None):
            vars(layer)["forward"] = original
        paddle.jit.save(layer, str(prefix), input_spec=specs)
    return names


def fixed_means(layer: Any) -> set[str]:
    """The internal names of the running means of batch norms with `use_global_stats=True`.

    A saved program does not tell these from any other batch norm in eval mode.
    """
    layers = layer.sublayers(include_self=True)
    fixed = (x for x in layers if getattr(x, "_use_global_stats", None) and hasattr(x, "_mean"))
    return {x._mean.name for x in fixed}


def _as_spec(paddle: Any, layer: Any, example: Any) -> Any:
    """An `InputSpec` for an array. Anything else, such as a flag, is Paddle's to read."""
    if isinstance(example, paddle.Tensor):
        return paddle.static.InputSpec(example.shape, example.dtype)
    if not isinstance(example, (np.ndarray, Array, ShapeDtypeStruct)):
        return example
    dtype = example.dtype.name
    # NumPy makes float64 unasked, which a float32 layer would refuse.
    if dtype == "float64" and {x.dtype for x in layer.parameters()} == {paddle.float32}:
        dtype = "float32"
    return paddle.static.InputSpec(example.shape, dtype)


def _trace_derived_weights(paddle: Any, layer: Any, *, is_root: bool) -> None:
    """Paddle would save the weight of the last forward, and not what it is computed from."""
    hooks = layer._forward_pre_hooks
    for key, hook in list(hooks.items()):
        if type(hook).__name__ in ("WeightNorm", "SpectralNorm"):
            layer._buffers.pop(hook.name, None)
            hooks[key] = hook if is_root else functools.partial(_run_inside, paddle, hook)


def _run_inside(paddle: Any, hook: Any, layer: Any, inputs: Any) -> None:
    """Give a hook's ops the path that its layer is about to get, so that they freeze together."""
    framework = paddle.base.framework
    parent = framework._name_struct
    counted = {name: list(children) for name, children in parent._children.items()}
    with framework.name_struct(type(layer).__name__):
        hook(layer, inputs)
    parent._children = counted


@contextlib.contextmanager
def _restoring(layer: Any) -> Iterator[None]:
    """Put back the attributes of all the layers, in which tracing leaves symbolic tensors."""
    attributes = [vars(each) for each in layer.sublayers(include_self=True)]
    inner = [x for each in attributes for x in each.values() if isinstance(x, (dict, list, set))]
    copies = [(x, x.copy()) for x in (*attributes, *inner)]
    try:
        yield
    finally:
        for container, copy in copies:
            container.clear()
            (container.extend if isinstance(container, list) else container.update)(copy)
