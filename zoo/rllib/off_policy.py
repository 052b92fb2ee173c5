"""What DQN and SAC need of a module. Checkpoints store these class paths."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import torch
from gymnasium import spaces
from ray.rllib.algorithms.dqn import dqn_learner as dqn
from ray.rllib.algorithms.sac import sac_learner as sac
from ray.rllib.core.columns import Columns
from ray.rllib.core.distribution.torch.torch_distribution import (
    TorchDeterministic,
    TorchSquashedGaussian,
)
from ray.rllib.core.rl_module.apis import QNetAPI
from ray.rllib.utils.schedules.scheduler import Scheduler
from torch import Tensor, nn
from torch.func import functional_call

from ..networks.base import Network, Pass
from ..networks.gating import tie
from ..networks.inputs import Inputs
from ..options import Options
from ..spaces.actions import ILLEGAL_LOGIT, LOWEST_LOGIT, Actions
from ..spaces.parts import Part
from .adapter import returns_in

Batch = Mapping[str, Any]


class OffPolicy(QNetAPI):
    """Comes before a `ZooModule` among the bases."""

    algorithm: ClassVar[str]
    settings: ClassVar[tuple[str, ...]]
    """What the algorithm puts into the model config."""
    action_kinds: ClassVar[tuple[type, ...]]
    transfer_note: ClassVar[str]

    def setup(self) -> None:
        if not isinstance(self.action_space, self.action_kinds):
            Actions(self.action_space)  # Refuses what no algorithm works with.
            kinds = " or a ".join(kind.__name__ for kind in self.action_kinds)
            raise ValueError(
                f"{self.algorithm} needs a {kinds} action space, not {self.action_space}. PPO, "
                "APPO and IMPALA work with that."
            )
        super().setup()

    def _require_trainable(self, batch: Batch) -> None:
        for column in (Columns.OBS, Columns.NEXT_OBS):
            self.wiring.require_trainable(batch[column], {}, 1, returns_in(batch))


class ForDQN(OffPolicy):
    """The policy head gives Q values, or with `dueling` advantages, beside the value head's."""

    algorithm = "DQN"
    settings = ("dueling", "double_q", "epsilon", "num_atoms", "std_init", "v_max", "v_min")
    action_kinds = (spaces.Discrete,)
    transfer_note = "The source is DQN's: its policy head gives Q values, and not logits."

    def setup(self) -> None:
        super().setup()
        self._epsilon = Scheduler(self.model_config["epsilon"], framework="torch")

    def compute_q_values(self, batch: Batch) -> dict[str, Tensor]:
        return {dqn.QF_PREDS: self._q_values(self.wiring.network, batch[Columns.OBS])}

    def compute_values(self, batch: Batch, embeddings: Tensor | None = None) -> Tensor:
        return self._q_values(self.wiring.network, batch[Columns.OBS]).amax(dim=-1)

    def forward_target(self, batch: Batch) -> dict[str, Tensor]:
        return {dqn.QF_PREDS: self._q_values(self.target, batch[Columns.OBS])}

    def _forward(self, batch: Batch, t: int | None = None, **kwargs: Any) -> dict[str, Any]:
        outputs = super()._forward(batch, t)
        scores = outputs[Columns.ACTION_DIST_INPUTS]
        if t is not None:
            explores = torch.rand_like(scores[:, :1]) < float(self._epsilon.update(t))
            at_random = torch.rand_like(scores).masked_fill(scores == ILLEGAL_LOGIT, -1)
            scores = torch.where(explores, at_random, scores)
        return outputs | {Columns.ACTIONS: scores.argmax(dim=-1)}

    def _forward_train(self, batch: Batch, **kwargs: Any) -> dict[str, Any]:
        self._require_trainable(batch)
        network, following = self.wiring.network, batch[Columns.NEXT_OBS]
        q_values = self._q_values(network, batch[Columns.OBS])
        outputs = {
            dqn.QF_PREDS: q_values if self._is_dueling else tie(q_values, network.parameters())
        }
        with torch.no_grad():
            outputs[dqn.QF_TARGET_NEXT_PREDS] = self._q_values(self.target, following)
            if self.model_config["double_q"]:
                outputs[dqn.QF_NEXT_PREDS] = self._q_values(network, following)
        return outputs

    @property
    def _is_dueling(self) -> bool:
        return self.model_config["dueling"]

    def _q_values(self, network: Network, observation: Any) -> Tensor:
        """Illegal actions have a value that no maximum picks."""
        run = self._start(network, {Columns.OBS: observation})
        scores = self.wiring.finish(run, observation)
        if not self._is_dueling:
            return scores
        legal = scores != ILLEGAL_LOGIT
        mean = (scores * legal).sum(dim=-1, keepdim=True) / legal.sum(dim=-1, keepdim=True)
        q_values = scores - mean + run.values()[:, None]
        return torch.where(legal, q_values.clamp(min=LOWEST_LOGIT), scores)


class SquashedGaussian(TorchSquashedGaussian):
    def to_deterministic(self) -> TorchDeterministic:
        """RLlib's own leaves out the tanh."""
        return TorchDeterministic(loc=self.loc.tanh())


