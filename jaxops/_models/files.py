"""A model's two files: finding them, reading them, and replacing them safely."""

import contextlib
import os
import tempfile
from collections.abc import Container, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import jax
from jax import Array

from jaxops._core.arguments import as_host_array, describe
from jaxops._core.errors import error
from jaxops._models.program import Program, Value
from jaxops._models.program_file import MAX_FILE_BYTES, parse_program
from jaxops._models.rewriting import encode_program
from jaxops._models.weights_file import find_weights, read_weight, write_weights

PROGRAM, LEGACY, WEIGHTS, PICKLE = ".json", ".pdmodel", ".pdiparams", ".pdparams"


def as_path(path: Any, name: str) -> Path:
    """A path, with "~" expanded."""
    if not isinstance(path, (str, bytes, os.PathLike)):
        hint = " For a live layer, use jaxops.from_paddle." if hasattr(path, "sublayers") else ""
        raise error(TypeError, f"{name} must be a path, got {describe(path)}.{hint}")
    return Path(os.path.expanduser(os.fsdecode(path)))


def ends_in_name(path: Any) -> bool:
    """Whether it can be a prefix. `Path` would drop the last slash, which says that it cannot."""
    return os.path.basename(os.fsdecode(path)) not in ("", ".", "..")


def _prefix(path: Path) -> str:
    """A prefix may hold dots of its own, so only Paddle's suffixes are taken off."""
    return str(path.with_suffix("") if path.suffix in (PROGRAM, LEGACY, WEIGHTS) else path)


def find_program(given: Any) -> Path:
    """The `.json`, or else the `.pdmodel`, of a prefix, a file, or a folder of one model."""
    path = as_path(given, "path")
    if path.is_dir() and not ends_in_name(given):  # "best/" is never the prefix of "best.json".
        return _only_program(path)
    if path.suffix in (PROGRAM, LEGACY) and path.is_file():
        return path
    prefixes = (str(path), _prefix(path))
    for candidate in (Path(prefix + suffix) for prefix in prefixes for suffix in (PROGRAM, LEGACY)):
        if candidate.is_file():
            return candidate
    if path.is_dir():
        return _only_program(path)
    if path.suffix == PICKLE or Path(f"{path}{PICKLE}").is_file():
        raise _is_pickled(path)
    expected = f"paddle.jit.save writes a program, {PROGRAM} or {LEGACY}, and weights, {WEIGHTS}"
    if path.exists() and path.suffix != WEIGHTS:
        raise error(ValueError, f"{path} is not a saved model: {expected}.")
    raise error(FileNotFoundError, f"there is no program {_prefix(path)}{PROGRAM}: {expected}.")


def _only_program(folder: Path) -> Path:
    files = sorted(path for path in folder.iterdir() if path.is_file())
    programs = {path.stem: path for path in files if path.suffix == LEGACY}
    programs |= {path.stem: path for path in files if path.suffix == PROGRAM and _is_program(path)}
    if len(programs) > 1:
        names = ", ".join(path.name for path in programs.values())
        raise error(ValueError, f"{folder} holds several models: {names}. Give the path of one.")
    if programs:
        return programs.popitem()[1]
    if pickles := [path for path in files if path.suffix == PICKLE]:
        raise _is_pickled(pickles[0])
    raise error(FileNotFoundError, f"{folder} holds no Paddle program, {PROGRAM} or {LEGACY}.")


def _is_program(path: Path) -> bool:
    """Published folders also hold settings and vocabularies in JSON."""
    if path.with_suffix(WEIGHTS).is_file():
        return True
    with path.open("rb") as file:
        return b'"base_code"' in file.read(256).replace(b"\0", b"")  # UTF-16 too.


def _is_pickled(path: Path) -> ValueError:
    return error(
        ValueError,
        f"{path} is what paddle.save writes: a pickle ({PICKLE}), which has no program and could "
        "run code. If you trust it, build its layer in Paddle, call "
        "layer.set_state_dict(paddle.load(path)), and use jaxops.from_paddle(layer, input_spec).",
    )


@contextlib.contextmanager
def _naming(what: Path | str) -> Iterator[None]:
    try:
        yield
    except ValueError as failure:
        raise error(type(failure), f"cannot load {what}: {failure}.") from None


def read_program(path: Path, shown_as: Path | str) -> Program:
    """The program in a file. An error names `shown_as`, since the file may be a temporary one."""
    with _naming(shown_as):
        if (size := path.stat().st_size) > MAX_FILE_BYTES:
            raise ValueError(
                f"{size} bytes are too large for a program; the limit is {MAX_FILE_BYTES}"
            )
        return parse_program(path.read_bytes())


def stored_weights(program: Program) -> dict[str, Value]:
    """What the file of weights holds."""
    return {name: weight.value for name, weight in program.weights.items() if weight.is_stored}


def read_arrays(path: Path, program: Program, wanted: Container[str]) -> dict[str, Array]:
    """The wanted weights on the default device. Only one at a time is also held by NumPy."""
    declared, arrays = stored_weights(program), {}
    if not declared:  # Paddle then writes no file.
        return {}
    if not path.is_file():
        raise error(FileNotFoundError, f"the program has weights, but there is no file {path}.")
    with path.open("rb") as file:
        with _naming(path):
            offsets = find_weights(file, declared)
        for name in (name for name in offsets if name in wanted):
            array = read_weight(file, offsets[name], declared[name])
            array = as_host_array(array, f"the weight {name!r} in {path}")
            arrays[name] = jax.block_until_ready(jax.device_put(array))
    return arrays


def write_model(path: Path, program: Program, weights: Mapping[str, Any]) -> None:
    """Write both files whole under other names, and only then move them into place."""
    prefix, declared = _prefix(path), stored_weights(program)
    targets = [Path(prefix + suffix) for suffix in ([WEIGHTS] if declared else []) + [PROGRAM]]
    if folders := [target for target in targets if target.is_dir()]:
        raise error(IsADirectoryError, f"{folders[0]} is a folder.")
    parent = targets[0].parent
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".saving-", dir=parent) as folder:
        if declared:
            with _durable(Path(folder, WEIGHTS)) as file:
                write_weights(file, weights, declared)
        with _durable(Path(folder, PROGRAM)) as file:
            file.write(encode_program(program))
        for target in targets:
            os.replace(Path(folder, target.suffix), target)


@contextlib.contextmanager
def _durable(path: Path) -> Iterator[BinaryIO]:
    with path.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())
