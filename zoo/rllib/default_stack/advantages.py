"""Runs RLlib's generalised advantage estimation (GAE) in little memory, and right on any Ray."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
import tree
import wrapt
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.connectors.learner import AddOneTsToEpisodesAndTruncate, GeneralAdvantageEstimation
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from torch import Tensor

from ..common.versions import FlagCutEpisodes, as_one_step_episodes, bootstraps_cut_episodes

Batches = dict[str, Any]
"""Each module's columns, by its ID."""
Estimate = Callable[[Batches], Batches]
AfterEstimation = Callable[[Batches, Estimate], None]

ADVANTAGES_EVERY = "advantages_every"
"""In `learner_config_dict`: the number of PPO's epochs after which it runs GAE again."""
_PLACES = "zoo_places"


def wrap_advantage_estimation(
    pipeline: Any, minibatch_size: int | None, after: AfterEstimation = lambda *_: None
) -> None:
    """Wrap the GAE of a learner's connector pipeline, if it has one.

    `after` gets each result, and a function that runs GAE on the same episodes again.
    """
    for index, connector in enumerate(pipeline.connectors):
        if isinstance(connector, GeneralAdvantageEstimation):
            pipeline.connectors[index] = _Estimation(connector, minibatch_size, after)
    if pipeline[AddOneTsToEpisodesAndTruncate]:
        pipeline.insert_before(AddOneTsToEpisodesAndTruncate, DropWaitingAgents())
        if not bootstraps_cut_episodes():
            pipeline.insert_after(AddOneTsToEpisodesAndTruncate, FlagCutEpisodes())


class DropWaitingAgents(ConnectorV2):
    """Leaves out each agent that has no step in a chunk of a game, which RLlib would fail on.

    Such chunks come about where RLlib splits an episode between learners.
    """

    def __call__(self, *, batch: dict[str, Any], episodes: list[Any], **kwargs: Any) -> Any:
        for episode in episodes:
            agents = getattr(episode, "agent_episodes", {})
            for agent in [agent for agent, steps in agents.items() if not len(steps)]:
                del agents[agent]
        return batch


def in_minibatches(
    function: Callable[[Mapping[str, Any]], Any], batch: Mapping[str, Any], size: int | None
) -> Any:
    """Call the function on up to `size` steps of a batch at a time, and join the results.

    With memory, a row is a sequence with its own first state, and so stays whole.
    """
    shape = tree.flatten(batch[Columns.OBS])[0].shape
    rows, steps_per_row = shape[0], shape[1] if Columns.STATE_IN in batch else 1
    count = math.ceil(rows / max(size // steps_per_row, 1)) if size else 1
    if count <= 1:
        return function(batch)

    def piece(index: int) -> Any:
        # Of even sizes, since a batch norm fails on a last piece of one row.
        span = slice(rows * index // count, rows * (index + 1) // count)
        return tree.map_structure(lambda x: x[span] if isinstance(x, Tensor) else x, batch)

    results = [function(piece(index)) for index in range(count)]
    return tree.map_structure(lambda *pieces: torch.cat(pieces), *results)


class FreshAdvantages:
    """Estimates a module's advantages again as its critic improves (Andrychowicz et al., 2020)."""

    def __init__(
        self, columns: dict[str, Any], epochs: int, estimate: Callable[[dict[str, Any]], Any]
    ) -> None:
        """Mark each step of a new batch with its place, by which a minibatch finds its figures."""
        advantages = columns[Columns.ADVANTAGES]
        self._columns, self._estimate = dict(columns), estimate
        self._period = self._steps_left = epochs * advantages.numel()
        places = torch.arange(advantages.numel(), device=advantages.device)
        columns[_PLACES] = places.view_as(advantages)

    def update(self, minibatch: Any) -> None:
        """Give a minibatch the latest advantages and value targets."""
        if self._steps_left <= 0:
            self._columns, self._steps_left = self._estimate(self._columns), self._period
        places = minibatch[_PLACES]
        self._steps_left -= places.numel()
        for column in (Columns.ADVANTAGES, Columns.VALUE_TARGETS):
            minibatch[column] = self._columns[column].take(places)


class _Estimation(wrapt.ObjectProxy):  # type: ignore[type-arg]
    """Computes the values for a GAE connector, which would do so in one pass, with gradients.

    It is a proxy so that it serves a user's subclass, and a pipeline still finds it by its class.
    """

    def __init__(self, connector: Any, minibatch_size: int | None, after: AfterEstimation) -> None:
        super().__init__(connector)
        self._self_minibatch_size, self._self_after = minibatch_size, after

    def __call__(self, *, batch: Batches, **kwargs: Any) -> Batches:
        estimate: Estimate = partial(self._estimate, **kwargs)
        batch = estimate(batch)
        self._self_after(batch, estimate)
        return batch

    @torch.no_grad()
    def _estimate(self, batch: Batches, *, rl_module: Any, **kwargs: Any) -> Batches:
        values = {
            key: in_minibatches(module.compute_values, columns, self._self_minibatch_size)
            for key, columns in batch.items()
            if key in rl_module
            and isinstance(module := rl_module[key].unwrapped(), ValueFunctionAPI)
        }
        originals = {}
        if not bootstraps_cut_episodes():
            for key, module_values in values.items():
                changed = as_one_step_episodes(batch[key], module_values, self.gamma, self.lambda_)
                originals[key] = {name: batch[key][name] for name in changed}
                batch[key].update(changed)
        batch = self.__wrapped__(rl_module=_WithValues(rl_module, values), batch=batch, **kwargs)
        for key, columns in originals.items():
            batch[key].update(columns)
        return batch


class _WithValues(wrapt.ObjectProxy):  # type: ignore[type-arg]
    """A MultiRLModule whose modules give GAE the values that were computed beforehand."""

    def __init__(self, modules: Any, values: dict[str, Tensor]) -> None:
        super().__init__(modules)
        self._self_values = values

    def foreach_module(self, func: Callable[..., Any], **kwargs: Any) -> Any:
        def call(key: str, module: Any, **arguments: Any) -> Any:
            if key in self._self_values:
                module = _ModuleWithValues(module, self._self_values[key])
            return func(key, module, **arguments)

        return self.__wrapped__.foreach_module(call, **kwargs)


class _ModuleWithValues(wrapt.ObjectProxy):  # type: ignore[type-arg]
    """A module whose values for the present batch are known."""

    def __init__(self, module: Any, values: Tensor) -> None:
        super().__init__(module)
        self._self_values = values

    def compute_values(self, batch: Any, embeddings: Any = None) -> Tensor:
        return self._self_values