class ForSAC(OffPolicy):
    """The critic becomes a Q network, and with `twin_q` there are two."""

    algorithm = "SAC"
    settings = ("twin_q",)
    action_kinds = (spaces.Discrete, spaces.Box)
    transfer_note = "The source is SAC's: its critic gives Q values, and tanh squashes its means."

    # The learner has an optimizer for each pair of these.
    pi_encoder = property(lambda self: self.actor)
    pi = property(lambda self: self.policy_head)
    qf_encoder = property(lambda self: self.critic)
    qf = property(lambda self: self.value_head)
    qf_twin_encoder = property(lambda self: self.twin_critic)
    qf_twin = property(lambda self: self.twin_value_head)

    def setup(self) -> None:
        self._options: Options = replace(self._options, vf_share_layers=False)
        super().setup()
        if not self._is_discrete:
            self.action_dist_cls = SquashedGaussian

    def compute_q_values(self, batch: Batch) -> Tensor:
        x = self.wiring.read(batch[Columns.OBS], {}, batch_axes=1)
        return _lowest(self._q_values(self.wiring.network, x, batch.get(Columns.ACTIONS)))

    def compute_values(self, batch: Batch, embeddings: Tensor | None = None) -> Tensor:
        """The Q value of the likeliest action."""
        logits = self._forward(batch)[Columns.ACTION_DIST_INPUTS]
        actions = (
            self.get_inference_action_dist_cls().from_logits(logits).to_deterministic().sample()
        )
        q_values = self.compute_q_values({**batch, Columns.ACTIONS: actions})
        return q_values.gather(1, actions[:, None])[:, 0] if self._is_discrete else q_values

    def forward_target(self, batch: Batch) -> Tensor:
        x = self.wiring.read(batch[Columns.OBS], {}, batch_axes=1)
        return _lowest(self._q_values(self.target, x, batch.get(Columns.ACTIONS)))

    def _forward_train(self, batch: Batch, **kwargs: Any) -> dict[str, Any]:
        self._require_trainable(batch)
        network, observation = self.wiring.network, batch[Columns.OBS]
        x = self.wiring.read(observation, {}, batch_axes=1)
        logits = self.wiring.finish(Pass(network, x, {}), observation)
        q_values = self._q_values(network, x, batch[Columns.ACTIONS])
        # Each has a loss of its own, which needs a gradient even if its layers are all frozen.
        logits, *q_values = (
            output if output.requires_grad else tie(output, network.parameters())
            for output in (logits, *q_values)
        )
        outputs = {sac.QF_PREDS: q_values[0], sac.QF_TWIN_PREDS: q_values[-1]}
        with torch.no_grad():
            following = {Columns.OBS: batch[Columns.NEXT_OBS]}
            next_logits = self._forward(following)[Columns.ACTION_DIST_INPUTS]
            if self._is_discrete:
                outputs[sac.ACTION_PROBS_NEXT], outputs[sac.ACTION_LOG_PROBS_NEXT] = _chances(
                    next_logits
                )
            else:
                next_draw = SquashedGaussian.from_logits(next_logits).sample_and_logp()
                following[Columns.ACTIONS], outputs["logp_next_resampled"] = next_draw
            outputs[sac.QF_TARGET_NEXT] = self.forward_target(following)
        if self._is_discrete:
            outputs[sac.ACTION_PROBS], outputs[sac.ACTION_LOG_PROBS] = _chances(logits)
        else:
            actions, outputs["logp_resampled"] = SquashedGaussian.from_logits(
                logits
            ).rsample_and_logp()
            outputs["q_curr"] = _lowest(self._q_values(network, x, actions, trains=False))
        return outputs

    @property
    def _is_discrete(self) -> bool:
        return isinstance(self.action_space, spaces.Discrete)

    @property
    def _action_part(self) -> Part:
        return Part((Columns.ACTIONS,), self.action_space, is_previous=True)

    def _prefixes(self) -> list[str]:
        return ["", "twin_"] if self.model_config["twin_q"] else [""]

    def _extend(self, network: Network) -> None:
        inputs = Inputs([*network.inputs, *[self._action_part] * (not self._is_discrete)])
        outputs = network.num_outputs if self._is_discrete else 1
        for prefix in self._prefixes():
            tower, head = network.another_critic(inputs, outputs)
            network.add_module(f"{prefix}critic", tower)
            network.add_module(f"{prefix}value_head", head)

    def _q_values(
        self, network: Network, x: dict[str, Tensor], actions: Any, trains: bool = True
    ) -> list[Tensor]:
        """Each critic's: of every action if they are discrete, or else of these."""

        def call(name: str, given: Any) -> Tensor:
            layer: nn.Module = getattr(network, name)
            if trains:
                return layer(given)
            return functional_call(
                layer, {k: p.detach() for k, p in layer.named_parameters()}, (given,)
            )

        if not self._is_discrete:
            x = x | {self._action_part.name: actions.to(network.policy_head.weight.dtype)}
        found = [call(f"{p}value_head", call(f"{p}critic", x)) for p in self._prefixes()]
        return found if self._is_discrete else [q_values[:, 0] for q_values in found]


def _lowest(q_values: list[Tensor]) -> Tensor:
    return torch.minimum(q_values[0], q_values[-1])


def _chances(logits: Tensor) -> tuple[Tensor, Tensor]:
    """Probabilities, and their logs. An illegal action's log is 0, since RLlib reports the mean."""
    logs = logits.log_softmax(dim=-1)
    return logs.exp(), logs.masked_fill(logits == ILLEGAL_LOGIT, 0)
