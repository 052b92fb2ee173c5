"""Does to a batch what the old stack's preprocessor did to each observation."""

import logging
from collections.abc import Mapping
from typing import Any

import tree
from gymnasium import spaces
from ray.rllib.models import ModelCatalog
from ray.rllib.models.preprocessors import GenericPixelPreprocessor, get_preprocessor
from ray.rllib.utils.spaces.space_utils import get_original_space

from ...core.encoding import encode
from ...layers.inputs import as_vector, join
from ...spaces.parts import Part, Space, observation_parts, unsorted_keys
from ..old_stack.preprocessor import ram_parts

logger = logging.getLogger(__name__)


class Observations:
    """Gives a ModelV2 its observations in the old stack's form.

    `space` is the environment's, or one that the old stack has flattened already.
    """

    def __init__(self, space: Space, settings: Mapping[str, Any]) -> None:
        self.space, self.model_space, self.settings = space, space, settings
        self._parts: list[Part] = []
        parts = observation_parts(get_original_space(space))
        if settings["_disable_preprocessor_api"] or get_original_space(space) is not space:
            return
        for part in parts:
            if get_preprocessor(part.space) is GenericPixelPreprocessor:
                raise ValueError(
                    f"The old stack took {part.name!r}, of shape {part.shape}, for an Atari "
                    "screen, and cropped and shrank it. Do that in an environment wrapper."
                )
        warn_of_unsorted_keys(space)
        ordered = _sorted(space)
        self.model_space = ModelCatalog.get_preprocessor_for_space(ordered).observation_space
        self._parts = parts if self.model_space is not ordered else []
        self._rescaled = ram_parts(self.model_space)

    def __call__(self, observation: Any) -> Any:
        """Preprocess observations that have one batch axis, as the old stack did."""
        if not self._parts:  # A copy, since a model may change its input in place.
            return tree.map_structure(lambda tensor: tensor.clone(), observation)
        vectors = {part.path: as_vector(part, encode(part, observation, 1)) for part in self._parts}
        for part in self._rescaled:
            vectors[part.path] = (vectors[part.path] - 128) / 128
        return join(list(vectors.values())).clone()


def _sorted(space: Space) -> Space:
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, _sorted(space[key])) for key in sorted(space.keys())])
    return spaces.Tuple(map(_sorted, space)) if isinstance(space, spaces.Tuple) else space


def warn_of_unsorted_keys(space: Space) -> None:
    if keys := unsorted_keys(space):
        logger.warning(
            "The keys %s are not sorted, so the old stack may have mixed up their entries. "
            "Here they are in sorted order, each under its own key: weights that were trained "
            "there may act otherwise.",
            keys,
        )
