"""How the old stack's policy feeds a ModelV2."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
import tree
from ray.rllib.core.columns import Columns
from ray.rllib.models import ModelCatalog
from ray.rllib.models.modelv2 import ModelV2
from ray.rllib.policy.sample_batch import SampleBatch
from ray.rllib.utils.numpy import convert_to_numpy
from ray.rllib.utils.spaces.space_utils import get_dummy_batch_for_space, unbatch
from ray.rllib.utils.torch_utils import convert_to_torch_tensor
from torch import Tensor

from ...rllib.bridge.distribution import as_stored
from ...rllib.old_stack.catalog import DISTRIBUTION
from ...spaces.previous import PREV_ACTIONS
from ..samples import Steps, with_lists
from ..source import algorithm_classes
from ..subjects import Batch, Features, Outputs, Subject, require_tensor, shape_of

# A policy has these for any model that reads them.
_BOOKKEEPING = {
    **dict.fromkeys([Columns.T, Columns.EPS_ID, "agent_index", "unroll_id"], torch.int64),
    **dict.fromkeys([Columns.TERMINATEDS, Columns.TRUNCATEDS], torch.bool),
    Columns.REWARDS: torch.float32,
}


class ModelV2Subject(Subject):
    is_modelv2 = True

    @property
    def is_stateful(self) -> bool:
        return super().is_stateful or "state_in_0" in self.model.view_requirements

    @property
    def has_plain_state(self) -> bool:
        first = self.model.view_requirements.get("state_in_0")
        return super().is_stateful and (first is None or isinstance(first.shift, int))

    @property
    def has_critic(self) -> bool:
        is_missing = type(self.model).value_function is ModelV2.value_function
        return super().has_critic and not (is_missing and algorithm_classes(type(self.model)))

    def initial_state(self, rows: int) -> Any:
        """Return the first state of a batch, where RLlib replaces zeros of any dtype by its own."""
        return [x if x.any() else x.float() for x in super().initial_state(rows)]

    def batch(self, steps: Steps, state: Any = None, lengths: Any = None) -> Batch:
        rows, time = shape_of(steps)
        batch = super().batch(steps, state, lengths or [time] * rows)
        if hasattr(self.model.obs_space, "original_space"):
            batch[Columns.OBS] = self._preprocessed(batch[Columns.OBS])
        batch[PREV_ACTIONS] = self._as_stored(batch[PREV_ACTIONS])
        for index, tensor in enumerate(batch.pop(Columns.STATE_IN, [])):
            batch[f"state_in_{index}"] = tensor
        for column, dtype in _BOOKKEEPING.items():
            batch[column] = torch.zeros(rows * time, dtype=dtype)
        return batch | self._views(batch, rows, time)

    def warm_up(self) -> None:
        self.infer(self.dummy_batch())

    def call(self, batch: Batch, training: bool) -> Outputs:
        outputs = self.to_torch(self.call_natively(self.native(batch), training))
        require_tensor("the logits", outputs.logits)
        return Features(*outputs) if self._is_an_embedding(outputs.logits) else outputs

    def call_natively(self, batch: Batch, training: bool) -> Outputs:
        self.model.train(training)
        if not training and Columns.SEQ_LENS in batch:
            batch[Columns.SEQ_LENS] = batch[Columns.SEQ_LENS].long()
        with torch.set_grad_enabled(training):
            return self._call(batch, is_training=True)  # A torch policy says so while acting too.

    def compute_values(self, *arguments: Any) -> Any:
        values = self.model.value_function()
        return require_tensor("the values", values) if self.framework == "torch" else values

    def infer(self, batch: Batch, explore: bool = False) -> Outputs:
        return self.call(batch, training=False)

    def infer_and_draw(self, batch: Batch) -> tuple[Outputs, Batch]:
        outputs = self.infer(batch)
        if isinstance(outputs, Features):
            return outputs, {}
        logits = outputs.logits.clone()  # A distribution may change the one that is recorded.
        actions, logp = self.sample_actions(logits)
        recorded = {Columns.ACTIONS: actions, Columns.ACTION_LOGP: logp}
        return outputs, recorded | {Columns.ACTION_DIST_INPUTS: logits}

    def distribution(self, logits: Any, training: bool = True) -> Any:
        return self._distribution_and_size[0](logits, self.model)

    @torch.no_grad()
    def sample_actions(self, logits: Tensor, greedy: bool = False) -> tuple[Any, Tensor]:
        distribution = self.distribution(self.native(logits))
        actions = distribution.deterministic_sample() if greedy else distribution.sample()
        logp = torch.zeros(len(logits)) if greedy else distribution.sampled_action_logp()
        actions, logp = self.to_torch((actions, logp))
        return self._as_stored(actions), logp

    @property
    def has_own_distribution(self) -> bool:
        return self.model.model_config.get("custom_action_dist") not in (None, "", DISTRIBUTION)

    def num_outputs(self) -> int:
        return int(self._distribution_and_size[1])

    @cached_property
    def _distribution_and_size(self) -> tuple[Any, int]:
        space, config = self.model.action_space, self.model.model_config
        return ModelCatalog.get_action_dist(space, config, framework=self.framework)

    def _is_an_embedding(self, output: Tensor) -> bool:
        bases = algorithm_classes(type(self.model))
        if any(".sac." in base.__module__ for base in bases):
            return True
        # With hiddens=[], DQN takes the output itself for the Q values.
        return bool(bases) and self.num_outputs() != output.shape[-1] == self.model.num_outputs

    def _call(self, batch: Batch, is_training: bool) -> Outputs:
        given = SampleBatch({Columns.T: np.zeros(batch[Columns.T].shape[0])})
        given.update(batch)
        given.set_training(is_training)
        state = [batch[key] for key in batch if key.startswith("state_in_")]
        logits, state = self.model(given, state, batch.get(Columns.SEQ_LENS))
        return Outputs(logits, self.compute_values() if self.has_critic else None, state)

    def _as_stored(self, actions: Any) -> Any:
        return as_stored(actions, self.model.model_config)

    def _preprocessed(self, observations: Any) -> Tensor:
        space, config = self.observation_space, self.model.model_config
        preprocessor = ModelCatalog.get_preprocessor_for_space(space, config)
        preprocessor.check_shape = lambda observation: None  # Padding may lie outside the space.
        rows = unbatch(convert_to_numpy(observations, reduce_type=False))
        rows = [with_lists(space, tree.map_structure(np.asarray, row)) for row in rows]
        return convert_to_torch_tensor(np.stack([preprocessor.transform(row) for row in rows]))

    def _views(self, batch: Batch, rows: int, time: int) -> Batch:
        """Return the further columns that the model asks for, such as the last few observations."""
        views = {}
        for column, view in self.model.view_requirements.items():
            is_range = not isinstance(view.shift, int)
            if column.startswith("state_out_") or (column in batch and not is_range):
                continue
            source = batch.get(view.data_col or column)
            if source is None or view.data_col == Columns.ACTIONS:
                count = rows if column.startswith("state_in_") else rows * time
                source = convert_to_torch_tensor(get_dummy_batch_for_space(view.space, count))
            repeats = len(view.shift_arr) if is_range else 0
            views[column] = tree.map_structure(
                lambda x, n=repeats: torch.stack([x] * n, dim=1) if n else x.clone(), source
            )
        return views
