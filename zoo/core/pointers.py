"""Takes an action's logits from tokens: those that it chooses among, or that each have one."""

import logging
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..layers.dense import Dense
from ..layers.inputs import join
from ..layers.tower import ByEntry, Features
from ..spaces.actions import ActionLayout
from ..spaces.flat_actions import action_name
from ..suggestions import suggest
from .options import PerToken, PointsTo

logger = logging.getLogger(__name__)

MakeHead = Callable[[int, int], nn.Module]

MANY = 4  # Smaller numbers agree by chance.
_RECOUNT = "mend actions_per_token, Pad's rows, or a board's layout"


class Span(NamedTuple):
    """A run of a factor's values: `each` for each of an entry's tokens, or for no token."""

    entry: str | None
    each: int
    tokens: int = 1


def find_spans(
    layout: ActionLayout, points_to: PointsTo, per_token: PerToken, counts: Mapping[str, int]
) -> list[list[Span]]:
    """Return each factor's spans of logits. `counts` has the number of tokens, by entry."""
    entries = _by_factor(layout, points_to, "points_to")
    if isinstance(per_token, int):
        each = dict.fromkeys(entries, per_token)
    else:
        each = dict.fromkeys(entries, 1) | _by_factor(layout, per_token, "actions_per_token")
    spans = [[Span(None, factor.width)] for factor in layout.factors]
    for index, k in each.items():
        name, width = layout.names[index], layout.factors[index].width
        if (entry := entries.get(index)) is None:
            raise ValueError(f"actions_per_token names {name!r}: name it in points_to too.")
        if layout.is_per_token[index]:
            raise ValueError(f"{name!r} is in both action_per and points_to: take it out of one.")
        if entry not in counts:
            advice = "Under zoo_auto, make it a set, a graph or a board in `encoders`."
            raise ValueError(
                f"points_to names {entry!r}, for which the network has no tokens. "
                f"{suggest(entry, counts) if counts else 'It has none at all.'} {advice}"
            )
        if (rest := width - k * counts[entry]) < 0:
            raise ValueError(
                f"{name!r} has {width} values, too few for {k} for each of the {counts[entry]} "
                f"tokens of {entry!r}. Give it at least {k * counts[entry]}, or {_RECOUNT}."
            )
        if rest >= max(counts[entry], MANY):
            logger.warning(
                "Of the %d values of %r, %d stand for none of the %d tokens of %r, and may always "
                "be chosen. If you did not mean that, %s.",
                *(width, name, rest, counts[entry], entry, _RECOUNT),
            )
        spans[index] = [Span(entry, k, counts[entry])]
        if rest > 0:
            spans[index].append(Span(None, rest))
    return spans


def _by_factor(layout: ActionLayout, given: PointsTo | PerToken, option: str) -> dict[int, Any]:
    if isinstance(given, Mapping):
        return {layout.one_choice(name, option): value for name, value in given.items()}
    choices = [index for index in layout.choice_places if not layout.is_per_token[index]]
    if len(choices) != 1:
        names = [layout.names[index] for index in choices]
        fix = f"Give a dict by action part, with keys from {names}." if names else "Remove it."
        raise ValueError(
            f"{option}={given!r} is for one discrete choice, and the action {layout.space} has "
            f"{len(choices)}. {fix}"
        )
    return {choices[0]: given}


class PointerHead(ByEntry):
    """Makes each factor's table of blocks: a span of the earlier choice by one of its own.

    No weight's shape depends on the number of tokens.
    """

    is_repeatable = True

    def __init__(
        self, layout: ActionLayout, spans: list[list[Span]], trial: Features, make: MakeHead
    ) -> None:
        super().__init__()
        self.spans = spans
        self._tables: dict[int, list[list[str]]] = {}
        """The keys of the blocks, by factor. A part's first stands for all, if it is per token."""
        notes, first = [], 0
        for index, part in enumerate(layout.parts):
            factors = range(first, first + max(len(part.counts), 1))
            first = factors.stop
            if entry := layout.per_token.get(index):
                name, tokens = action_name(part), trial.tokens[entry].shape[-2]
                # A Box has a row of means and one of spreads.
                rows = 1 if part.is_categorical else layout.factors[factors[0]].size // part.size
                block = Block(
                    Span(None, rows), Span(entry, part.size // tokens, tokens), trial, make
                )
                self._tables[factors[0]] = [[self.add(f"{name}_per_token", block)]]
                each = part.raw_size // tokens
                notes.append(
                    f"{name!r} has {each} of its numbers for each of the {tokens} in {entry!r}"
                )
            else:
                for factor in factors:
                    self._tables[factor] = self._add_table(layout, factor, trial, make)
        for name, (pointing, *rest) in zip(layout.names, spans, strict=True):
            if pointing.entry:
                notes.append(
                    f"{name!r} points to {pointing.entry!r}: {pointing.tokens} tokens with "
                    f"actions_per_token={pointing.each}; other actions: {sum(x.each for x in rest)}"
                )
        self.summary_note = "\n".join(notes)

    def _add_table(
        self, layout: ActionLayout, factor: int, trial: Features, make: MakeHead
    ) -> list[list[str]]:
        name, parent, table = layout.names[factor], layout.factors[factor].parent, []
        for row in [None] if parent is None else self.spans[parent]:
            after = f"_after_{_label(row)}" if row else ""
            blocks = {x: Block(row or Span(None, 1), x, trial, make) for x in self.spans[factor]}
            table.append([self.add(f"{name}_{_label(x)}{after}", blocks[x]) for x in blocks])
        return table

    def score_heads(self, factor: int) -> list[nn.Module]:
        """List the heads that give the outputs of the action's factor with this index."""
        return [self[key].score for row in self._tables[factor] for key in row]  # type: ignore[misc]

    def forward(self, features: Features) -> Tensor:
        tables = [
            torch.cat([join([self[key](features) for key in row]) for row in table], dim=-2)
            for table in self._tables.values()
        ]
        return join([table.flatten(-2) for table in tables])


def _label(span: Span) -> str:
    return "tokens" if span.entry else "rest"


class Block(nn.Module):
    """Scores each pair of a row's token and a column's, given the vector. Either may have none."""

    is_repeatable = True

    def __init__(self, row: Span, column: Span, trial: Features, make: MakeHead) -> None:
        super().__init__()
        self.row, self.column = row, column
        sizes = [trial.tokens[span.entry].shape[-1] if span.entry else 0 for span in (row, column)]
        width, vector_size = max(sizes), trial.vector.shape[-1]
        self.query = Dense(vector_size, width, gain=0.5) if width else None
        self.row_key, self.column_key = (Dense(size, width) if size else None for size in sizes)
        self.score = make(width or vector_size, row.each * column.each)

    def forward(self, features: Features) -> Tensor:
        hidden = features.vector[..., None, None, :]
        if self.query is not None:
            hidden = self.query(hidden)
            if self.row_key is not None:
                hidden = hidden + self.row_key(features.tokens[str(self.row.entry)]).unsqueeze(-2)
            if self.column_key is not None:
                tokens = features.tokens[str(self.column.entry)]
                hidden = hidden + self.column_key(tokens).unsqueeze(-3)
            hidden = hidden.relu()
        scores = self.score(hidden).unflatten(-1, (self.row.each, self.column.each))
        return scores.transpose(-3, -2).flatten(-4, -3).flatten(-2)
