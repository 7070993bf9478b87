"""Making a `Model` from Paddle's files, or from a live layer."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path
from typing import Any

from jax import Array

from jaxops._core.arguments import as_flag
from jaxops._core.errors import error, op
from jaxops._models.cutting import cut
from jaxops._models.files import (
    LEGACY,
    PROGRAM,
    WEIGHTS,
    find_program,
    read_arrays,
    read_program,
)
from jaxops._models.labels import Names
from jaxops._models.layer_paths import with_stable_paths
from jaxops._models.model import Model
from jaxops._models.plan import unsupported
from jaxops._models.program import Program
from jaxops._models.program_file import OlderVersionError
from jaxops._models.rewriting import with_statistics_fixed, with_weights_renamed
from jaxops._models.with_paddle import convert, fixed_means, save_layer


@op
def load_model(
    path: str | os.PathLike[str], *, cut_before: Names = (), cut_after: Names = ()
) -> Model:
    """Read what `paddle.jit.save` wrote, as a pure JAX function and its weights.

    It runs no code from the files, and needs no Paddle for those of Paddle 3.3. A legacy
    `.pdmodel` or an older `.json` goes through Paddle's own converter, in another process; `save`
    the result to do that only once.

        model = jaxops.load_model("inference")
        (logits,) = jax.jit(model.apply)(model.params, images)

    Args:
        path: The prefix of the two files, either file, or a folder that holds one model.
        cut_before: Layers or ops before which the model ends, as in `Model.cut`. What is cut off
            may hold ops that jaxops cannot run.
        cut_after: Layers or ops after which it ends.

    Returns:
        The model. With x64 off, 64-bit weights are narrowed to 32 bits.

    Raises:
        FileNotFoundError: If a file is missing.
        ValueError: If a file is damaged or is not Paddle's, or if the program has ops that jaxops
            cannot run. The message lists all such ops.
        ImportError: If the format needs Paddle, and it is not installed.
    """
    source, format_name = find_program(path), "the legacy format"
    if source.suffix != LEGACY:
        try:
            return Model(*_read(source, source, cut_before, cut_after))
        except OlderVersionError:
            format_name = "an older version of the JSON format"
    with tempfile.TemporaryDirectory() as folder:
        convert(source, Path(folder, "model"), format_name)
        converted, is_legacy = Path(folder, f"model{PROGRAM}"), source.suffix == LEGACY
        return Model(*_read(converted, source, cut_before, cut_after, is_legacy=is_legacy))


@op
def from_paddle(
    layer: Any,
    input_spec: Any,
    *,
    keep_mode: bool = False,
    cut_before: Names = (),
    cut_after: Names = (),
) -> Model:
    """A live Paddle layer as a pure JAX function, with a copy of its weights.

    The layer is left unchanged, in the mode that it was in. Weights have their `state_dict` names.

        model = jaxops.from_paddle(layer, [paddle.static.InputSpec([None, 3, 224, 224])])

    Args:
        layer: A `paddle.nn.Layer` that `paddle.jit.save` can save.
        input_spec: For each input, a `paddle.static.InputSpec`, in which None leaves a size open;
            or an example array, which fixes every size.
        keep_mode: Whether to trace the layer in its present mode, and not in eval mode. That
            matters only to Python code that tests `self.training`, as a detector's loss
            does: the model holds the branch that was traced, whatever `apply` is told.
        cut_before: Layers or ops before which the model ends, as in `Model.cut`.
        cut_after: Layers or ops after which it ends.

    Returns:
        The model.

    Raises:
        ValueError: If the layer has ops that jaxops cannot run. The message lists them all.
    """
    keep_mode = as_flag(keep_mode, "keep_mode")
    with tempfile.TemporaryDirectory() as folder:
        known = save_layer(layer, input_spec, Path(folder, "model"), keep_mode)
        shown_as = f"the layer {type(layer).__name__}"
        program, weights = _read(Path(folder, f"model{PROGRAM}"), shown_as, cut_before, cut_after)
    program = with_statistics_fixed(program, fixed_means(layer))
    # Scratch space keeps its name, by which Paddle knows it.
    names = {name: known.get(name, name) if name in weights else name for name in program.weights}
    return Model(with_weights_renamed(program, names), {names[k]: x for k, x in weights.items()})


def _read(
    path: Path, shown_as: Path | str, before: Names, after: Names, *, is_legacy: bool = False
) -> tuple[Program, dict[str, Array]]:
    # The layers of a legacy file are named after its weights, and keep their numbers.
    whole = with_stable_paths(read_program(path, shown_as), renumbers=not is_legacy)
    program = cut(whole, before, after) if before or after else whole
    if missing := unsupported(program):
        raise error(
            ValueError,
            f"{shown_as} has ops that jaxops cannot run: {'; '.join(missing)}. To load what comes "
            f'before one, give its name and number, as in cut_before="{missing[0].split()[0]}:0".',
        )
    return program, read_arrays(path.with_suffix(WEIGHTS), whole, program.weights)
