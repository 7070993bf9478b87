"""Load a saved Paddle model, print its summary, and compare its outputs with Paddle's own.

    python examples/load_model.py inference --shape x=1,3,48,320

Inputs are random unless an .npz file gives them by name. Without Paddle, the model only runs.
"""

import argparse
import importlib.util
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np

import jaxops


def make_inputs(model: jaxops.Model, options: argparse.Namespace) -> list[np.ndarray]:
    """The given arrays, and random ones for the other inputs."""
    rng = np.random.default_rng(0)
    arrays = dict(np.load(options.inputs)) if options.inputs else {}
    shapes = dict(options.shape)
    if unknown := {*arrays, *shapes} - set(model.inputs):
        raise ValueError(f"the inputs are {list(model.inputs)}, not {sorted(unknown)}.")
    for name, spec in model.inputs.items():
        if name in arrays:
            continue
        free = (1 if axis == 0 else options.size for axis in range(len(spec.shape)))
        default = [n if size is None else size for size, n in zip(spec.shape, free, strict=True)]
        # Ids of 0 and 1 are in range for almost any table.
        draw = 2 * rng.random(shapes.get(name, default))
        arrays[name] = np.asarray(draw > 1 if spec.dtype == "bool" else draw).astype(spec.dtype)
    return [arrays[name] for name in model.inputs]


def run_in_paddle(model: jaxops.Model, path: Path, inputs: list[np.ndarray]) -> list[np.ndarray]:
    """The outputs of Paddle Inference, from the original files."""
    from paddle import inference

    is_file = path.suffix in (".json", ".pdmodel", ".pdiparams")
    prefix = path.with_suffix("") if is_file else path
    candidates = [path, Path(f"{prefix}.json"), Path(f"{prefix}.pdmodel")]
    candidates += [*path.glob("*.json"), *path.glob("*.pdmodel")]
    programs = [x for x in candidates if x.suffix in (".json", ".pdmodel") and x.is_file()]
    program = max(programs, key=lambda x: x.with_suffix(".pdiparams").is_file())
    with tempfile.NamedTemporaryFile() as empty:  # It wants a file even if there are no weights.
        weights = program.with_suffix(".pdiparams") if model.params or model.buffers else empty.name
        config = inference.Config(str(program), str(weights))
        config.disable_glog_info()
        config.disable_onednn()
        config.switch_ir_optim(False)
        predictor = inference.create_predictor(config)
    for (name, spec), x in zip(model.inputs.items(), inputs, strict=True):
        predictor.get_input_handle(name).copy_from_cpu(x.astype(spec.dtype, order="C"))
    predictor.run()
    return [predictor.get_output_handle(x).copy_to_cpu() for x in predictor.get_output_names()]


def relative_difference(got: np.ndarray, want: np.ndarray) -> float:
    """The largest difference, over the largest finite value. Shapes that differ give infinity."""
    if got.shape != want.shape:
        return np.inf
    got, want = got.astype(complex), want.astype(complex)
    differs = (got != want) & ~(np.isnan(got) & np.isnan(want))
    scale = np.abs(want[np.isfinite(want)]).max(initial=0) or 1
    return float(np.abs(got[differs] - want[differs]).max(initial=0) / scale)


def named_shape(text: str) -> tuple[str, list[int]]:
    """Read "x=1,3"."""
    name, _, sizes = text.rpartition("=")
    return name, [int(size) for size in sizes.split(",") if size]


def main(arguments: list[str] | None = None) -> int:
    """Returns 1 if an output differs from Paddle's by more than the tolerance."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("path", type=Path, help="the prefix, either file, or their folder")
    parser.add_argument("--inputs", help="an .npz file of inputs by name")
    parser.add_argument(
        "--shape", type=named_shape, action="append", default=[], help="an input's, as x=1,3,32,32"
    )
    parser.add_argument("--size", type=int, default=32, help="of free axes other than the batch")
    parser.add_argument(
        "--tolerance", type=float, default=1e-3, help="relative to the largest value"
    )
    parser.add_argument("--eager", action="store_true", help="for sizes that depend on values")
    parser.add_argument("--no-paddle", action="store_true", help="leave out the comparison")
    options = parser.parse_args(arguments)
    try:
        model = jaxops.load_model(options.path)
        print(model)
        inputs = make_inputs(model, options)
        apply = model.apply if options.eager else jax.jit(model.apply)
        with jax.default_matmul_precision("highest"):
            outputs = apply(model.params, *inputs, key=jax.random.key(0))
    except (OSError, ImportError, ValueError, TypeError) as failure:
        parser.exit(2, f"{failure}\n")
    for i, y in enumerate(outputs):
        print(f"output {i}: {y.dtype}{list(y.shape)}")
    if options.no_paddle or not importlib.util.find_spec("paddle"):
        print("Not compared with Paddle, which `pip install paddlepaddle` provides.")
        return 0
    pairs = zip(outputs, run_in_paddle(model, options.path, inputs), strict=True)
    differences = [relative_difference(np.asarray(got), want) for got, want in pairs]
    for i, difference in enumerate(differences):
        print(f"output {i} differs from Paddle's by {difference:.1e} of its largest value")
    return 0 if all(difference <= options.tolerance for difference in differences) else 1


if __name__ == "__main__":
    sys.exit(main())
