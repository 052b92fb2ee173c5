"""Makes an actor of a trained policy."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import ValueFunctionAPI

from ...acting.actor import Actor
from ...acting.files import find_file, read_actor
from ...acting.selectors import ActionSelector, Decision
from ...core.policy import Policy
from ...spaces.flat_actions import is_flat
from ..default_stack.module import ZooModule
from .opening import open_policies, pick_source
from .pipelines import without_stacking
from .saved import Saved
from .stand_ins import require_trusted

logger = logging.getLogger(__name__)


def open_actor(source: Any, module_id: str | None, agent_id: Any, trust: bool = False) -> Actor:
    if file := find_file(source):
        read_actor(file, {})  # Refuses one that lacks its gate, where a stand-in will not do.
    return _actor_of(pick_source(open_policies(source, trust), module_id, "module_id"), agent_id)


def open_actor_for(source: Any, agent_id: Any, trust: bool) -> Actor:
    """Open the actor of the policy that served this agent of a game."""
    policies = open_policies(source, trust)
    chosen = None if len(policies) == 1 else _policy_of(agent_id, policies)
    return _actor_of(pick_source(policies, chosen, "module_id"), agent_id)


def _policy_of(agent_id: Any, policies: Mapping[str, Saved]) -> str:
    for saved in policies.values():
        require_trusted(
            saved.mapping, "Unless you give a dict with a source for each agent, the checkpoint"
        )
        with suppress(Exception):  # It may need a real episode.
            return saved.mapping(agent_id, None)
    if agent_id in policies:
        return agent_id
    raise ValueError(
        f"Which of the policies {', '.join(policies)} serves the agent {agent_id!r} is not known. "
        "Give a dict, with zoo.load(source, module_id) for each agent."
    )


def _actor_of(stored: Saved, agent_id: Any) -> Actor:
    saved = stored.as_module()
    preprocessing = replace(
        without_stacking(saved.preprocessing),
        flattens=saved.observation_space.shape != saved.preprocessing.observation_space.shape,
        filter_reads_float32=stored.filter_reads_float32,
    )
    if preprocessing.other_steps:
        raise ValueError(
            f"This policy was trained with {', '.join(preprocessing.other_steps)}, which only "
            "RLlib can run, and would act wrongly without. Use Algorithm.from_checkpoint, or "
            "do that work in an environment wrapper."
        )
    selector = selector_for(saved.build())
    if not preprocessing.is_known and selector.policy and _depends_on_scaling(selector.policy):
        normalize = selector.policy.spec.options.normalize_actions
        preprocessing = replace(preprocessing, normalize_actions=normalize)
    actor = Actor(selector, preprocessing, saved.action_space, agent_id)
    if not preprocessing.is_known:
        logger.warning(
            "A model on its own does not say how it was run. This assumes RLlib's defaults: no "
            "observation filter, and normalize_actions=%s. Its Algorithm's checkpoint would say.",
            preprocessing.normalize_actions,
        )
    return actor


def _depends_on_scaling(policy: Policy) -> bool:
    """Return whether its draws are right under one `normalize_actions` only, as a Beta's are."""
    return bool(policy.actions.bounds) or not is_flat(policy.actions.space)


def selector_for(module: Any) -> ActionSelector:
    if not isinstance(module, ZooModule):
        return _ModuleSelector(module, None)
    if module.has_own_code():
        return _ModuleSelector(module, module.zoo_policy)
    policy = module.zoo_policy
    if policy.spec.is_off_policy or module.inference_only:
        return _ModuleSelector(module, policy, module.observation_space)
    return ActionSelector(policy.network, policy, module.observation_space)


class _ModuleSelector(ActionSelector):
    """Runs any RLModule."""

    def initial_state(self) -> Any:
        return self.model.get_initial_state()

    def forward(
        self, observation: Any, previous: Any, state: Any, explore: bool, with_value: bool
    ) -> Decision:
        module = self.model
        batch = {
            Columns.OBS: observation,
            **previous,
            **({Columns.STATE_IN: state} if state else {}),
        }
        # DQN explores by a schedule over `t`, and a trained policy is at its end. Any other zoo
        # model would take `t` for the sign of an env runner, which may defer an error.
        steps = {"t": 2**62} if self.policy is None or self.policy.spec.algorithm == "DQN" else {}
        outputs = (
            module.forward_exploration(dict(batch), **steps)
            if explore
            else module.forward_inference(dict(batch))
        )
        has_value = (
            with_value and isinstance(module, ValueFunctionAPI) and not module.inference_only
        )
        value = module.compute_values(batch) if has_value else None
        logits, action = outputs.get(Columns.ACTION_DIST_INPUTS), outputs.get(Columns.ACTIONS)
        if action is None and explore:
            action = module.get_exploration_action_dist_cls().from_logits(logits).sample()
        elif action is None:
            distribution = module.get_inference_action_dist_cls().from_logits(logits)
            action = distribution.to_deterministic().sample()
        return Decision(action, logits, value, outputs.get(Columns.STATE_OUT, {}))
