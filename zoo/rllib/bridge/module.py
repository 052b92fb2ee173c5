"""Serves a torch ModelV2 as an RLModule. Checkpoints store this class's path."""

from collections.abc import Collection
from glob import escape
from typing import Any, Self

import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import TARGET_NETWORK_ACTION_DIST_INPUTS
from ray.rllib.models.modelv2 import ModelV2
from ray.rllib.utils.numpy import convert_to_numpy
from torch import Tensor, nn

from ...core.distributed import is_distributed, with_zero_gradients
from ...core.freezing import (
    freezable_in,
    freeze_layers,
    hold_frozen_layers,
    require_globs,
    set_frozen,
)
from ...core.side_effects import random_state_kept
from ...weights.snapshot import Weights
from ..common.model_config import KEYWORDS, ZOO_OPTIONS, as_dict
from ..default_stack.base import BaseModule
from ..default_stack.off_policy import Batch
from .building import build_model
from .distribution import Distribution, old_distribution
from .feeder import Feeder, Pass
from .observations import Observations
from .options import FREEZE, IS_ONE_OF_SEVERAL, settings_from


class ModelV2Module(BaseModule):
    holds_modelv2 = True

    def __init__(self, *, model_config: Any, **kwargs: Any) -> None:
        given = as_dict(model_config)
        options = {**given.get(ZOO_OPTIONS, {}), **given.get(KEYWORDS, {})}
        stored = {ZOO_OPTIONS: options, "max_seq_len": settings_from(options)["max_seq_len"]}
        super().__init__(model_config=stored, **kwargs | {"catalog_class": None})

    def setup(self) -> None:
        options = self.model_config[ZOO_OPTIONS]
        self._observations = Observations(self.observation_space, settings_from(options))
        old_class, self._num_outputs = old_distribution(self.action_space, settings_from(options))
        self.model = self._build(may_part=not options.get(IS_ONE_OF_SEVERAL))
        self.action_dist_cls = Distribution(old_class, self.model)
        self.feeder = Feeder(self.model, self._observations, self._num_outputs)
        self.previous_columns = self.feeder.previous_columns
        if layers := options.get(FREEZE):
            require_globs(freezable_in(self.model), layers)
            freeze_layers(self.model, layers)
        self.train()

    @property
    def own_network(self) -> nn.Module:
        return self.model

    def get_initial_state(self) -> dict[str, Any]:
        return convert_to_numpy(self.feeder.memory.initial, reduce_type=False)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if mode:
            hold_frozen_layers(self.model)
        return self

    def load_weights(self, weights: Weights) -> None:
        for model in self.children():
            model.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})

    def set_frozen(self, frozen: Collection[str]) -> None:
        set_frozen(self.model, frozen)
        self.model_config[ZOO_OPTIONS][FREEZE] = sorted(map(escape, frozen))
        self.train(self.training)

    def compute_values(self, batch: Batch, embeddings: Tensor | None = None) -> Tensor:
        if embeddings is not None:
            return embeddings.squeeze(-1)
        was_training = self.training
        values = self._values(self.feeder.run(self.model.eval(), batch))  # As when it acted.
        self.train(was_training)
        return values

    def with_custom_loss(self, loss: Tensor, batch: Batch) -> tuple[Tensor, dict[str, Any]]:
        """Return the whole loss of the batch that has just run, and the model's metrics."""
        if has_custom_loss(type(self.model)):
            loss = self.feeder.custom_loss(self.model, loss, self._trained_on, batch)
        return loss, convert_to_numpy(self.model.metrics())

    def make_target_networks(self) -> None:
        with random_state_kept():  # Not a copy, whose closures would reach into the original.
            self.target = self._build()
            self.feeder.try_out(self.target)
        self.target.to(next(self.model.parameters()).device).requires_grad_(False)
        self.target.load_state_dict(self.model.state_dict())

    @torch.no_grad()
    def forward_target(self, batch: Batch) -> dict[str, Tensor]:
        return {TARGET_NETWORK_ACTION_DIST_INPUTS: self.feeder.run(self.target, batch).logits}

    def _forward(self, batch: Batch, **kwargs: Any) -> dict[str, Any]:
        return _outputs(self.feeder.run(self.model, batch))

    def _forward_train(self, batch: Batch, **kwargs: Any) -> dict[str, Any]:
        run = self.feeder.run(self.model, batch)
        self._trained_on = run.inputs
        if is_distributed():
            run = run._replace(logits=with_zero_gradients(run.logits, self.model.parameters()))
        # A ModelV2 gives the values of its last pass, so they have to be taken now.
        return _outputs(run) | {Columns.EMBEDDINGS: self._values(run).unsqueeze(-1)}

    def _values(self, run: Pass) -> Tensor:
        return self.model.value_function().reshape(run.logits.shape[:-1])

    def _build(self, may_part: bool = True) -> Any:
        spaces = self._observations.model_space, self.action_space
        return build_model(*spaces, self._num_outputs, self._observations.settings, may_part)


def has_custom_loss(model_class: Any) -> bool:
    return getattr(model_class, "custom_loss", None) is not ModelV2.custom_loss


def _outputs(run: Pass) -> dict[str, Any]:
    state = {Columns.STATE_OUT: run.state} if run.state else {}
    return {Columns.ACTION_DIST_INPUTS: run.logits, **state}
