"""The fixed-size form that `Pad` gives to a text: a hash of each word, as flags.

Checkpoints hold what was learned from these numbers, so they never change.
"""

import unicodedata
import zlib
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

WORD_HASHES = "word_hashes"
WORD_BITS = 24


def is_text(space: Any) -> bool:
    """Return whether a space's values are strings, as Text's and MiniGrid's missions are."""
    return getattr(getattr(space, "dtype", None), "kind", "") == "U"


def is_padded_text(space: Any) -> bool:
    return isinstance(space, spaces.Dict) and [*space] == [WORD_HASHES]


@lru_cache(maxsize=1024)  # An instruction lasts a whole episode.
def word_hashes(text: str) -> NDArray[np.uint8]:
    """Return WORD_BITS flags for each word and punctuation mark. No word's are all zero."""
    words = _words(unicodedata.normalize("NFKC", text).casefold())
    hashes = (zlib.crc32(word.encode(errors="replace")) % (2**WORD_BITS - 1) + 1 for word in words)
    packed = b"".join(number.to_bytes(WORD_BITS // 8) for number in hashes)
    return np.unpackbits(np.frombuffer(packed, np.uint8))


def _words(text: str) -> Iterator[str]:
    for is_word, characters in groupby(text, _is_in_a_word):
        run = "".join(characters)
        yield from [run] if is_word else "".join(run.split())


def _is_in_a_word(character: str) -> bool:
    """A wide character, as in Chinese, stands alone, since no space ends a word there."""
    is_wide = unicodedata.east_asian_width(character) == "W"
    return unicodedata.category(character)[0] in "LNM" and not is_wide
