"""Errors that name the op as the user called it."""

import functools
import inspect
import reprlib
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar, cast

import jax

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Error = TypeVar("_Error", bound=Exception)

_running_op: ContextVar[str | None] = ContextVar("jaxops_running_op", default=None)


def op_name() -> str:
    """The name of the outermost op that is being called."""
    return _running_op.get() or "jaxops"


def error(kind: type[_Error], message: str) -> _Error:
    """An exception whose message starts with the op's name."""
    return kind(f"{op_name()}: {message}")


class _Unquoted(str):
    """An annotation that prints as it was written, without quotes."""

    __repr__ = str.__str__


def _signature_for_help(signature: inspect.Signature) -> inspect.Signature:
    """The signature that `help()` shows, with string annotations unquoted.

    The op's module must postpone its annotations, or else type aliases are printed expanded.
    """

    def unquoted(annotation: Any) -> Any:
        return _Unquoted(annotation) if isinstance(annotation, str) else annotation

    return signature.replace(
        parameters=[
            p.replace(annotation=unquoted(p.annotation)) for p in signature.parameters.values()
        ],
        return_annotation=unquoted(signature.return_annotation),
    )


def _not_a_name(value: Any, signature: inspect.Signature, is_by_position: bool) -> TypeError:
    """The error for a bad `name`. It may be an extra positional argument, so suggest keywords."""
    shown = reprlib.repr(value)
    message = f"name must be a string or None, got {shown}."
    if is_by_position:
        parameters = [p for p in signature.parameters.values() if p.name not in ("self", "name")]
        by_position = ", ".join(p.name for p in parameters if p.kind is not p.KEYWORD_ONLY)
        by_keyword = " or ".join(
            f"{p.name}={shown}" for p in parameters if p.kind is p.KEYWORD_ONLY
        )
        message += f" The arguments before it are ({by_position})."
        message += f" Pass others by keyword: {by_keyword}." if by_keyword else ""
    return error(TypeError, message)


def op(function: _Function) -> _Function:
    """Mark a public op: errors start with its name, and its `name` argument is a named scope."""
    label = function.__qualname__.partition(".__")[0]
    signature = inspect.signature(function)
    positional = [
        parameter.name
        for parameter in signature.parameters.values()
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD
    ]
    name_at = positional.index("name") if "name" in positional else None

    @functools.wraps(function)
    def entry(*args: Any, **kwargs: Any) -> Any:
        scope = args[name_at] if name_at is not None and len(args) > name_at else kwargs.get("name")
        token = _running_op.set(_running_op.get() or label)
        try:
            if scope is None:
                return function(*args, **kwargs)
            if not isinstance(scope, str):
                raise _not_a_name(scope, signature, is_by_position="name" not in kwargs)
            with jax.named_scope(scope):
                return function(*args, **kwargs)
        finally:
            _running_op.reset(token)

    entry.__signature__ = _signature_for_help(signature)  # type: ignore[attr-defined]
    return cast(_Function, entry)
