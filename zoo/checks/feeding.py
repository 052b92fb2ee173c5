"""How RLlib feeds each kind of model."""

from contextlib import suppress
from typing import Any

import numpy as np
import torch
import tree
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module import RLModule
from ray.rllib.core.rl_module.apis import QNetAPI, TargetNetworkAPI, ValueFunctionAPI
from ray.rllib.models import ModelCatalog
from ray.rllib.models.tf.tf_modelv2 import tf
from ray.rllib.policy.sample_batch import SampleBatch
from ray.rllib.utils.numpy import convert_to_numpy
from ray.rllib.utils.spaces.space_utils import (
    get_dummy_batch_for_space,
    get_original_space,
    unbatch,
)
from ray.rllib.utils.torch_utils import convert_to_torch_tensor
from torch import Tensor

from ..spaces.parts import Space
from ..spaces.previous import PREV_ACTIONS, PREV_REWARDS
from .samples import Steps, select
from .subjects import Outputs, Subject, shape_of


class ModuleSubject(Subject):
    @property
    def is_stateful(self) -> bool:
        return self.model.is_stateful()

    @property
    def has_critic(self) -> bool:
        # A stock module that is for inference only has the method, but no layers for it.
        is_whole = not self.model.inference_only or hasattr(self.model, "wiring")
        return self.use_critic and is_whole and isinstance(self.model, ValueFunctionAPI)

    def batch_shape(self, rows: int, time: int) -> tuple[int, ...]:
        return (rows, time) if self.is_stateful else super().batch_shape(rows, time)

    def call(self, batch: dict[str, Any], training: bool) -> Outputs:
        """In PPO's order: it asks for values, for its advantages, before any forward pass."""
        module = self.model.train(training)
        with torch.no_grad():
            given = batch if training else select(batch, ...)
            values = module.compute_values(given) if self.has_critic else None
            if not training:
                return self._outputs(module.forward_inference(batch), values)
        with torch.enable_grad():
            outputs = self.last_outputs = module.forward_train(self._with_next_step(batch))
            if isinstance(module, QNetAPI):
                outputs = module.forward_inference(batch)
            if self.has_critic:
                values = module.compute_values(batch, embeddings=outputs.get(Columns.EMBEDDINGS))
        return self._outputs(outputs, values)

    @torch.no_grad()
    def other_calls(self, batch: dict[str, Any]) -> list[Outputs]:
        outputs = self.model.eval().forward_exploration(select(batch, ...), t=0)
        if self.has_critic and Columns.ACTION_DIST_INPUTS not in outputs:
            raise ValueError(f"PPO needs 'action_dist_inputs', and exploration gave {[*outputs]}")
        values = self.model.compute_values(batch) if self.has_critic else None
        return [self._outputs(outputs, values)]

    @torch.no_grad()
    def train_without_dropout(self, batch: dict[str, Any]) -> Outputs:
        module = self.model.eval()
        module.compute_values(batch)
        outputs = module._forward_train(self._with_next_step(batch))
        embeddings = outputs.get(Columns.EMBEDDINGS)
        return self._outputs(outputs, module.compute_values(batch, embeddings=embeddings))

    def distribution(self, logits: Tensor) -> Any:
        return self.model.get_train_action_dist_cls().from_logits(logits)

    def num_outputs(self) -> int:
        with suppress(Exception):  # Only some distributions can say.
            return int(
                self.model.get_train_action_dist_cls().required_input_dim(self.model.action_space)
            )
        return ModelCatalog.get_action_dist(self.model.action_space, None, framework="torch")[1]

    def _with_next_step(self, batch: dict[str, Any]) -> dict[str, Any]:
        """The rest of a training batch. The observation is the same object, to show a change."""
        batch[Columns.ACTIONS] = select(batch[PREV_ACTIONS], ...)
        batch[Columns.REWARDS] = batch[PREV_REWARDS].clone()
        batch[Columns.NEXT_OBS] = tree.map_structure(
            lambda x: x[[*range(1, len(x)), 0]], batch[Columns.OBS]
        )
        for column in (Columns.TERMINATEDS, Columns.TRUNCATEDS):
            batch[column] = torch.zeros_like(batch[Columns.REWARDS], dtype=torch.bool)
        if Columns.STATE_IN in batch:
            batch[Columns.NEXT_STATE_IN] = select(batch[Columns.STATE_IN], ...)
        return batch

    def _outputs(self, outputs: Any, values: Any) -> Outputs:
        if not isinstance(outputs, dict):
            raise TypeError(f"a forward method gave a {type(outputs).__name__}, and not a dict")
        self.gives_logits = Columns.ACTION_DIST_INPUTS in outputs
        if not self.gives_logits and Columns.ACTIONS not in outputs:
            raise ValueError(f"a forward method gave {[*outputs]}, and no 'action_dist_inputs'")
        if self.gives_logits:
            logits = _require_tensor("the logits", outputs[Columns.ACTION_DIST_INPUTS])
        else:
            actions = [torch.as_tensor(x).float() for x in tree.flatten(outputs[Columns.ACTIONS])]
            logits = torch.cat([x.reshape(len(x), -1) for x in actions], dim=1)
        values = _require_tensor("the values", values) if self.has_critic else None
        return Outputs(logits, values, outputs.get(Columns.STATE_OUT, {}))


