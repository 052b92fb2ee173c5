"""Keeps what a table's absent rows hold out of everything."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from ..layers.tokens import presence
from ..spaces.parts import Part
from ..spaces.presence import RowFlags
from ..spaces.tables import Table
from .constants import constant
from .encoding import encode


def without_absent(tables: Iterable[Table], x: dict[str, Tensor]) -> dict[str, Tensor]:
    """With zeros in their place, so that no NaN there is ever met."""
    for table in tables:
        for part in table.parts if table.present else ():
            if part.name in x and not part.is_categorical:
                x = x | {part.name: torch.where(present_in(table, part, x), x[part.name], 0)}
    return x


def is_present(flags: RowFlags, observation: Any, batch_axes: int) -> Tensor:
    """Return whether each number of the flagged part lies in a row that exists."""
    rows = presence(flags.part, {flags.part.name: encode(flags.part, observation, batch_axes)})
    return rows[..., constant(flags.places, rows.device)]


def present_in(table: Table, part: Part, x: dict[str, Tensor]) -> Tensor:
    """The table's flags, with the axes of this part."""
    assert table.present
    flags = presence(table.present, x)
    before, after = table.first_axis, len(part.shape) - table.first_axis - table.axes
    return flags.reshape(*flags.shape[:-1], *[1] * before, *table.grid, *[1] * after)
