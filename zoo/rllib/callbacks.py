"""What `configure` adds to the callbacks. Checkpoints store these paths."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import gymnasium
import numpy as np
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.connectors.connector import ConnectorContext
from ray.rllib.connectors.util import maybe_get_filters_for_syncing
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.rllib.policy.sample_batch import SampleBatch

from ..spaces import gates
from ..spaces.actions import Actions
from ..spaces.masks import FILTER_ADVICE
from ..spaces.parts import observation_parts
from .adapter import Adapter
from .environment_steps import CopyStep
from .legal_action import RequireLegalAction
from .live import map_models, policies_of
from .old_stack import OldStackAdapter
from .pending import LoadWeights
from .restoring import refuse, require_same_parameters
from .rlmodule import ZooModule


def require_restored(*, algorithm: Any, **kwargs: Any) -> None:
    """The default stack's restore() passes over an old-stack checkpoint, and other modules' IDs."""
    # None for a module that is not ours, and so keeps no record.
    restored = map_models(algorithm, _take_restored_mark)
    if all(mark is False for mark in restored.values()):
        refuse(f"it has no RLModule called {' or '.join(restored)}")


def raise_learners_faults(*, algorithm: Any, **kwargs: Any) -> None:
    """Those that a model went on past in APPO's or IMPALA's learner thread."""
    if algorithm.learner_group is None:
        policies = algorithm.env_runner.policy_map.cache.values()
        towers = [model for p in policies for model in getattr(p, "model_gpu_towers", [])]
        faults = [*map(_take_fault, towers)]
    else:
        results = algorithm.learner_group.foreach_learner(
            lambda learner: [*map_models(learner.module, _take_fault).values()]
        )
        faults = [fault for result in results if result.ok for fault in result.get()]
    for fault in filter(None, faults):
        raise ValueError(fault)


def _take_fault(model: Any) -> str | None:
    if not isinstance(model, Adapter):
        return None
    fault, model.wiring.screen.fault = model.wiring.screen.fault, None
    return fault


def _take_restored_mark(module: Any) -> bool | None:
    if not isinstance(module, ZooModule):
        return None
    mark, module.was_restored = module.was_restored, False
    return mark


class Callbacks:
    """The old stack takes one callbacks class. This one does our part, then calls the user's."""

    users: ClassVar[Callable[[], Any]] = RLlibCallback

    @classmethod
    def around(cls, users: Callable[[], Any]) -> type[Self]:
        # A class, since a policy calls `on_learn_on_batch` for no other kind of factory.
        return cls if users is cls.users else type(cls.__name__, (cls,), {"users": users})

    def __init__(self) -> None:
        self._users = type(self).users()

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_users"), name)

    def on_algorithm_init(self, **kwargs: Any) -> None:
        LoadWeights().on_algorithm_init(**kwargs)
        self._users.on_algorithm_init(**kwargs)

    def on_train_result(self, *, algorithm: Any, **kwargs: Any) -> None:
        raise_learners_faults(algorithm=algorithm)
        _mend_connectors(algorithm.env_runner)
        self._users.on_train_result(algorithm=algorithm, **kwargs)

    def on_checkpoint_loaded(self, *, algorithm: Any, **kwargs: Any) -> None:
        # RLlib has put the checkpoint's config in place of the one that built the model. The
        # next checkpoint would then misstate what is frozen.
        for policy in policies_of(algorithm).values():
            if isinstance(policy.model, OldStackAdapter):
                policy.config["model"] = policy.model.model_config
        _mend_connectors(algorithm.env_runner)
        self._users.on_checkpoint_loaded(algorithm=algorithm, **kwargs)

    def on_sub_environment_created(self, *, sub_environment: Any, **kwargs: Any) -> None:
        self._users.on_sub_environment_created(sub_environment=sub_environment, **kwargs)
        # RLlib would trip over these spaces before it builds the model, and name no fix.
        if isinstance(sub_environment, gymnasium.Env) and not isinstance(
            sub_environment.unwrapped, MultiAgentEnv
        ):
            observation_parts(sub_environment.observation_space)
            Actions(sub_environment.action_space)

    def on_episode_created(self, *, worker: Any, **kwargs: Any) -> None:
        _mend_connectors(worker)
        self._users.on_episode_created(worker=worker, **kwargs)

    def on_create_policy(self, *, policy_id: str, policy: Any) -> None:
        if policy.is_recurrent():
            _put_observations_last(policy)
        model = getattr(policy, "model", None)
        if isinstance(model, OldStackAdapter):
            _refuse_harmful_filter(policy.config["observation_filter"], model)
            for optimizer in policy._optimizers if policy.framework == "torch" else []:
                optimizer.register_load_state_dict_pre_hook(require_same_parameters)
            # RLlib calls this again for every policy when one is added.
            if model.wiring.mask and not policy.agent_connectors[RequireLegalAction]:
                context = ConnectorContext.from_policy(policy)
                settings = model.wiring.mask.name, model.wiring.network.options.gate
                policy.agent_connectors.prepend(RequireLegalAction(context, *settings))
        self._users.on_create_policy(policy_id=policy_id, policy=policy)


def _mend_connectors(worker: Any) -> None:
    """Again and again, since a restore puts the checkpoint's in their place, and tells no one."""
    for policy_id, policy in list(worker.policy_map.cache.items()):
        if policy.agent_connectors and not policy.agent_connectors[CopyStep]:
            policy.agent_connectors.prepend(CopyStep(ConnectorContext.from_policy(policy)))
        # Else the workers would go on merging the filters that they had before.
        maybe_get_filters_for_syncing(worker, policy_id)


def _put_observations_last(policy: Any) -> None:
    """Multi-agent training takes `len` of a batch's first column, so that must not be nested."""
    for column in (SampleBatch.OBS, SampleBatch.NEXT_OBS):
        if column in policy.view_requirements:
            policy.view_requirements[column] = policy.view_requirements.pop(column)


def _refuse_harmful_filter(name: str, model: OldStackAdapter) -> None:
    if name == "NoFilter":
        return
    if model.wiring.mask:
        raise ValueError(
            f"observation_filter={name!r} would change the mask {model.wiring.mask.name!r}. "
            f"{FILTER_ADVICE}"
        )
    if model.wiring.gate:
        raise ValueError(
            f"observation_filter={name!r} changes the observation. {gates.FILTER_ADVICE}"
        )
    for part in model.wiring.network.inputs:
        if part.space.dtype == np.uint8 and len(part.shape) > 1:
            raise ValueError(
                f"observation_filter={name!r} would ruin the uint8 image {part.name!r}. Remove "
                "the filter: zoo_impala scales such images itself, and zoo_lstm those of three "
                "axes."
            )
    if model.preprocessing.rescaled:
        raise ValueError(
            f"observation_filter={name!r} needs RLlib's preprocessor, which takes an entry of "
            "shape (128,) for Atari RAM. Remove the filter, and normalise in an environment "
            "wrapper, such as gymnasium.wrappers.NormalizeObservation, after FlattenObservation "
            "for a Dict or a Tuple."
        )
