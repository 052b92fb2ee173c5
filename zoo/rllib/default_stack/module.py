"""Serves any network as an RLModule, on the default stack."""

import logging
from collections.abc import Iterable
from typing import Any, ClassVar, Self, cast

import torch
import tree
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.utils import make_target_network
from ray.rllib.core.rl_module.apis import (
    TARGET_NETWORK_ACTION_DIST_INPUTS,
)
from torch import Tensor

from ...core.constants import constant
from ...core.distributed import is_distributed, with_zero_gradients
from ...core.extras import has_extras
from ...core.freezing import frozen_towers
from ...core.nan_check import DeferErrors
from ...core.network import Network, State
from ...core.policy import Policy, Step
from ...core.repeatable import is_repeatable
from ...spaces.errors import ZooError
from ...spaces.parts import Space
from ...spaces.previous import PREV_REWARDS
from ...weights.snapshot import Weights
from ..common.adapter import TorchAdapter, returns_in
from ..common.algorithms import ON_POLICY, features_of, require_supported
from ..common.background import is_in_an_actor, is_learner_thread
from ..common.made_classes import by_recipe, class_factory
from ..common.model_config import KEYWORDS, ZOO_OPTIONS, algorithm_in, as_dict, module_spec
from ..fast.module import SkipsModeSwitches
from .base import BaseModule
from .distributions import distribution_class
from .dqn import ForDQN
from .off_policy import Batch
from .sac import ForSAC

logger = logging.getLogger(__name__)

FROZEN = "frozen_features"
EXTRA_LOSS, EXTRA_MEANS = "zoo_extra_loss", "zoo_extra_means"


