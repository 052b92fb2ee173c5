"""Kinds of command-line values."""

import ast
import json
import math
from argparse import ArgumentTypeError
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .errors import UsageError

_CONSTANTS: dict[str, Any] = {"true": True, "false": False, "none": None, "null": None}
_CONSTANTS |= {"inf": math.inf, "infinity": math.inf, "nan": math.nan}
_LIKE_BOOLEANS = {"yes", "no", "on", "off"}
_MULTIPLES = {"k": "e3", "m": "e6"}


class Word(str):
    """A value that was typed with no quotes and is no literal. It may or may not mean text."""

    __slots__ = ()


class _ReadConstants(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.expr:
        name = node.id.lower()
        return ast.Constant(_CONSTANTS[name]) if name in _CONSTANTS else node


def assignment(text: str) -> tuple[str, Any]:
    """Parse KEY=VALUE, where the value is a Python or JSON literal, or else a `Word`."""
    key, equals, value = (piece.strip() for piece in text.partition("="))
    if not (key and equals):
        raise ArgumentTypeError(f"expected KEY=VALUE, got {text!r}")
    with suppress(ValueError):
        return key, json.loads(value)
    with suppress(ValueError, SyntaxError, TypeError):
        return key, ast.literal_eval(_ReadConstants().visit(ast.parse(value, mode="eval")))
    return key, Word(value)


def plain(value: Any) -> Any:
    """Return the value, with a `Word` as an ordinary string, which is what a run stores."""
    return str(value) if isinstance(value, Word) else value


def require_unambiguous(key: str, value: Any, kind: Any = None) -> None:
    """Refuse a word that would count as true, whatever it says. `kind` is the setting's type."""
    if not isinstance(value, Word) or kind is str:
        return
    if kind is bool:
        raise UsageError(f"The setting {key!r} takes true or false, not {value!r}.")
    if value.lower() in _LIKE_BOOLEANS:
        raise UsageError(
            f"{key}={value} is ambiguous. Write true or false, or for the text, "
            f"""{key}='"{value}"'."""
        )


def whole_number(minimum: int, limit: float = math.inf) -> Callable[[str], int]:
    """Return a parser of whole numbers in a range, written as 100000, 100_000, 1e5 or 100k."""

    def parse(text: str) -> int:
        with suppress(ValueError):
            number = float(text[:-1] + _MULTIPLES.get(text[-1:].lower(), text[-1:]))
            if number.is_integer() and minimum <= number < limit:
                return int(number)
        end = "up" if limit == math.inf else f"to {limit - 1}"
        raise ArgumentTypeError(f"expected a whole number from {minimum} {end}, got {text!r}")

    return parse


def positive_number(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise ArgumentTypeError(f"expected a number above 0, got {text!r}")
