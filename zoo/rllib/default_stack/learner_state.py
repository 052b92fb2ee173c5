"""Adds to a learner's checkpoint what the learner has adapted and RLlib does not save."""

from typing import Any

import torch
from ray.rllib.algorithms.appo.appo_learner import APPOLearner
from ray.rllib.algorithms.dqn.dqn_learner import DQNLearner
from ray.rllib.algorithms.impala.impala_learner import IMPALALearner
from ray.rllib.algorithms.marwil.marwil_learner import MARWILLearner
from ray.rllib.algorithms.ppo.ppo_learner import PPOLearner
from ray.rllib.algorithms.sac.sac_learner import SACLearner
from ray.rllib.core.learner.learner import Learner
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME, NUM_ENV_STEPS_TRAINED_LIFETIME

from ..common import private
from ..common.versions import RAY, reload_optimizers

COMPONENT = "zoo_learner_state"

# Each key is an attribute of some of RLlib's learners, and holds one value for each module.
COEFFICIENTS = {
    "curr_kl_coeffs_per_module": "kl_coeff",
    "curr_log_alpha": "initial_alpha",
    "moving_avg_sqd_adv_norms_per_module": "moving_average_sqd_adv_norm_start",
}
"""The coefficients that a learner adapts, with the setting that each starts from."""
TARGET_UPDATES = {
    "last_update_ts_by_mid": NUM_ENV_STEPS_SAMPLED_LIFETIME,
    private.appo_target_updates.name: NUM_ENV_STEPS_TRAINED_LIFETIME,
}
"""When DQN or SAC, and APPO, last updated a target network, with the count that each goes by."""
ENTROPY_SCHEDULES = "entropy_coeff_schedulers_per_module"

# The learners that have each attribute.
_OWNERS: dict[str, tuple[type, ...]] = {
    "curr_kl_coeffs_per_module": (PPOLearner, APPOLearner),
    "curr_log_alpha": (SACLearner,),
    "moving_avg_sqd_adv_norms_per_module": (MARWILLearner,),
    "last_update_ts_by_mid": (DQNLearner,),
    private.appo_target_updates.name: (APPOLearner,),
    ENTROPY_SCHEDULES: (PPOLearner, IMPALALearner),
}
if private.appo_target_updates.since > RAY:  # It keeps these among the metrics, which it saves.
    _OWNERS |= dict.fromkeys(TARGET_UPDATES, ())


class SavesWholeState(Learner):
    """A mixin for any algorithm's learner that saves its coefficients, schedules and counters."""

    _timestep = 0

    def after_gradient_based_update(self, *, timesteps: dict[str, Any]) -> None:
        self._timestep = int(timesteps.get(NUM_ENV_STEPS_SAMPLED_LIFETIME, 0))
        # A learner that is restored alone joins an algorithm whose counts start from zero.
        for name, last_updates in self._attributes(TARGET_UPDATES).items():
            now = timesteps.get(TARGET_UPDATES[name], 0)
            last_updates.update({key: min(step, now) for key, step in last_updates.items()})
        super().after_gradient_based_update(timesteps=timesteps)

    def get_state(
        self, components: Any = None, *, not_components: Any = None, **kwargs: Any
    ) -> dict[str, Any]:
        state = super().get_state(components, not_components=not_components, **kwargs)
        if private.check_component.of(self)(COMPONENT, components, not_components):
            modules = {key: self._state_for(key) for key in self.module.keys()}  # noqa: SIM118
            state[COMPONENT] = {"timestep": self._timestep, "modules": modules}
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        reload_optimizers(self, state)
        if COMPONENT not in state:
            return
        self._timestep = state[COMPONENT]["timestep"]
        for module_id in self.module.keys():  # noqa: SIM118
            self._set_state_for(module_id, state[COMPONENT]["modules"].get(module_id, {}))

    def _state_for(self, module_id: str) -> dict[str, Any]:
        config, state = self.config.get_config_for_module(module_id), {}
        for name, coefficients in self._attributes(COEFFICIENTS).items():
            state[name] = coefficients[module_id].tolist()
            state[COEFFICIENTS[name]] = getattr(config, COEFFICIENTS[name])
        for name, last_updates in self._attributes(TARGET_UPDATES).items():
            state[name] = int(last_updates[module_id])
        by_optimizer = private.lr_schedulers.of(self).get(module_id, {})
        state["lr_schedulers"] = {
            optimizer_name: [scheduler.state_dict() for scheduler in schedulers]
            for optimizer_name, schedulers in by_optimizer.items()
        }
        return state

    def _set_state_for(self, module_id: str, state: dict[str, Any]) -> None:
        config = self.config.get_config_for_module(module_id)
        for name, coefficients in self._attributes(COEFFICIENTS).items():
            # If the user or Tune has changed the setting since, the new value is what they want.
            start = getattr(config, COEFFICIENTS[name])
            if name in state and state.get(COEFFICIENTS[name], start) == start:
                # The tensor stays the same object, since SAC's optimizer holds it.
                tensor = coefficients[module_id]
                tensor.data = torch.tensor(state[name], device=tensor.device)
        for name, last_updates in self._attributes(TARGET_UPDATES).items():
            last_updates[module_id] = state.get(name, 0)
        # PPO moves its schedule only after an update, so the next would use the first value.
        for schedules in self._attributes([ENTROPY_SCHEDULES]).values():
            schedules[module_id].update(self._timestep)
        for optimizer_name, states in state.get("lr_schedulers", {}).items():
            self._set_lr_schedulers(module_id, optimizer_name, states)

    def _set_lr_schedulers(self, module_id: str, optimizer_name: str, states: list[Any]) -> None:
        """Make torch's schedulers at their saved positions. RLlib would start new ones."""
        classes = private.lr_scheduler_classes.of(self.config) or []
        if isinstance(classes, dict):
            classes = classes[module_id]
        if len(classes) != len(states):  # The config has other schedulers now.
            return
        optimizer = self.get_optimizer(module_id, optimizer_name)
        rates = [group["lr"] for group in optimizer.param_groups]
        schedulers = [scheduler_class(optimizer) for scheduler_class in classes]
        for scheduler, state in zip(schedulers, states, strict=True):
            scheduler.load_state_dict(state)
        # Making a scheduler applies its first step.
        for group, rate in zip(optimizer.param_groups, rates, strict=True):
            group["lr"] = rate
        private.lr_schedulers.of(self).setdefault(module_id, {})[optimizer_name] = schedulers

    def _attributes(self, names: Any) -> dict[str, Any]:
        """Return those of the attributes that this algorithm's learner has."""
        return {name: getattr(self, name) for name in names if isinstance(self, _OWNERS[name])}
