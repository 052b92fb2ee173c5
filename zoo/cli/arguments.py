"""Kinds of command-line values."""

import ast
import json
import math
from argparse import ArgumentTypeError
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_WORDS = {"none": None, "inf": math.inf, "-inf": -math.inf, "nan": math.nan}
_MULTIPLES = {"k": "e3", "m": "e6"}


def assignment(text: str) -> tuple[str, Any]:
    """KEY=VALUE, where the value is a Python or JSON literal, or else a string."""
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise ArgumentTypeError(f"expected KEY=VALUE, got {text!r}")
    if value.lower() in _WORDS:
        return key, _WORDS[value.lower()]
    for parse in (ast.literal_eval, json.loads):
        try:
            return key, parse(value)
        except (ValueError, SyntaxError):
            continue
    return key, value


def whole_number(minimum: int, limit: float = math.inf) -> Callable[[str], int]:
    """As 100000, 100_000, 1e5 or 100k."""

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
