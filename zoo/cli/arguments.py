"""Kinds of command-line values."""

import ast
import json
import math
from argparse import ArgumentTypeError
from collections.abc import Callable
from contextlib import suppress
from typing import Any


def assignment(text: str) -> tuple[str, Any]:
    """KEY=VALUE, where the value is a Python or JSON literal, or else a string."""
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise ArgumentTypeError(f"expected KEY=VALUE, got {text!r}")
    for parse in (ast.literal_eval, json.loads):
        try:
            return key, parse(value)
        except (ValueError, SyntaxError):
            continue
    return key, value


def whole_number(minimum: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.replace("_", "").isdecimal() or int(text) < minimum:
            raise ArgumentTypeError(f"expected a whole number from {minimum} up, got {text!r}")
        return int(text)

    return parse


def positive_number(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise ArgumentTypeError(f"expected a number above 0, got {text!r}")
