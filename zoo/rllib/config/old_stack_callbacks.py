"""What `configure` adds to the old stack's callbacks."""

import sys
from collections.abc import Callable
from typing import Any, ClassVar, Self

from ray.rllib.callbacks.callbacks import RLlibCallback

from ...spaces.errors import ZooError
from ...spaces.flat_actions import require_flat
from ...spaces.parts import observation_parts
from ...wrappers.turns import hide_waiting_agents
from ..old_stack.adapter import OldStackAdapter
from ..old_stack.policy_setup import (
    has_one_agent,
    mend_connectors,
    prepare_policy,
    spare_needless_padding,
)
from ..policies.live import policies_of
from .callbacks import raise_learners_faults
from .start_weights import load_into_worker, prepare_algorithm


class Callbacks:
    """The old stack takes one callbacks class. This one does our part, then calls the user's."""

    users: ClassVar[Callable[[], Any]] = RLlibCallback
    _has_sampled = False

    @classmethod
    def around(cls, users: Callable[[], Any]) -> type[Self]:
        # A class, since a policy calls `on_learn_on_batch` for no other kind of factory.
        return cls if users is cls.users else type(cls.__name__, (cls,), {"users": users})

    def __init__(self) -> None:
        self._users = type(self).users()

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_users"), name)

    def on_algorithm_init(self, **kwargs: Any) -> None:
        prepare_algorithm(kwargs["algorithm"])
        spare_needless_padding(kwargs["algorithm"])
        self._users.on_algorithm_init(**kwargs)

    def on_train_result(self, *, algorithm: Any, **kwargs: Any) -> None:
        raise_learners_faults(algorithm=algorithm)
        mend_connectors(algorithm.env_runner)
        self._users.on_train_result(algorithm=algorithm, **kwargs)

    def on_checkpoint_loaded(self, *, algorithm: Any, **kwargs: Any) -> None:
        # RLlib has put the checkpoint's config in place of the one that built the model. The
        # next checkpoint would then misstate what is frozen.
        for policy in policies_of(algorithm).values():
            if isinstance(policy.model, OldStackAdapter):
                policy.config["model"] = policy.model.model_config
        mend_connectors(algorithm.env_runner)
        self._users.on_checkpoint_loaded(algorithm=algorithm, **kwargs)

    def on_sub_environment_created(self, *, sub_environment: Any, **kwargs: Any) -> None:
        # Under restart_failed_sub_environments, RLlib makes a new one while it handles the error.
        if self._has_sampled and isinstance(error := sys.exception(), ZooError):
            raise error
        self._users.on_sub_environment_created(sub_environment=sub_environment, **kwargs)
        # RLlib would trip over these spaces before it builds the model, and name no fix.
        if has_one_agent(sub_environment):
            observation_parts(sub_environment.observation_space)
            require_flat(sub_environment.action_space)
        else:
            hide_waiting_agents(sub_environment)

    def on_episode_created(self, *, worker: Any, **kwargs: Any) -> None:
        self._has_sampled = True
        mend_connectors(worker)
        self._users.on_episode_created(worker=worker, **kwargs)

    def on_create_policy(self, *, policy_id: str, policy: Any) -> None:
        prepare_policy(policy)
        self._users.on_create_policy(policy_id=policy_id, policy=policy)


class KeepsCallbacks:
    """A mixin for a RolloutWorker whose config may be a dict with other callbacks than ours.

    Nothing then tells the zoo that the algorithm is built, so each worker sets itself up.
    """

    def __init__(self, *, config: Any, **kwargs: Any) -> None:
        given = config.callbacks_class
        has_ours = isinstance(given, type) and issubclass(given, Callbacks)
        if not has_ours:
            config = config.copy(copy_frozen=False).callbacks(Callbacks.around(given))
        super().__init__(config=config, **kwargs)  # type: ignore[call-arg]
        if not has_ours:
            load_into_worker(self)
