"""`Model`, the public face of a loaded program."""

from __future__ import annotations

import collections
import copy
import os
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._core.arguments import ArrayLike, as_flag, as_host_array, as_key, is_readable
from jaxops._core.errors import error, op
from jaxops._models import cutting, labels, overflow, summary
from jaxops._models.detached import stop_gradient
from jaxops._models.files import as_path, ends_in_name, stored_weights, write_model
from jaxops._models.interpreter import Frame
from jaxops._models.labels import Names
from jaxops._models.operands import as_data
from jaxops._models.plan import Plan, unsupported
from jaxops._models.program import Program
from jaxops._models.program_file import parse_program
from jaxops._models.signature import (
    TensorSpec,
    as_declared,
    check_fits,
    checked_inputs,
    checked_weights,
    spec_of,
)

_BATCH_NORMS = ("batch_norm", "batch_norm_", "sync_batch_norm_")
_PICKLE_VERSION = 1


class Model:
    """A Paddle program as a pure JAX function, with the weights that it was saved with.

    Get one from `load_model` or `from_paddle`. Printing it shows its inputs, outputs and layers.

    Methods refer to a layer by its path, which lists the classes of the layers around it, such as
    "/Sequential/Conv2D_1/". A layer that is called twice has two paths. Paddle records no
    classes inside a loop or a branch, so a layer there is named after its weights, such as
    "/while/linear/".

    A model can be pickled. The pickle holds Paddle's program and NumPy arrays, and opens in later
    releases.

    Attributes:
        params: The weights that are trained, as a dict of arrays by name.
        buffers: The other weights: running statistics, constants, and what Paddle had frozen.
        inputs: The `shape` and `dtype` of each input, by name and in order. A size that is not
            fixed is None.
        outputs: The same for each output, as a list.
        layers: The paths of all the layers. A legacy file has none, so there they are named after
            their weights, such as "/conv2d_0/".
    """

    def __init__(self, program: Program, weights: Mapping[str, Array]) -> None:
        self._program, self._plan = program, Plan(program)
        self._norms = [each for each in program.body.walk() if each.name in _BATCH_NORMS]
        statistics = {self._plan.slot(x) for norm in self._norms for x in norm.operands[1:3]}
        stored = dict(sorted(stored_weights(program).items()))
        self._declared_params = {
            name: x
            for name, x in stored.items()
            if program.weights[name].is_trainable
            and x.id not in statistics
            and jnp.issubdtype(jnp.dtype(x.dtype), jnp.inexact)
        }
        self._declared_buffers = {k: x for k, x in stored.items() if k not in self._declared_params}
        self.params: dict[str, Array] = {name: weights[name] for name in self._declared_params}
        self.buffers: dict[str, Array] = {name: weights[name] for name in self._declared_buffers}
        values = program.values()
        self.inputs: dict[str, TensorSpec] = {k: spec_of(x) for k, x in program.inputs.items()}
        self.outputs: list[TensorSpec] = [spec_of(values[x]) for x in program.body.results]
        self.layers: list[str] = labels.layer_paths(program)

    def apply(
        self,
        params: Mapping[str, ArrayLike],
        *inputs: ArrayLike,
        buffers: Mapping[str, ArrayLike] | None = None,
        training: bool = False,
        key: Array | None = None,
        return_buffers: bool | None = None,
        frozen: Names = (),
    ) -> Any:
        """Run the model. It is a pure function, for `jit`, `grad`, `vmap` and the rest.

        Floats are cast to the program's float dtype, and integers to its integer dtype. So bfloat16
        weights save memory, and the arithmetic stays the program's. Under `jit`, `training`,
        `return_buffers` and `frozen` must be static arguments, so give `frozen` as a string or a
        tuple there.

        Args:
            params: A dict with the keys and shapes of `model.params`.
            *inputs: The arrays of `model.inputs`, in order.
            buffers: A dict like `model.buffers`, which is the default.
            training: Whether dropout drops, and batch norm uses and records the statistics of the
                batch. By default the model runs in eval mode.
            key: A random key, for dropout in training and for random draws.
            return_buffers: Whether to return the new buffers too. It is required in training if
                the model has a batch norm that is not frozen, so that the new running statistics
                are not dropped by accident.
            frozen: The paths of layers that run in eval mode even in training. The weights that
                they read get a gradient of zero.

        Returns:
            The list of outputs, or with `return_buffers` that list and the new buffers.

        Raises:
            ValueError: For a wrong number or shape of inputs or weights, or an unknown layer.
            TypeError: For an array of the wrong kind, such as integers in place of floats.
        """
        training, layers = as_flag(training, "training"), self._layers(frozen, "frozen")
        if return_buffers is not None:
            return_buffers = as_flag(return_buffers, "return_buffers")
        elif training and not all(x.layer in layers or x.ignores_training for x in self._norms):
            raise error(
                ValueError,
                "training updates the running statistics of batch norm. Pass return_buffers=True "
                "to get (outputs, buffers), or return_buffers=False to discard the updates.",
            )
        if training:
            self._check_statistics_stay_frozen(layers)
        weights, program = self._checked(params, buffers), self._program
        values = {
            program.inputs[name].id: as_declared(x, program.inputs[name], f"input {name!r}")
            for name, x in checked_inputs(inputs, program.inputs).items()
        }
        fixed = self._read_in(layers)
        for name, x in weights.items():
            value = program.weights[name].value
            x = stop_gradient(x) if value.id in fixed else x
            values[value.id] = as_declared(x, value, f"the weight {name!r}")
        key = None if key is None else as_key(key)
        frame = Frame(self._plan, collections.ChainMap(values), training, key, layers)
        results = as_data(frame.run(program.body))
        for x in results:
            overflow.check_on_host(x)
        outputs = list(map(jnp.asarray, results))
        if not return_buffers:
            return outputs
        # They keep their dtypes, so that a training loop can carry them.
        return outputs, {
            name: jnp.asarray(
                as_data(frame.read(x.id)), jax.dtypes.canonicalize_dtype(weights[name].dtype)
            )
            for name, x in self._declared_buffers.items()
        }

    def __call__(self, *inputs: ArrayLike, **options: Any) -> Any:
        """`apply` with the loaded weights."""
        return self.apply(self.params, *inputs, **options)

    @op
    def cut(self, *, before: Names = (), after: Names = ()) -> Model:
        """The first part of the model, whose outputs are inner values of this one.

        For example, `model.cut(before="softmax")` gives a classifier's logits. Name each place in
        one of three ways:

        - The path of a layer, from `layers`.
        - The name of an op, such as "softmax", which means the last op of that name.
        - An op's label in `listing`, such as "softmax:0".

        Inputs and weights that the part does not need are dropped. To cut off ops that jaxops
        cannot run, use the `cut_before` of `load_model`.

        Args:
            before: Places whose inputs become outputs, except weights, constants and sizes.
            after: Places whose results become outputs, following those of `before`. A layer with
                several gives them in the order in which it computes them.

        Returns:
            A model that shares its arrays with this one. It can be trained and saved.
        """
        return Model(cutting.cut(self._program, before, after), self.params | self.buffers)

    def listing(self) -> str:
        """A line for each op, with its label, its result and its layer, to find where to cut."""
        return summary.listing(self._program)

    @op
    def params_in(self, layers: Names) -> list[str]:
        """The names of the params that these layers read.

        Use it to mask an optimiser: weight decay moves a frozen weight although its gradient is 0.

        Args:
            layers: The path of a layer, or several.
        """
        read = self._read_in(self._layers(layers, "layers"))
        return [name for name, x in self._declared_params.items() if x.id in read]

    @op
    def save(
        self,
        prefix: str | os.PathLike[str],
        params: Mapping[str, ArrayLike],
        buffers: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        """Write the two files that `paddle.jit.load`, Paddle Inference and `load_model` read.

        Both are written whole before either replaces a file, so a failure leaves the old ones.

        Args:
            prefix: The path of the files without ".json" and ".pdiparams". Folders are made.
            params: A dict like `model.params`. Each is saved in the dtype of the program.
            buffers: A dict like `model.buffers`, which is the default. After training a model with
                batch norm, pass the new ones.
        """
        path, weights = as_path(prefix, "prefix"), self._checked(params, buffers)
        if not ends_in_name(prefix):
            raise error(ValueError, f"prefix must end in a name, as {path / 'model'} does.")
        for name, x in weights.items():
            if not is_readable(x):
                raise error(
                    TypeError,
                    f"the weight {name!r} is traced, or partly held by other processes. Save "
                    "outside jit, and gather it first.",
                )
            check_fits(
                x, jnp.dtype(self._program.weights[name].value.dtype), f"the weight {name!r}"
            )
        write_model(path, self._program, weights)

    def __repr__(self) -> str:
        return summary.summary(self._program, self._declared_params, self._declared_buffers)

    def __reduce__(self) -> tuple[Any, ...]:
        weights = {k: np.asarray(x) for k, x in self._checked(self.params, self.buffers).items()}
        state = {"version": _PICKLE_VERSION, "program": self._program.source, "weights": weights}
        return restore_model, (state,)

    # Unlike a pickle, a copy leaves the weights on their devices.
    def __copy__(self) -> Model:
        return Model(self._program, self.params | self.buffers)

    def __deepcopy__(self, memo: dict[int, Any]) -> Model:
        return Model(self._program, copy.deepcopy(self.params | self.buffers, memo))

    def _checked(self, params: Any, buffers: Any) -> dict[str, Any]:
        buffers = self.buffers if buffers is None else buffers
        weights = checked_weights(params, self._declared_params, "params")
        return weights | checked_weights(buffers, self._declared_buffers, "buffers")

    def _layers(self, paths: Names, name: str) -> set[str]:
        """Every `Op.layer` that is in one of these layers."""
        known = dict.fromkeys(self.layers)
        chosen = {labels.as_layer(x, known, name) for x in labels.as_names(paths, name)}
        layers = {each.layer for each in self._plan.numbers} if chosen else ()
        return {x for x in layers if not chosen.isdisjoint(["", *labels.enclosing(x)])}

    def _check_statistics_stay_frozen(self, layers: set[str]) -> None:
        norms = (norm for norm in self._norms if not norm.ignores_training)
        means = [(norm.layer, self._plan.slot(norm.operands[1])) for norm in norms]
        frozen = {mean: layer for layer, mean in means if layer in layers}
        for layer, mean in means:
            if mean in frozen and layer not in layers:
                raise error(
                    ValueError,
                    f"{frozen[mean]} is frozen, but {layer or '/'} would update the same running "
                    "statistics. A layer has a path for each time that it is called; freeze all.",
                )

    def _read_in(self, layers: set[str]) -> set[int]:
        """The ids that the ops of these layers read."""
        ops = self._plan.numbers
        return {x for each in ops if each.layer in layers for x in each.reads()}


def restore_model(state: Mapping[str, Any]) -> Model:
    """Open a pickle. Stored ones name this function and its module, so neither may be renamed.

    The program's bytes already have the cuts, and the names that `from_paddle` gave the weights.
    """
    if state["version"] != _PICKLE_VERSION:
        raise error(
            ValueError,
            f"this Model was pickled in format {state['version']}, but this release reads only "
            f"format {_PICKLE_VERSION}. Upgrade jaxops.",
        )
    program = parse_program(state["program"])
    if missing := unsupported(program):
        raise error(
            ValueError,
            f"this pickled Model has ops that this release cannot run: {'; '.join(missing)}. "
            "Upgrade jaxops.",
        )
    weights = checked_weights(state["weights"], stored_weights(program), "params")
    hosted = {name: as_host_array(x, f"the weight {name!r}") for name, x in weights.items()}
    return Model(program, jax.device_put(hosted))
