"""Serves any network as an RLModule, on the default stack."""

from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any

from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.utils import make_target_network
from ray.rllib.core.rl_module.apis import (
    TARGET_NETWORK_ACTION_DIST_INPUTS,
    InferenceOnlyAPI,
    TargetNetworkAPI,
    ValueFunctionAPI,
)
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import Tensor

from ..networks.base import Network, Pass, State
from ..networks.wiring import Wiring
from ..weights.snapshot import Weights
from .adapter import Adapter
from .distributions import distribution_class
from .model_config import ZOO_OPTIONS, module_options
from .restoring import require_same_layers

Batch = Mapping[str, Any]


class ZooModule(Adapter, TorchRLModule, ValueFunctionAPI, TargetNetworkAPI, InferenceOnlyAPI):
    was_restored = False
    """Whether it has read a checkpoint since `require_restored` last looked."""

    def __init__(self, *, model_config: Any = None, **kwargs: Any) -> None:
        given = vars(model_config) if is_dataclass(model_config) else model_config or {}
        # A spec always passes a catalog class, if only None. No zoo model has a use for one.
        from_spec = "catalog_class" in kwargs
        kwargs["catalog_class"] = None
        self._options = module_options(self.network_class.Options, given, from_spec)
        # RLlib's connectors read `max_seq_len` from here. The module's checkpoint stores it
        # too, and so builds the same network again with no algorithm around.
        resolved = vars(self._options)
        super().__init__(model_config={**given, **resolved, ZOO_OPTIONS: dict(resolved)}, **kwargs)

    def setup(self) -> None:
        self.wiring = Wiring(
            self.network_class, self.observation_space, self.action_space, self._options
        )
        self.wiring.lend_layers(self)
        self.action_dist_cls = distribution_class(self.wiring.actions)

    def get_initial_state(self) -> State:
        return self.wiring.network.initial_state()

    def set_state(self, state: Mapping[str, Any]) -> None:
        require_same_layers(self.state_dict(), state)
        super().set_state(state)

    def restore_from_path(self, *args: Any, **kwargs: Any) -> None:
        super().restore_from_path(*args, **kwargs)
        self.was_restored = True

    def load_weights(self, weights: Weights) -> None:
        super().load_weights(weights)
        if hasattr(self, "target"):
            self.target.load_state_dict(self.wiring.network.state_dict())

    def _forward(self, batch: Batch, **kwargs: Any) -> dict[str, Any]:
        return self._outputs(self._start(self.wiring.network, batch), batch)

    def _forward_train(self, batch: Batch, **kwargs: Any) -> dict[str, Any]:
        run = self._start(self.wiring.network, batch)
        # The whole critic runs here: with several learners, DDP must see every parameter used.
        return {**self._outputs(run, batch), Columns.EMBEDDINGS: run.values().unsqueeze(-1)}

    def compute_values(self, batch: Batch, embeddings: Tensor | None = None) -> Tensor:
        if embeddings is not None:
            return embeddings.squeeze(-1)
        return self._start(self.wiring.network, batch).values()

    def make_target_networks(self) -> None:
        self.target = make_target_network(self.wiring.network)

    def get_target_network_pairs(self) -> list[tuple[Network, Network]]:
        return [(self.wiring.network, self.target)]

    def forward_target(self, batch: Batch) -> dict[str, Tensor]:
        logits = self._start(self.target, batch).logits()
        return {TARGET_NETWORK_ACTION_DIST_INPUTS: self.wiring.finish(logits, batch[Columns.OBS])}

    def get_non_inference_attributes(self) -> list[str]:
        return ["target"]

    def _start(self, network: Network, batch: Batch) -> Pass:
        for column in self.wiring.previous_columns:
            if column not in batch:
                raise ValueError(
                    f"The batch has no {column!r}, which lstm_use_prev_action and "
                    "lstm_use_prev_reward need. Set the model with zoo.configure(config, ...), "
                    "which adds the connectors that supply it."
                )
        x = self.wiring.read(batch[Columns.OBS], batch, 2 if network.is_recurrent else 1)
        return Pass(network, x, batch[Columns.STATE_IN] if network.is_recurrent else {})

    def _outputs(self, run: Pass, batch: Batch) -> dict[str, Any]:
        logits = self.wiring.finish(run.logits(), batch[Columns.OBS])
        outputs: dict[str, Any] = {Columns.ACTION_DIST_INPUTS: logits}
        if state := run.next_state():
            outputs[Columns.STATE_OUT] = state
        return outputs
