"""Prepares the recorded episodes that BC and MARWIL learn from."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core.columns import Columns
from ray.rllib.utils.spaces.space_utils import unsquash_action

from ...core.actions import as_drawn
from ...spaces.parts import Part, nest, parts_of
from ..common import private
from .advantages import wrap_advantage_estimation
from .connectors import served


class PreparesDemonstrations:
    """A mixin for RLlib's OfflinePreLearner, which turns recorded rows into training batches."""

    config: Any

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        config, pipeline = self.config, private.prelearner_pipeline.of(self)
        if config.normalize_actions != config.actions_in_input_normalized:
            # First, so that the previous actions and the user's connectors get the same units.
            pipeline.prepend(ConvertRecordedActions(normalize=config.normalize_actions))
        wrap_advantage_estimation(pipeline, config.train_batch_size_per_learner)


class ConvertRecordedActions(ConnectorV2):
    """Puts recorded Box actions into the units of the model's outputs.

    With `normalize` that is from the environment's units to between -1 and 1, which RLlib undoes
    when the model acts. Without, it is the other way.
    """

    def __init__(self, normalize: bool) -> None:
        super().__init__(normalize=normalize)
        self._normalize = normalize

    def __call__(
        self, *, rl_module: Any, batch: dict[str, Any], episodes: list[Any], **kwargs: Any
    ) -> dict[str, Any]:
        ours = [
            (episode, module)
            for episode, module in served(rl_module, episodes, acting_only=False)
            # RLlib's own recorder writes a model's draws, beside the logits that they came from.
            if not (self._normalize and Columns.ACTION_DIST_INPUTS in episode.extra_model_outputs)
        ]
        if not ours:
            return batch
        space = ours[0][1].action_space  # RLlib reads the data of one agent only.
        parts = parts_of(space)
        if not any(map(_is_rescaled, parts)):
            return batch
        buffers = [episode.actions for episode, _ in ours]
        if self._normalize:
            for part in filter(_is_rescaled, parts):
                _require_environments_units(part, buffers)

        def convert(action: Any) -> Any:
            return nest(space, (self._convert(part, part.pick(action)) for part in parts))

        for buffer in buffers:
            # New arrays, since the old ones may be views of an episode that is drawn again.
            buffer.data = convert(buffer.data) if buffer.finalized else [*map(convert, buffer.data)]
        return batch

    def _convert(self, part: Part, values: Any) -> Any:
        if not _is_rescaled(part):
            return values
        box: Any = part.space
        if not self._normalize:
            return unsquash_action(np.asarray(values), box).astype(np.float32)
        return as_drawn(values, box).astype(np.float32)


def _is_rescaled(part: Part) -> bool:
    """Return whether RLlib's `normalize_actions` changes this part of an action."""
    box = part.space
    if not (isinstance(box, Box) and box.is_bounded()):
        return False
    return box.dtype in (np.float32, np.float64) or np.issubdtype(box.dtype, np.integer)


def _require_environments_units(part: Part, buffers: list[Any]) -> None:
    """Refuse a batch of actions that fit between -1 and 1, but not into their own space."""
    box: Any = part.space
    recorded = (x for b in buffers for x in ([b.data] if b.finalized else b.data))
    values = np.concatenate([np.reshape(part.pick(x), (-1, *box.shape)) for x in recorded])
    # Noise may take an expert's action a little past a bound, where the environment clips it.
    width = box.high.astype(float) - box.low
    is_far_out = (values < box.low - width / 20) | (values > box.high + width / 20)
    if is_far_out.any() and (abs(values) <= 1).all():
        raise ValueError(
            f"The recorded actions lie between -1 and 1, and some lie outside their space, {box}. "
            "If they are normalised, set config.offline_data(actions_in_input_normalized=True). "
            "If they are in the environment's units, clip them to the space."
        )
