"""Serves any network as a torch ModelV2, on the old stack."""

from collections.abc import Mapping
from typing import Any

import torch
import tree
from ray.rllib.models.torch.torch_modelv2 import TorchModelV2
from ray.rllib.policy.sample_batch import SampleBatch
from torch import Tensor, nn

from ...core.distributed import with_zero_gradients
from ...core.extras import Extras
from ..common.adapter import TorchAdapter, returns_in
from ..common.background import is_learner_thread
from ..common.restoring import require_same_layers
from .adapter import OldStackAdapter
from .catalog import other_framework_advice

_STEP_COLUMNS = SampleBatch.REWARDS, SampleBatch.ACTION_LOGP, "advantages"


class ZooModel(OldStackAdapter, TorchAdapter, TorchModelV2, nn.Module):
    _extra_means: Mapping[str, Mapping[str, Tensor]] = {}

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        nn.Module.__init__(self)
        super().__init__(*arguments, **keywords)
        self.zoo_policy.lend_layers(self)

    def get_initial_state(self) -> list[Tensor]:
        return self._as_list(self.zoo_policy.initial_state())

    def forward(
        self, input_dict: Mapping[str, Any], state: list[Tensor], seq_lens: Tensor | None
    ) -> tuple[Tensor, list[Tensor]]:
        policy, by_tower = self.zoo_policy, self._by_tower(state)
        observation, previous = self._observation(input_dict), self._previous(input_dict)
        if policy.is_recurrent:
            # Rows come as equally padded sequences, end to end, with one state for each.
            observation, previous = tree.map_structure(
                lambda rows: torch.unflatten(torch.as_tensor(rows), 0, (len(state[0]), -1)),
                (observation, previous),
            )
        if not self.training:  # With no remote worker, the weights are never read.
            policy.publish_statistics()
        step = policy.step(observation, previous, by_tower, defer_errors=self._defers_errors)
        self._last.result = step
        if policy.spec.options.vf_share_layers:
            step.features("critic")  # For all rows, so that a gated actor need not run it again.
        return step.logits().flatten(0, -2), self._as_list(step.next_state())

    def value_function(self) -> Tensor:
        return self._last.get().values().flatten()

    def custom_loss(self, policy_loss: Any, loss_inputs: Mapping[str, Any]) -> Any:
        """Check the whole training batch, which a model sees only here, and add extra losses."""
        observation = self._observation_in_training(loss_inputs)
        previous, returns = self._previous(loss_inputs), returns_in(loss_inputs)
        self.zoo_policy.require_trainable(observation, previous, 1, returns, self._defers_errors)
        if self.zoo_policy.nan_check.fault:  # The weights stay sound until the callback raises it.
            return [
                with_zero_gradients(loss.new_zeros(()), self.parameters()) for loss in policy_loss
            ]
        extras = self._learn_from(loss_inputs)
        if extras is None:
            return policy_loss
        self._extra_means = extras.means
        return [policy_loss[0] + extras.loss, *policy_loss[1:]]

    def metrics(self) -> dict[str, Any]:
        return tree.map_structure(Tensor.item, dict(self._extra_means))

    def _learn_from(self, batch: Mapping[str, Any]) -> Extras | None:
        if not self.zoo_policy.learns_from_batches:
            return None
        actions = self.zoo_policy.actions.as_nested(batch["actions"])
        columns = {key: batch[key] for key in _STEP_COLUMNS if key in batch} | {"actions": actions}
        is_real, lengths = None, torch.as_tensor(batch.get(SampleBatch.SEQ_LENS, []))
        if len(lengths):  # APPO and IMPALA may pad without a memory too.
            times = torch.arange(len(columns["rewards"]) // len(lengths), device=lengths.device)
            is_real = (times < lengths[:, None]).flatten()
        if self.zoo_policy.is_recurrent:
            columns, is_real = tree.map_structure(
                lambda rows: rows.unflatten(0, (len(lengths), -1)), (columns, is_real)
            )
        return self.zoo_policy.learn_from(self._last.get(), columns, is_real)

    def variables(self, as_dict: bool = False) -> list[nn.Parameter] | dict[str, nn.Parameter]:
        # RLlib's version pairs names with the wrong tensors once a layer has a buffer.
        return dict(self.named_parameters()) if as_dict else list(self.parameters())

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> Any:
        if strict:
            require_same_layers(self.state_dict(), state_dict)
        return super().load_state_dict(state_dict, strict, assign)

    def _defers_errors(self) -> bool:
        # Only `configure` adds the callback that raises a learner thread's fault.
        is_learners = self.zoo_policy.spec.is_configured and is_learner_thread()
        return is_learners or super()._defers_errors()

    def __getattr__(self, name: str) -> Any:
        # The one sign of the framework that a model gets: RLlib asks TensorFlow models for this.
        if name == "var_list":
            raise ValueError(
                f"{type(self).__name__} is a torch model, but the config's framework is "
                f"TensorFlow. {other_framework_advice(type(self), True)} config.framework('torch')."
            )
        return super().__getattr__(name)
