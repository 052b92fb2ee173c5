"""An encoder for a text from `Pad`, which needs no vocabulary."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.compiler import is_exporting

from ..spaces.parts import Part
from ..spaces.text import WORD_BITS, WORD_HASHES
from .inputs import Inputs

_BYTES = WORD_BITS // 8


class Text(nn.Module):
    """A vector for each word, and a GRU that reads them in order.

    A word's vector is the sum of one for each byte of its hash, so that a small table tells
    thousands of words apart (Svenstrup et al., 2017).
    """

    is_repeatable = True

    def __init__(self, inputs: Inputs, size: PositiveInt = 32) -> None:
        super().__init__()
        [part] = inputs
        self.name, self.limit = part.name, part.size // WORD_BITS
        self.words = nn.Embedding(_BYTES * 256, size)
        self.gru = nn.GRU(size, size, batch_first=True)
        self.norm = nn.LayerNorm(size)
        self.place_values: Tensor
        self.offsets: Tensor
        self.register_buffer("place_values", 2 ** torch.arange(7, -1, -1), persistent=False)
        self.register_buffer("offsets", 256 * torch.arange(_BYTES), persistent=False)

    @staticmethod
    def reads(part: Part) -> bool:
        """Return whether the part is a text from `Pad`."""
        return part.path[-1:] == (WORD_HASHES,) and len(part.shape) == 1

    def forward(self, x: dict[str, Tensor]) -> Tensor:
        flags = x[self.name]
        bits = flags.reshape(-1, self.limit, WORD_BITS) > 0.5
        lengths = bits.any(-1).sum(-1)
        if not is_exporting() and len(bits):  # Most texts are far shorter than the limit.
            bits = bits[:, : max(int(lengths.max()), 1)]
        hashes = (torch.unflatten(bits, -1, (_BYTES, 8)) * self.place_values).sum(-1)
        states, _ = self.gru(self.words(hashes + self.offsets).sum(-2))
        last = (lengths - 1).clamp(min=0)[:, None, None].expand(-1, 1, states.shape[-1])
        return self.norm(states.gather(1, last)).reshape(*flags.shape[:-1], states.shape[-1])
