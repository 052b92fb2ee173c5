"""An encoder for a text from `Pad`, which needs no vocabulary."""

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.compiler import is_compiling

from ..spaces.parts import Part
from ..spaces.text import WORD_BITS, WORD_HASHES
from .inputs import Inputs
from .recurrent import GRU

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
        self.words = nn.Parameter(torch.randn(_BYTES * 256, size))
        self.gru = GRU(size, size)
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
        bits = flags.reshape(-1, self.limit, _BYTES, 8)
        if flags.is_cpu and not is_compiling() and len(bits):
            texts, places = _distinct(bits)
            features = self._read(texts)[places]
        else:
            features = self._read(((bits > 0.5) * self.place_values).sum(-1))
        return features.reshape(*flags.shape[:-1], features.shape[-1])

    def _read(self, hashes: Tensor) -> Tensor:
        """Return the GRU's state after the last word of each text."""
        words = nn.functional.embedding(hashes + self.offsets, self.words).sum(-2)
        states, _ = self.gru(words, {"h": torch.zeros_like(words[:, 0])})
        last = ((hashes.sum(-1) > 0).sum(-1) - 1).clamp(min=0)
        return self.norm(states.gather(1, last[:, None, None].expand_as(states[:, :1]))[:, 0])


def _distinct(bits: Tensor) -> tuple[Tensor, Tensor]:
    """Return the distinct texts as bytes, cut after the longest, and each row's place among them.

    Most texts are far shorter than the limit, and stay the same for many steps.
    """
    hashes = np.packbits((bits > 0.5).numpy()).reshape(bits.shape[:-1])
    texts: dict[bytes, int] = {}
    places = [texts.setdefault(row.tobytes(), len(texts)) for row in hashes]
    distinct = np.frombuffer(b"".join(texts), np.uint8).reshape(-1, *hashes.shape[1:])
    longest = max(distinct.any(axis=(0, 2)).sum(), 1)
    return torch.from_numpy(distinct[:, :longest].astype(np.int64)), torch.tensor(places)