class ModelV2Subject(Subject):
    @property
    def has_plain_state(self) -> bool:
        first = self.model.view_requirements.get("state_in_0")
        return self.is_stateful and (first is None or isinstance(first.shift, int))

    def batch(self, steps: Steps, state: Any = None, lengths: Any = None) -> dict[str, Any]:
        batch = super().batch(steps, state, lengths)
        if hasattr(self.model.obs_space, "original_space"):
            batch[Columns.OBS] = self._preprocessed(batch[Columns.OBS])
        actions = batch[PREV_ACTIONS]
        if not (
            isinstance(actions, Tensor) or self.model.model_config.get("_disable_action_flattening")
        ):
            columns = [part.reshape(len(part), -1).float() for part in tree.flatten(actions)]
            batch[PREV_ACTIONS] = torch.cat(columns, dim=1)
        for index, tensor in enumerate(batch.pop(Columns.STATE_IN, [])):
            batch[f"state_in_{index}"] = tensor
        return batch | self._views(batch, *shape_of(steps))

    def call(self, batch: dict[str, Any], training: bool) -> Outputs:
        self.model.train(training)
        with torch.set_grad_enabled(training):
            logits, values, state = self._call(batch, training)
        values = _require_tensor("the values", values) if self.use_critic else None
        return Outputs(_require_tensor("the logits", logits), values, state)

    def distribution(self, logits: Tensor) -> Any:
        return self._distribution_and_size()[0](logits, self.model)

    def num_outputs(self) -> int:
        return int(self._distribution_and_size()[1])

    def _call(self, batch: dict[str, Any], training: Any) -> Outputs:
        given = SampleBatch(
            dict.fromkeys(["t"], np.zeros(tree.flatten(batch[Columns.OBS])[0].shape[0]))
        )
        given.update(batch)
        given.set_training(training)
        state = [batch[key] for key in batch if key.startswith("state_in_")]
        logits, state = self.model(given, state, batch.get(Columns.SEQ_LENS))
        return Outputs(logits, self.model.value_function() if self.use_critic else None, state)

    def _distribution_and_size(self) -> tuple[Any, int]:
        model = self.model
        return ModelCatalog.get_action_dist(
            model.action_space, model.model_config, framework="torch"
        )

    def _preprocessed(self, observations: Any) -> Tensor:
        config = self.model.model_config
        preprocessor = ModelCatalog.get_preprocessor_for_space(self.observation_space, config)
        preprocessor.check_shape = lambda observation: None  # Padding may lie outside the space.
        rows = unbatch(convert_to_numpy(observations, reduce_type=False))
        flat = [preprocessor.transform(tree.map_structure(np.asarray, row)) for row in rows]
        return convert_to_torch_tensor(np.stack(flat))

    def _views(self, batch: dict[str, Any], rows: int, time: int) -> dict[str, Any]:
        """The further columns that the model asks for, such as the last few observations."""
        views = {}
        for column, view in self.model.view_requirements.items():
            is_range = not isinstance(view.shift, int)
            if column.startswith("state_out_") or (column in batch and not is_range):
                continue
            source = batch.get(view.data_col or column)
            if source is None:
                count = rows if column.startswith("state_in_") else rows * time
                source = convert_to_torch_tensor(get_dummy_batch_for_space(view.space, count))
            repeats = len(view.shift_arr) if is_range else 0
            views[column] = tree.map_structure(
                lambda x, n=repeats: torch.stack([x] * n, dim=1) if n else x.clone(), source
            )
        return views


class TFSubject(ModelV2Subject):
    """TensorFlow must be in eager mode."""

    def call(self, batch: dict[str, Any], training: bool) -> Outputs:
        return self._to_torch(self.call_natively(batch, training))

    def call_natively(self, batch: dict[str, Any], training: bool) -> Outputs:
        return self._call(self._to_tensorflow(batch), training)

    def other_calls(self, batch: dict[str, Any]) -> list[Outputs]:
        """RLlib traces a model by default."""
        traced = tf.function(lambda given: self._call(given, training=False), autograph=False)
        return [self._to_torch(traced(self._to_tensorflow(batch)))]

    def _to_tensorflow(self, batch: dict[str, Any]) -> dict[str, Any]:
        converted = tree.map_structure(lambda tensor: tf.constant(tensor.numpy()), batch)
        return {key: converted[key] for key in batch}

    def _to_torch(self, outputs: Outputs) -> Outputs:
        logits, values, state = tree.map_structure(
            lambda x: torch.tensor(x.numpy()) if tf.is_tensor(x) else x, outputs
        )
        values = _require_tensor("the values", values) if self.use_critic else None
        return Outputs(_require_tensor("the logits", logits), values, state)


def subject_for(model: Any, mask_key: str | None = None, space: Space | None = None) -> Subject:
    if isinstance(model, RLModule):
        return ModuleSubject(model, model.observation_space if space is None else space, mask_key)
    kind = ModelV2Subject if isinstance(model, torch.nn.Module) else TFSubject
    return kind(model, get_original_space(model.obs_space) if space is None else space, mask_key)


def _require_tensor(what: str, value: Any) -> Tensor:
    if not isinstance(value, Tensor):
        raise TypeError(f"{what} are {type(value).__name__}, and not a tensor")
    return value


def target_modules(model: Any) -> set[torch.nn.Module]:
    """All the layers of a module's target networks."""
    if isinstance(model, TargetNetworkAPI):
        with suppress(AttributeError):  # Only a learner makes them.
            return {m for _, target in model.get_target_network_pairs() for m in target.modules()}
    return set()
