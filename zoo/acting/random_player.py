"""A player that takes any legal action, as a baseline or an opponent."""

import copy
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np
import torch

from ..core.actions import Actions
from ..core.network import PointingOptions
from ..spaces.actions import ActionLayout
from ..spaces.flat_actions import action_name, flat_part, is_continuous
from ..spaces.masks import DEFAULT_MASK_KEY, find_dependences, mask_entries
from ..spaces.padding import needs_padding
from ..spaces.parts import Space, nest, parts_of, walk
from ..wrappers.env_masks import MaskReader, choice_sizes
from .agent import Agent
from .batches import Reader, as_tensors


class RandomPlayer:
    """Plays at random within the observation's mask, or if there is none, the info's."""

    def __init__(self, observations: Space, actions: Space, like: Agent | None = None) -> None:
        """Play at random.

        The mask_key, padding and absent rows of the agent `like` say what is legal.
        """
        self.observation_space = like.observation_space if like else observations
        self.action_space = copy.deepcopy(actions)
        self._read = like._read if like else Reader(observations)
        self._read_mask = MaskReader(actions)
        self._mask_path = min(mask_entries(observations, None), key=len, default=None)
        self._policy = like._actor.policy if like else None
        self._actions = (
            self._policy.actions if self._policy else _masked(self.observation_space, actions)
        )

    def reset(self) -> None:
        self.action_space.seed(int(torch.randint(2**31, ())))

    def act(self, observation: Any, info: Any = None) -> Any:
        anything, actions, policy = self.action_space.sample(), self._actions, self._policy
        if not (
            actions
            and (actions.mask or actions.per_token or (policy and policy.layout.flagged_pointers))
        ):
            if self._mask_path:
                return self._within(reduce(getitem, self._mask_path, observation), anything)
            return self._within((info or {}).get(DEFAULT_MASK_KEY), anything)
        arrays = self._read(observation)[0]
        if actions.mask:
            single = nest(self.observation_space, (array[0] for array in arrays))
            (policy or actions.mask).require_legal_action(single)
        batch = as_tensors(self.observation_space, arrays)
        if policy:
            even = policy.uniform_logits(batch)
        else:
            even = actions.constrained(torch.zeros(1, actions.num_outputs), batch, {}, lambda: None)
        drawn = actions.for_environment(
            actions.distribution(even).sample(), actions.normalize, False
        )
        values = (
            part.pick(anything)
            if is_continuous(part.space)
            else part.pick(drawn).numpy().astype(part.space.dtype)[0]
            for part in actions.given_parts
        )
        return nest(self.action_space, values)

    def _within(self, mask: Any, anything: Any) -> Any:
        """Return `anything`, with each discrete choice drawn again from those in the mask."""
        sizes = self._read_mask.sizes
        if mask is None or not sizes:
            return anything
        rows = np.split(self._read_mask(mask), np.cumsum(sizes)[:-1])
        if not (len(rows) > 1 or rows[0].any()):
            raise ValueError(
                "The environment produced an empty mask: it allows no action, and the episode is "
                "not over. Keep one action legal, such as a no-op, or end the episode on that step."
            )
        # As in gymnasium, one of several choices takes its first value if its mask is empty.
        random = self.action_space.np_random
        choices = (random.choice(np.flatnonzero(row)) if row.any() else 0 for row in rows)
        values = []
        for part in parts_of(self.action_space):
            if count := len(choice_sizes(part)):
                drawn = np.fromiter(choices, np.int64, count) + flat_part(part).starts
                values.append(drawn.astype(part.space.dtype).reshape(part.raw_shape)[()])
            else:
                values.append(part.pick(anything))
        return nest(self.action_space, values)


def _masked(observations: Space, actions: Space) -> Actions | None:
    """Return the actions as the mask alone describes them, or None if there is no mask."""
    masks = mask_entries(observations, None)
    if not masks:
        return None
    if any(needs_padding(space) for _, space in walk(observations)):
        raise ValueError(
            "Random play reads a mask only in an observation of a fixed size, and this one has a "
            "list, a graph or a text. Wrap the environment in zoo.wrappers.Pad."
        )
    try:
        layout = ActionLayout(actions)
    except ValueError:  # No model could act in this space, but random play can.
        return None
    depends_on = find_dependences(masks[min(masks, key=len)], layout)
    # Any array may have an action for each unit, whose mask may then be empty.
    named = (*depends_on, *depends_on.values())
    linked = [layout.owners[layout.names.index(str(name))].path for name in named]
    arrays = [part for part in layout.parts if part.raw_shape and part.path not in linked]
    action_per = {action_name(part): "units" for part in arrays}
    options = PointingOptions(depends_on=depends_on, action_per=action_per)  # type: ignore[arg-type]
    return Actions.of_model(actions, observations, options)
