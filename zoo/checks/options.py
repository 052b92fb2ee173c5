"""Tells a caller's mistake in the options from a fault of the model."""

import logging
import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

import tree

from ..suggestions import suggest
from .building.builder import Builder, ModuleBuilder

logger = logging.getLogger(__name__)

_ALIKE = 0.8


def require_options_taken(builder: Any) -> None:
    """Refuse an option that a ModelV2 does not take, for which RLlib would drop them all."""
    if isinstance(builder, ModuleBuilder):
        return
    reads_its_config = "custom_model_config" in builder.known_options
    for key in builder.refused_options():
        if key not in builder.known_options and (not reads_its_config or _meant(builder, key)):
            advice = suggest(key, builder.named_options())
            raise ValueError(f"{builder.name} has no option {key!r}. {advice}")


def blame_options(builder: Builder, error: Exception, is_from_zoo: bool) -> None:
    """Raise a ValueError if an option is why the model could not be built."""
    named = [key for key in builder.options if re.search(rf"\b{re.escape(key)}\b", str(error))]
    if builder.is_zoo:
        values = [x for x in tree.flatten(builder.options) if isinstance(x, str)]
        is_named = named or any(repr(value) in str(error) for value in values)
        if is_named and is_from_zoo and isinstance(error, ValueError):
            raise error
        return
    unknown = [key for key in builder.options if key not in builder.known_options]
    meant = {key: word for key in unknown if (word := _meant(builder, key))}
    mistaken = [key for key in unknown if key in meant or key in named]
    corrected = {key: x for key, x in builder.options.items() if key not in mistaken}
    corrected |= {word: builder.options[key] for key, word in meant.items()}
    if mistaken and builder.can_build(corrected):
        advice = f"Did you mean {meant[mistaken[0]]!r}?" if mistaken[0] in meant else "Remove it."
        raise ValueError(f"{builder.name} has no option {mistaken[0]!r}. {advice}") from error


def notes_on_options(builder: Builder) -> Iterator[str]:
    """Note the options that the model seems not to read. It may hand them to other code."""
    for key in [] if builder.is_zoo else builder.options:
        if key not in builder.known_options and (word := _meant(builder, key)):
            note = f"{builder.name} seems to have no option {key!r}. Did you mean {word!r}?"
            logger.warning(note)
            yield note


def _meant(builder: Builder, key: str) -> str | None:
    unused = sorted(builder.known_options - builder.options.keys())
    return next(iter(get_close_matches(key, unused, n=1, cutoff=_ALIKE)), None)
