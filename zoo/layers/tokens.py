"""What the networks for sets, graphs and boards share: they give a token for each thing."""

import logging
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..spaces.parts import IntegerPart, Part
from ..spaces.tables import Table, tables_in
from .dense import Dense, DenseLayers
from .inputs import Inputs, join
from .tower import ByEntry, Features, Tower, vector_of

logger = logging.getLogger(__name__)

# Below this, another entry may well be as long as a table by chance.
_TELLING_COUNT = 8


def as_tokens(table: Table, x: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
    """Return the table as `[..., count, size]`, with absent tokens zero, and which are present."""
    values = join([by_token(table, part, x[part.name]) for part in table.parts])
    if table.present is None:
        return values, torch.ones_like(values[..., 0], dtype=torch.bool)
    present = presence(table.present, x)
    return torch.where(present[..., None], values, 0), present


def by_token(table: Table, part: Part, values: Tensor) -> Tensor:
    rows = values.shape[: -len(part.shape)]
    if isinstance(part, IntegerPart):
        owners, slots = (values.new_tensor(array) for array in part.one_hot.one_hot_slots)
        values = values.reshape(*rows, part.size) + values.new_tensor(part.starts)
        values = (values[..., owners] == slots).float()
    elif table.first_axis:
        before = math.prod(part.shape[: table.first_axis])
        values = values.reshape(*rows, before, table.count, table.size_in(part) // before)
        values = values.transpose(-3, -2)
    return values.reshape(*rows, table.count, table.size_in(part))


def presence(flags: Part, x: dict[str, Tensor]) -> Tensor:
    values = x[flags.name].flatten(-len(flags.shape))
    is_one_hot = flags.is_categorical and not isinstance(flags, IntegerPart)
    return (values[..., 1::2] if is_one_hot else values) > 0.5


class TokenEncoder(nn.Module):
    """The base of a table's encoder. Its `forward(x, context)` goes from `embed` to `finish`."""

    _previous: Sequence[Part] = ()
    """The parts of the previous action that have numbers for each token."""

    def __init__(self, table: Table, width: int) -> None:
        super().__init__()
        self.table, self.size = table, 2 * width + 1
        self.own = Dense(table.size, width, gain=2**0.5)
        self.context: nn.Linear | None = None
        self.mix = Dense(width, width)
        self.norm = nn.LayerNorm(width)

    def reads(self, part: Part) -> bool:
        is_own_action = part.action_per == self.table.entry
        return is_own_action or any(part in table.reads for table in tables_in(self.modules()))

    def inform(self, others: Inputs, size: int) -> None:
        """Make room for a context: `size` numbers, which stand for the other inputs."""
        if size:
            self.context = nn.Linear(size, self.own.out_features, bias=False)
        entry, count = self.table.entry, self.table.count
        self._previous = [x for x in others.whole if x.action_per == entry and not x.size % count]
        if self._previous:
            each = sum(part.size for part in self._previous) // count
            self.previous_action = nn.Linear(each, self.own.out_features, bias=False)
        if count < _TELLING_COUNT:
            return
        for part in others:
            is_index = part.counts.tolist() == [self.table.count]
            if (is_index or part.raw_shape == (self.table.count,)) and not part.is_previous:
                logger.warning(
                    "%r has a value for each of the %d things in %r, but is read as a fact about "
                    "them all. If its values belong to them, make it a column of that entry. If "
                    "it flags those that exist, name it in the option `present`.",
                    part.name,
                    self.table.count,
                    self.table.entry,
                )

    def embed(self, x: dict[str, Tensor], context: Tensor | None) -> tuple[Tensor, Tensor]:
        """Embed each token from its own numbers and the context, and return which are present."""
        values, present = as_tokens(self.table, x)
        hidden = self.own(values)
        if self._previous:
            rows = [torch.unflatten(x[p.name], -1, (self.table.count, -1)) for p in self._previous]
            hidden = hidden + self.previous_action(join(rows))
        if self.context is not None:
            hidden = hidden + self.context(context)[..., None, :]
        return self.mix(hidden.relu()), present

    def finish(self, tokens: Tensor, present: Tensor) -> Features:
        """Pool the present tokens into their mean, their maximum and the log of their number."""
        tokens, flags = self.norm(tokens), present[..., None]
        count = flags.sum(-2).to(tokens.dtype)
        mean = (tokens * flags).sum(-2) / count.clamp(min=1)
        most = torch.where(count > 0, tokens.masked_fill(~flags, -torch.inf).amax(-2), 0)
        return Features(join([mean, most, count.log1p()]), {self.table.entry: tokens})


class TokenTower(Tower):
    """Runs the encoders, with the inputs that none of them reads as context. Then dense layers."""

    is_repeatable = True

    def __init__(
        self,
        inputs: Inputs,
        encoders: Sequence[TokenEncoder],
        hiddens: Sequence[int],
        activation: str | None,
    ) -> None:
        super().__init__(inputs)
        _, self.others = inputs.split(lambda part: any(encoder.reads(part) for encoder in encoders))
        self.encoders = ByEntry()
        for encoder in encoders:
            encoder.inform(self.others, self.others.size)
            self.encoders.add(encoder.table.entry, encoder)
        size = self.others.size + sum(encoder.size for encoder in encoders)
        self.add_trunk("layers", DenseLayers(size, hiddens, activation))

    def encode(self, x: dict[str, Tensor]) -> Features:
        context = self.others.flatten(x) if self.others else None
        return gather([*(encoder(x, context) for encoder in self.encoders.values()), context])


def gather(encoded: Sequence[Tensor | Features | None]) -> Features:
    """Join the encoders' vectors side by side, and collect all their tokens."""
    vector = join([vector_of(features) for features in encoded if features is not None])
    with_tokens = [features for features in encoded if isinstance(features, Features)]
    return Features(
        vector, {key: x for features in with_tokens for key, x in features.tokens.items()}
    )
