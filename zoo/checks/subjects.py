"""Feeds a model as RLlib does, so that one rule serves every interface."""

from abc import ABC, abstractmethod
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
import tree
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module import RLModule
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.models.preprocessors import get_preprocessor
from ray.rllib.models.tf.tf_modelv2 import tf
from ray.rllib.utils.numpy import convert_to_numpy
from ray.rllib.utils.spaces.space_utils import get_original_space, unbatch
from ray.rllib.utils.torch_utils import convert_to_torch_tensor
from torch import Tensor

from ..spaces.actions import Actions
from ..spaces.masks import Mask, find_mask
from ..spaces.parts import Space
from .samples import Steps, sample_steps


class Outputs(NamedTuple):
    logits: Tensor
    values: Tensor
    state: Any


class Subject(ABC):
    """A model under test."""

    def __init__(self, model: Any, observation_space: Space, mask_key: str | None) -> None:
        self.model = model
        self.observation_space = observation_space
        self._mask_key = mask_key

    @cached_property
    def actions(self) -> Actions:
        return Actions(self.model.action_space)

    @cached_property
    def mask(self) -> Mask | None:
        return find_mask(self.observation_space, self._mask_key, self.actions)

    def sample(self, rows: int, time: int) -> Steps:
        spaces = self.observation_space, self.actions.space
        return sample_steps(*spaces, self.mask, (rows, time))

    def initial_state(self, rows: int) -> Any:
        state = convert_to_torch_tensor(self.model.get_initial_state())
        return tree.map_structure(lambda tensor: torch.stack([tensor] * rows), state)

    def run(self, steps: Steps, state: Any = None, training: bool = False) -> Outputs:
        """The outputs for `[rows, time]` steps, with those two axes restored."""
        outputs = self.call(self.batch(steps, state), training)
        shape = _shape(steps)
        return Outputs(outputs.logits.view(*shape, -1), outputs.values.view(shape), outputs.state)

    def gradients(self, steps: Steps) -> dict[str, Tensor | None]:
        """Of the logits and values, for each parameter that should train."""
        trainable = {name: p for name, p in self.model.named_parameters() if p.requires_grad}
        logits, values, _ = self.run(steps, training=True)
        loss = logits.sum() + values.sum()
        gradients = torch.autograd.grad(loss, list(trainable.values()), allow_unused=True)
        return dict(zip(trainable, gradients, strict=True))

    @torch.no_grad()
    def run_for_shapes(self, rows: int, time: int, mask: Mask | None) -> None:
        """Run every layer once, asking nothing of the model's spaces or outputs."""
        steps = sample_steps(self.observation_space, self.model.action_space, mask, (rows, time))
        device = next(self.model.parameters(), torch.empty(0)).device
        self.exercise(convert_to_torch_tensor(self.batch(steps), device))

    def exercise(self, batch: dict[str, Any]) -> None:
        self.call(batch, training=False)

    def batch(self, steps: Steps, state: Any = None) -> dict[str, Any]:
        """The batch that RLlib would make of these steps."""
        rows, time = _shape(steps)
        shape = self.batch_shape(rows, time)
        batch = tree.map_structure(lambda tensor: tensor.reshape(shape + tensor.shape[2:]), steps)
        if self.model.get_initial_state():
            batch[Columns.STATE_IN] = state or self.initial_state(rows)
            batch[Columns.SEQ_LENS] = torch.full([rows], time)
        return batch

    def batch_shape(self, rows: int, time: int) -> tuple[int, ...]:
        """The leading axes of the model's inputs and outputs."""
        return (rows * time,)

    @abstractmethod
    def call(self, batch: dict[str, Any], training: bool) -> Outputs:
        """The outputs, as the model gives them."""


class ModuleSubject(Subject):
    def batch_shape(self, rows: int, time: int) -> tuple[int, ...]:
        return (rows, time) if self.model.is_stateful() else super().batch_shape(rows, time)

    def exercise(self, batch: dict[str, Any]) -> None:
        module = self.model.eval()
        module.forward_inference(dict(batch))
        if isinstance(module, ValueFunctionAPI):
            # A stock module that is for inference only has the method, but no critic.
            with suppress(*[AttributeError, KeyError] * bool(module.inference_only)):
                module.compute_values(batch)

    def call(self, batch: dict[str, Any], training: bool) -> Outputs:
        module = self.model.train(training)
        with torch.set_grad_enabled(training):
            outputs = (module.forward_train if training else module.forward_exploration)(batch)
            values = module.compute_values(batch, embeddings=outputs.get(Columns.EMBEDDINGS))
        state = outputs.get(Columns.STATE_OUT, {})
        return Outputs(outputs[Columns.ACTION_DIST_INPUTS], values, state)


class ModelV2Subject(Subject):
    def batch(self, steps: Steps, state: Any = None) -> dict[str, Any]:
        batch = super().batch(steps, state)
        if hasattr(self.model.obs_space, "original_space"):
            preprocessor = get_preprocessor(self.observation_space)(self.observation_space)
            rows = unbatch(convert_to_numpy(batch[Columns.OBS], reduce_type=False))
            flat = np.stack(
                [preprocessor.transform(tree.map_structure(np.asarray, r)) for r in rows]
            )
            batch[Columns.OBS] = convert_to_torch_tensor(flat)
        return batch

    def call(self, batch: dict[str, Any], training: bool) -> Outputs:
        model = self.model.train(training)
        with torch.set_grad_enabled(training):
            logits, state = model(batch, batch.get(Columns.STATE_IN), batch.get(Columns.SEQ_LENS))
            return Outputs(logits, model.value_function(), state)


class TFSubject(ModelV2Subject):
    """Takes and gives torch tensors, like the others. TensorFlow must be in eager mode."""

    def call(self, batch: dict[str, Any], training: bool) -> Outputs:
        return convert_to_torch_tensor(tree.map_structure(np.array, self._call(batch, training)))

    def gradients(self, steps: Steps) -> dict[str, Tensor | None]:
        trainable = self.model.trainable_variables(as_dict=True)
        with tf.GradientTape() as tape:
            logits, values, _ = self._call(self.batch(steps), training=True)
            loss = tf.reduce_sum(logits) + tf.reduce_sum(values)
        return {
            name: None if gradient is None else torch.tensor(tf.convert_to_tensor(gradient).numpy())
            for name, gradient in tape.gradient(loss, trainable).items()
        }

    def _call(self, batch: dict[str, Any], training: bool) -> Outputs:
        batch = tree.map_structure(lambda tensor: tf.constant(tensor.numpy()), batch)
        logits, state = self.model(batch, batch.get(Columns.STATE_IN), batch.get(Columns.SEQ_LENS))
        return Outputs(logits, self.model.value_function(), state)


def subject_for(model: Any, mask_key: str | None = None) -> Subject:
    if isinstance(model, RLModule):
        return ModuleSubject(model, model.observation_space, mask_key)
    kind = ModelV2Subject if model.framework == "torch" else TFSubject
    return kind(model, get_original_space(model.obs_space), mask_key)


def _shape(steps: Steps) -> tuple[int, ...]:
    return tuple(tree.flatten(steps)[0].shape[:2])
