"""The private names of RLlib's that the zoo needs for a right result.

Reach each one through this file, as in `private.env_to_module.of(runner)`. If a later Ray renames
one, the zoo then stops with an error, and does not go on without it. Only `fast/` has others.

RLlib documents some names that start with an underscore, such as a module's `_forward` and the
setting `_disable_preprocessor_api`. Those count as public.
"""

from dataclasses import dataclass
from typing import Any

import ray

from ...spaces.errors import ZooError


@dataclass(frozen=True)
class Private:
    """An attribute or a method of one of RLlib's classes."""

    owner: str
    """The class's path under `ray.rllib`. It is not imported, since some are of the old stack."""
    name: str
    since: tuple[int, int] = (2, 44)
    """The first version of Ray that has it."""

    def of(self, instance: Any) -> Any:
        """Return its value in an instance of the class."""
        try:
            return getattr(instance, self.name)
        except AttributeError as error:
            raise ZooError(
                f"The zoo relies on ray.rllib.{self.owner}.{self.name}, which it does not find on "
                f"Ray {ray.__version__}. Upgrade the zoo, or install a Ray that it was tested on."
            ) from error

    def set(self, instance: Any, value: Any) -> None:
        """Replace its value. A plain assignment would succeed even if nothing read the name."""
        self.of(instance)
        setattr(instance, self.name, value)


# Configs and algorithms.

_CONFIG = "algorithms.algorithm_config.AlgorithmConfig"
env_to_module_connector = Private(_CONFIG, "_env_to_module_connector")
module_to_env_connector = Private(_CONFIG, "_module_to_env_connector")
learner_connector = Private(_CONFIG, "_learner_connector")
learner_class = Private(_CONFIG, "_learner_class")
rl_module_spec = Private(_CONFIG, "_rl_module_spec")
model_config = Private(_CONFIG, "_model_config")
per_module_configs = Private(_CONFIG, "_per_module_overrides")
is_frozen = Private(_CONFIG, "_is_frozen")
lr_scheduler_classes = Private(_CONFIG, "_torch_lr_scheduler_classes")
get_env_id_and_creator = Private("algorithms.algorithm.Algorithm", "_get_env_id_and_creator")

# Modules.

get_model_config = Private("core.rl_module.rl_module.RLModuleSpec", "_get_model_config")
catalog_settings = Private("core.models.catalog.Catalog", "_model_config_dict")

# Env runners and their connectors.

_RUNNER = "env.single_agent_env_runner.SingleAgentEnvRunner"
env_to_module = Private(_RUNNER, "_env_to_module")
module_to_env = Private(_RUNNER, "_module_to_env")

_FILTER = "connectors.env_to_module.mean_std_filter.MeanStdFilter"
filters = Private(_FILTER, "_filters")
init_filters = Private(_FILTER, "_init_new_filters")
filters_each_agent = Private(_FILTER, "_multi_agent")

# Learners.

_LEARNER = "core.learner.torch.torch_learner.TorchLearner"
learner_pipeline = Private(_LEARNER, "_learner_connector")
update = Private(_LEARNER, "_update")
check_component = Private(_LEARNER, "_check_component")
device = Private(_LEARNER, "_device")
named_optimizers = Private(_LEARNER, "_named_optimizers")
lr_schedulers = Private(_LEARNER, "_lr_schedulers")
log_trainable_parameters = Private(_LEARNER, "_log_trainable_parameters")
prelearner_pipeline = Private("offline.offline_prelearner.OfflinePreLearner", "_learner_connector")
sac_losses = Private("algorithms.sac.torch.sac_torch_learner.SACTorchLearner", "_temp_losses")
appo_target_updates = Private(
    "algorithms.appo.appo_learner.APPOLearner", "_last_update_ts_by_mid", since=(2, 53)
)

_IMPALA_LEARNER = "algorithms.impala.impala_learner.IMPALALearner"
learner_thread = Private(_IMPALA_LEARNER, "_learner_thread")
gpu_loader_queue = Private(_IMPALA_LEARNER, "_gpu_loader_in_queue")
batch_queue = Private("algorithms.impala.impala_learner._LearnerThread", "_in_queue")

# The old stack.

policy_optimizers = Private("policy.torch_policy_v2.TorchPolicyV2", "_optimizers")
get_v2_model_class = Private("models.catalog.ModelCatalog", "_get_v2_model_class")
get_multi_action_distribution = Private(
    "models.catalog.ModelCatalog", "_get_multi_action_distribution"
)
find_sub_modules = Private("models.tf.tf_modelv2.TFModelV2", "_find_sub_modules")