class ZooModule(TorchAdapter, SkipsModeSwitches, BaseModule):
    """A network as an RLModule. For DQN or SAC it becomes a subclass with that algorithm's part."""

    algorithm: ClassVar[str] = ""
    """The name of the algorithm whose part this class has in front, if it has one."""

    def __new__(cls, *, model_config: Any = None, **kwargs: Any) -> Self:
        return object.__new__(cls.serving(model_config))

    @classmethod
    def serving(cls, model_config: Any) -> type[Self]:
        """Return the class that serves the algorithm of this model config."""
        algorithm = algorithm_in(as_dict(model_config))
        for part in (ForDQN, ForSAC):
            if part.algorithm == algorithm and not issubclass(cls, part):
                return _serving(part, cast(type, cls))
        return cls

    def __init__(self, *, model_config: Any = None, **kwargs: Any) -> None:
        given = as_dict(model_config)
        # An RLModuleSpec always passes a catalog class, if only None. No zoo model uses one.
        from_spec = "catalog_class" in kwargs
        kwargs["catalog_class"] = None
        spec = self._spec = module_spec(self.network_class, given, from_spec)
        # RLlib's connectors read `max_seq_len` from here. The module's checkpoint stores it
        # too, and so builds the same network again with no algorithm around.
        resolved = vars(spec.options)
        settings = {**given, **resolved, ZOO_OPTIONS: dict(resolved)}
        settings.pop(KEYWORDS, None)
        super().__init__(model_config=settings, **kwargs)
        if has_extras(self.network_class) and not spec.is_configured and ZOO_OPTIONS not in given:
            logger.warning(
                "RLlib's learners leave out the extra losses and metrics of %s. Set the model with "
                "zoo.configure(config, name), which adds them.",
                self.network_class.__name__,
            )

    def setup(self) -> None:
        spec = self._spec
        policy = Policy(spec, self.observation_space, self.action_space, self._extend)
        self.zoo_policy = policy
        policy.lend_layers(self)
        self.action_dist_cls = distribution_class(policy.actions)
        self.is_repeatable = not self.has_own_code() and all(map(is_repeatable, self.children()))
        if spec.algorithm:
            self._require_supported(spec.algorithm)

    def _require_supported(self, algorithm: str) -> None:
        features = features_of(self.network_class, self._spec.options, self.model_config)
        if self.zoo_policy.is_recurrent:
            features.add("memory")
        require_supported(algorithm, "default", features)
        if "memory" in features and algorithm not in ON_POLICY and not self._spec.draws_sequences:
            raise ValueError(
                f"{algorithm} trains a model with memory only once zoo.configure(config, name) has "
                "set it up to draw sequences. If you did call that, set is_always_recurrent = True "
                "in your network's class."
            )

    @property
    def own_network(self) -> Network:
        return self.zoo_policy.network

    @property
    def previous_columns(self) -> dict[str, Space]:
        return self.zoo_policy.previous_columns

    @classmethod
    def has_own_code(cls) -> bool:
        """Return whether a user's subclass adds any methods, which may do anything."""
        bases = set(cls.__mro__) - {*ZooModule.__mro__, *ForDQN.__mro__, *ForSAC.__mro__}
        return any(hasattr(member, "__get__") for base in bases for member in vars(base).values())

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state["action_dist_cls"] = by_recipe(state["action_dist_cls"])
        return state

    def reusable_towers(self) -> list[str]:
        """Name the towers whose features for a batch no update can change."""
        network = self.zoo_policy.network
        return [] if network.is_recurrent or not self.is_repeatable else [*frozen_towers(network)]

    @torch.no_grad()
    def frozen_features(self, batch: Batch) -> dict[str, Any]:
        """Compute the features of the reusable towers, to go into the batch as FROZEN."""
        if not (towers := self.reusable_towers()):
            return {}
        step = self._step(batch)
        return {name: step.features(name) for name in towers}

    def get_initial_state(self) -> State:
        return self.zoo_policy.initial_state()

    def load_weights(self, weights: Weights) -> None:
        super().load_weights(weights)
        if hasattr(self, "target"):
            self.target.load_state_dict(self.zoo_policy.network.state_dict())

    def _forward(self, batch: Batch, t: int | None = None, **kwargs: Any) -> dict[str, Any]:
        """Act on a batch. An env runner that explores gives `t`, the number of steps so far."""
        if t is None:
            return _outputs(self._step(batch))
        # Only `configure` has a remote runner's error stop the run. Else the learner must find it.
        outputs = _outputs(self._step(batch, None if self._spec.is_configured else is_in_an_actor))
        if PREV_REWARDS in self.zoo_policy.previous_columns:
            # The episode keeps this for the learner, whatever becomes of its rewards.
            outputs[PREV_REWARDS] = batch[PREV_REWARDS]
        return outputs

    def _forward_train(self, batch: Batch, **kwargs: Any) -> dict[str, Any]:
        step = self._step(batch)
        # The whole critic runs here: with several learners, DDP must see every parameter used.
        values = step.values()
        outputs = _outputs(step) | {Columns.EMBEDDINGS: values.unsqueeze(-1)}
        if self._spec.imitates:
            self._require_known_values(batch)
            if self.zoo_policy.restricts_actions:
                self._require_allowed_actions(batch, step)
        if is_distributed():  # BC's loss has no use for the values.
            outputs[Columns.ACTION_DIST_INPUTS] = with_zero_gradients(step.logits(), [values])
        return outputs | self._learn_from(step, batch)

    def _learn_from(self, step: Step, batch: Batch) -> dict[str, Any]:
        """Gather statistics, and return the extra losses and metrics as further outputs."""
        extras = self.zoo_policy.learn_from(step, batch, batch.get(Columns.LOSS_MASK))
        if not extras:
            return {}
        # A batch may leave a layer that only the extra losses use without a gradient.
        loss = (
            with_zero_gradients(extras.loss, self._policy_loss_parameters())
            if is_distributed()
            else extras.loss
        )
        return {EXTRA_LOSS: loss, EXTRA_MEANS: extras.means}

    def _policy_loss_parameters(self) -> Iterable[Tensor]:
        """Return the parameters that the backward pass of the policy's loss may reach."""
        return self.zoo_policy.network.parameters()

    def compute_values(self, batch: Batch, embeddings: Tensor | None = None) -> Tensor:
        policy = self.zoo_policy
        if embeddings is None and Columns.ADVANTAGES not in batch:
            # A new batch. Of several learners, only the first has had its weights read.
            policy.publish_statistics()
        if returns := returns_in(batch):
            observation = batch[Columns.OBS]
            policy.require_trainable(
                observation, batch, policy.batch_axes, returns, is_learner_thread
            )
        return self._step(batch).values() if embeddings is None else embeddings.squeeze(-1)

    def make_target_networks(self) -> None:
        self.target = make_target_network(self.zoo_policy.network)

    def forward_target(self, batch: Batch) -> dict[str, Tensor]:
        return {TARGET_NETWORK_ACTION_DIST_INPUTS: self._step(batch, network=self.target).logits()}

    def _extend(self, network: Network) -> None:
        """Add the layers that an algorithm needs beyond the network's own."""

    def _step(
        self,
        batch: Batch,
        defer_errors: DeferErrors = is_learner_thread,
        network: Network | None = None,
    ) -> Step:
        policy = self.zoo_policy
        for column in policy.previous_columns:
            if column not in batch:
                raise ZooError(
                    f"The batch has no {column!r}, which lstm_use_prev_action and "
                    "lstm_use_prev_reward need. Set the model with zoo.configure(config, ...), "
                    "which adds the connectors that supply it."
                )
        state = batch[Columns.STATE_IN] if policy.is_recurrent else {}
        step = policy.step(
            batch[Columns.OBS], batch, state, network=network, defer_errors=defer_errors
        )
        if FROZEN in batch:
            step.reuse(batch[FROZEN])
        return step

    def _require_known_values(self, batch: Batch) -> None:
        """Refuse a recorded choice that is not among its space's values."""
        for part in self.zoo_policy.actions.parts:
            if part.is_categorical and Columns.ACTIONS in batch:
                values = part.pick(batch[Columns.ACTIONS])
                values = values if part.raw_shape else values[..., None]
                starts, lasts = (constant(x, values.device) for x in (part.starts, part.lasts))
                is_outside = (values.clamp(starts, lasts) != values).any(-1)
                if (is_outside & batch.get(Columns.LOSS_MASK, True)).any():
                    raise ZooError(
                        f"A recorded action is not in the action space {self.action_space}. Record "
                        "the actions as the environment takes them."
                    )

    @torch.no_grad()
    def _require_allowed_actions(self, batch: Batch, step: Step) -> None:
        """Refuse a recorded action that the policy could never take."""
        is_forbidden = step.forbids(batch[Columns.ACTIONS]) & batch.get(Columns.LOSS_MASK, True)
        if not is_forbidden.any():
            return
        row = is_forbidden.nonzero()[0, 0]
        action = tree.map_structure(lambda actions: actions[row].tolist(), batch[Columns.ACTIONS])
        if step.decides is None or step.decides[row]:
            raise ZooError(
                f"The recorded action {action} is one that its step's mask forbids, so the policy "
                "can never imitate it. Mend the masks in the data, or leave out such episodes."
            )
        raise ZooError(
            f"The recorded action {action} was taken while the gate is shut, where the policy "
            "can only take idle_action. Set the gate and idle_action that the data was recorded "
            "with, or train with no gate."
        )


def _outputs(step: Step) -> dict[str, Any]:
    outputs: dict[str, Any] = {Columns.ACTION_DIST_INPUTS: step.logits()}
    if state := step.next_state():
        outputs[Columns.STATE_OUT] = state
    return outputs


@class_factory
def _serving(part: type, module_class: type) -> Any:
    members = {"__module__": module_class.__module__}
    return type(module_class.__name__ + part.__name__, (part, module_class), members)
