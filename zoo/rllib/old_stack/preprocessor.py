"""What the old stack's preprocessor does to observations, unless it is switched off."""

import logging
from typing import Any

import tree
from ray.rllib.models.preprocessors import (
    AtariRamPreprocessor,
    GenericPixelPreprocessor,
    get_preprocessor,
)
from ray.rllib.utils.spaces.space_utils import get_original_space

from ...spaces.masks import Mask
from ...spaces.parts import Part, Path, Space, observation_parts, parts_of, unsorted_keys

logger = logging.getLogger(__name__)

_SWITCH_OFF = (
    "Remove any observation_filter. Then set the model with zoo.configure(config, name), or add "
    "config.experimental(_disable_preprocessor_api=True)"
)


def ram_parts(model_space: Space) -> list[Part]:
    """Return the parts that the preprocessor, if it is on, turns into (x - 128) / 128."""
    original = get_original_space(model_space)
    parts = [] if original is model_space else parts_of(original)
    return [part for part in parts if get_preprocessor(part.space) is AtariRamPreprocessor]


class Flattening:
    """Finds the environment's own space, refuses what is lost, and undoes what can be undone."""

    def __init__(self, model_space: Space) -> None:
        self.original_space: Space = get_original_space(model_space)
        self.rescaled: set[Path] = set()
        if self.original_space is model_space:
            return
        if keys := unsorted_keys(self.original_space):
            raise ValueError(
                f"The Dict observation space has the key order {keys}, but RLlib's preprocessor "
                f"writes observations in the order {sorted(keys)}, and so mixes up the entries. "
                f"Declare the keys in sorted order, or switch it off. {_SWITCH_OFF}."
            )
        for part in observation_parts(self.original_space):
            if get_preprocessor(part.space) is GenericPixelPreprocessor:
                raise ValueError(
                    f"RLlib's preprocessor takes {part.name!r}, of shape {part.shape}, for an "
                    f"Atari screen, and crops and shrinks it. {_SWITCH_OFF}."
                )
        for part in ram_parts(model_space):
            self.rescaled.add(part.path)
            logger.warning(
                "RLlib's preprocessor takes %r, of shape (128,), for Atari RAM, and rescales "
                "it. The model undoes that, which is wrong if an observation filter runs in "
                "between. %s.",
                part.name,
                _SWITCH_OFF,
            )

    def undo(self, observation: Any, mask: Mask | None) -> Any:
        def restore(path: Path, value: Any) -> Any:
            if path not in self.rescaled:
                return value
            restored = value * 128 + 128
            # RLlib's padding and dummy batch are zeros that were never rescaled, so are 128 now.
            return restored % 128 if mask and mask.holds(path) else restored

        return tree.map_structure_with_path(restore, observation) if self.rescaled else observation
