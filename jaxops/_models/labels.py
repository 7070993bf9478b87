"""The names by which users refer to parts of a program: paths of layers, and labels of ops."""

import collections
import difflib
import itertools
from collections.abc import Collection, Iterable, Sequence
from typing import Any, TypeAlias

from jaxops._core.arguments import describe
from jaxops._core.errors import error
from jaxops._models.program import Op, Program

Names: TypeAlias = str | Sequence[str]


def as_names(value: Any, name: str) -> tuple[str, ...]:
    """One string, or several."""
    names = tuple(value) if isinstance(value, (list, tuple, set, frozenset)) else (value,)
    if not all(isinstance(item, str) for item in names):
        raise error(TypeError, f"{name} must be a string or a list of them, got {describe(value)}.")
    return names


def layer_paths(program: Program) -> list[str]:
    """The path of every layer, each after its parent, in the order in which they run."""
    layers = dict.fromkeys(op.layer for op in program.body.walk())
    return list(dict.fromkeys(path for layer in layers for path in enclosing(layer)))


def enclosing(layer: str) -> list[str]:
    """The paths of the layers around an op, outermost first, given its `Op.layer`."""
    paths = itertools.accumulate(f"{part}/" for part in layer.split("/")[:-1])
    return [path for path in paths if path != "/"]


def as_layer(path: str, known: Collection[str], name: str) -> str:
    """A user's path with both its slashes, as `Op.layer` has it. "/", the whole model, gives ""."""
    if path == "/":
        return ""
    full = f"/{path.strip('/')}/"
    if full not in known:
        raise error(ValueError, f"{name} names no layer, got {path!r}.{suggestion(full, known)}")
    return full


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of an error about an unknown name: close matches, and where to look."""
    close = difflib.get_close_matches(name, list(known), cutoff=0.5)
    guess = f" Did you mean {' or '.join(map(repr, close))}?" if close else ""
    return f"{guess} Model.listing() shows the ops and their layers."


def op_labels(program: Program) -> dict[Op, str]:
    """Each op's name and its number among those of that name, such as "softmax:0"."""
    counts: collections.Counter[str] = collections.Counter()
    labels = {}
    for op in program.body.ops:
        labels[op] = f"{op.name}:{counts[op.name]}"
        counts[op.name] += 1
    return labels
