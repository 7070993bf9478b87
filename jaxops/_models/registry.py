"""The table of translations, and the check of an op against its translation."""

import dataclasses
import functools
import importlib
import inspect
import pkgutil
import sys
import typing
from collections.abc import Callable, Collection, Container, Mapping
from typing import Any, TypeVar

from jaxops._models import translations
from jaxops._models.operands import AS_DATA, AS_NOTHING, AS_SHAPE, Passing
from jaxops._models.optional_operands import OPTIONAL_OPERANDS
from jaxops._models.program import Op

_Function = TypeVar("_Function", bound=Callable[..., Any])
# Runs an op's translation on some operands.
Translate = Callable[[Op, list[Any]], Any]


@dataclasses.dataclass(frozen=True)
class Translation:
    """A function that runs one kind of op. See `translates`."""

    function: Callable[..., Any]
    ignores: Collection[str]
    accepts: Mapping[str, Container[Any]]
    results: int | None
    writes: Mapping[int, int]

    @functools.cached_property
    def _parameters(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.function).parameters.values())

    @functools.cached_property
    def keywords(self) -> dict[str, bool]:
        """Each keyword of the function, and whether it is required."""
        return {p.name: p.default is p.empty for p in self._parameters if p.kind is p.KEYWORD_ONLY}

    @functools.cached_property
    def _operands(self) -> list[inspect.Parameter]:
        return [p for p in self._parameters if p.kind is not p.KEYWORD_ONLY]

    @functools.cached_property
    def _operand_counts(self) -> range:
        fixed = [p for p in self._operands if p.kind is not p.VAR_POSITIONAL]
        most = len(fixed) if fixed == self._operands else sys.maxsize - 1
        return range(sum(p.default is p.empty for p in fixed), most + 1)

    @functools.cached_property
    def _passings(self) -> list[tuple[str, Passing]]:
        return [(p.name, _passing(p.annotation) or AS_DATA) for p in self._operands]

    def operand(self, position: int) -> tuple[str, Passing]:
        """The name of an operand, and how to pass it."""
        return self._passings[min(position, len(self._passings) - 1)]

    def reads(self, position: int) -> bool:
        """Whether anything is read of an operand."""
        return position >= len(self._passings) or self._passings[position][1] is not AS_NOTHING

    def reads_value(self, position: int) -> bool:
        """Whether more is read of an operand than its shape and dtype."""
        return self.operand(position)[1] not in (AS_SHAPE, AS_NOTHING)

    def needs(self, op: Op, position: int) -> bool:
        """Whether an operand must have a value."""
        optional = OPTIONAL_OPERANDS.get(op.name.removesuffix("_"), ())
        return position not in optional and self.reads(position)

    def refusals(self, op: Op, used: Container[int], scratch: Container[int]) -> list[str]:
        """Why it cannot run this op, given the ids that are read, and those without a value."""
        given, known = op.attributes, {*self.keywords, *self.ignores, *self.accepts} - {"run"}
        reasons = [f"with the attribute {name}" for name in given if name not in known]
        reasons += [
            f"without the attribute {name}"
            for name, is_required in self.keywords.items()
            if is_required and name not in (*given, "run")
        ]
        reasons += [
            f"with {name}={given[name]!r}"
            for name, values in self.accepts.items()
            if name in given and given[name] not in values
        ]
        if len(op.operands) not in self._operand_counts:
            reasons.append(f"with {len(op.operands)} operands")
        else:
            reasons += [
                f"without its operand {self.operand(i)[0]}"
                for i, x in enumerate(op.operands)
                # A loop hands on the scratch space of a recurrent layer.
                if (not x or (x in scratch and not (op.blocks and i))) and self.needs(op, i)
            ]
        first_missing = len(op.results) if self.results is None else self.results
        missing = enumerate(op.results[first_missing:], first_missing)
        return reasons + [f"whose result {i} is read" for i, x in missing if x.id in used]


def _passing(annotation: Any) -> Passing | None:
    """The `Passing` in an annotation, which may also allow None."""
    for part in typing.get_args(annotation):
        if found := part if isinstance(part, Passing) else _passing(part):
            return found
    return None


_TRANSLATIONS: dict[str, Translation] = {}
# The names that were given to `translates`, as opposed to the in-place forms that it adds.
_NAMED: set[str] = set()


def translates(
    *names: str,
    ignores: Collection[str] = (),
    accepts: Mapping[str, Container[Any]] | None = None,
    results: int | None = 1,
    writes: Mapping[int, int] | None = None,
) -> Callable[[_Function], _Function]:
    """Register a function as the translation of the ops with these names.

    It takes the op's operands by position, as their annotations from `operands.py` say, and its
    attributes by keyword. The keyword `run` gets the `Run`. An op with any other attribute is
    refused when the model is loaded. It returns its result, or a tuple of several; a Python list is
    one result. Each op also gets its in-place form, whose name ends in "_". An operand that may be
    absent must be listed in `optional_operands.py`.

    Args:
        *names: The ops' names.
        ignores: Attributes that change no result.
        accepts: For some attributes, the only values that are translated.
        results: How many of the op's first results it returns, or None for all. A program that
            reads a later one is refused.
        writes: For each result that overwrites an operand, that operand's position. Naming this
            replaces the in-place form.
    """

    def register(function: _Function) -> _Function:
        translation = Translation(function, ignores, accepts or {}, results, writes or {})
        for name in names:
            assert name not in _NAMED, f"{name} has two translations"
            _NAMED.add(name)
            _TRANSLATIONS[name] = translation
            if writes is None and f"{name}_" not in _NAMED:
                _TRANSLATIONS[f"{name}_"] = dataclasses.replace(translation, writes={0: 0})
        return function

    return register


def import_translations() -> Mapping[str, Translation]:
    """Import every module of translations, and return the table.

    It is not cached, since `gradients.py` calls it while that module is itself being imported.
    """
    for module in pkgutil.iter_modules(translations.__path__, f"{translations.__name__}."):
        importlib.import_module(module.name)
    return _TRANSLATIONS


@functools.cache
def all_translations() -> Mapping[str, Translation]:
    """The translations by name. They are imported when the first model is loaded."""
    return import_translations()
