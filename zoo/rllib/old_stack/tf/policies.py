"""RLlib's TensorFlow policies, mended for Keras 3 and freezing."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from ray.rllib.algorithms.appo import appo_tf_policy as appo
from ray.rllib.algorithms.impala import impala_tf_policy as impala
from ray.rllib.algorithms.ppo import ppo_tf_policy as ppo
from ray.rllib.models.tf.tf_modelv2 import tf1
from ray.rllib.policy.policy import Policy

from ....spaces.errors import ZooError
from ...common.restoring import refuse
from ...common.tf_variables import read_variables, session_of, write_variables
from ..catalog import model_class_of
from .modelv2 import BUILT_BY_OWN_POLICY, ZooTFModel

_OPTIMIZER_STATE = "_optimizer_variables"


def _with_own_errors(name: str) -> Callable[..., Any]:
    """Wrap RLlib's method so that it raises the zoo's error, which a graph would bury."""

    def method(self: "KerasFixes", *args: Any, **kwargs: Any) -> Any:
        try:
            return getattr(super(KerasFixes, self), name)(*args, **kwargs)
        except tf1.errors.InvalidArgumentError as error:
            if found := re.search(r"^[\w.]*ZooError: (.*)", error.message, re.MULTILINE):
                raise ZooError(found[1]) from None
            raise

    return method


class KerasFixes(Policy):
    """A mixin that fits one of RLlib's TensorFlow policies to Keras 3 and to frozen layers."""

    compute_actions_from_input_dict = _with_own_errors("compute_actions_from_input_dict")
    postprocess_trajectory = _with_own_errors("postprocess_trajectory")
    learn_on_batch = _with_own_errors("learn_on_batch")
    learn_on_loaded_batch = _with_own_errors("learn_on_loaded_batch")

    def make_model(self) -> Any:
        token = BUILT_BY_OWN_POLICY.set(True)
        try:
            return super().make_model()
        finally:
            BUILT_BY_OWN_POLICY.reset(token)

    def optimizer(self) -> Any:
        if not super().optimizer.__module__.startswith("ray."):  # The user's own.
            return super().optimizer()
        rates = [self.cur_lr]
        if self.config.get("_separate_vf_optimizer"):
            rates.append(self.config["_lr_vf"])
        return [self._make_optimizer(rate) for rate in rates]

    def loss(self, model: Any, dist_class: Any, train_batch: Any) -> Any:
        losses = super().loss(model, dist_class, train_batch)
        if not isinstance(model, ZooTFModel):
            return losses
        with tf1.control_dependencies(model.require_trainable(train_batch)):
            one = tf1.identity(1.0)
        # As a factor, since a graph runs nothing that the gradients can do without.
        return tf1.nest.map_structure(lambda loss: loss * one, losses)

    def get_state(self) -> dict[str, Any]:
        state = super().get_state()
        # RLlib has stored the class's name, which is that of its own.
        state["policy_spec"]["policy_class"] = next(
            cls for cls in type(self).__mro__ if not cls.__name__.endswith("_traced")
        )
        if self.framework == "tf2":
            state[_OPTIMIZER_STATE] = [variable.numpy() for variable in state[_OPTIMIZER_STATE]]
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        if isinstance(self.model, ZooTFModel):
            self._require_same_model(state)
        if self.framework == "tf" and _OPTIMIZER_STATE in state:
            # A frozen layer has no moments here, whatever it had in the checkpoint.
            ours = self._optimizer_variables.variables
            moments = {name: x for name, x in state[_OPTIMIZER_STATE].items() if name in ours}
            state = state | {_OPTIMIZER_STATE: moments or None}
        super().set_state(state)

    def _make_optimizer(self, rate: Any) -> Any:
        import tf_keras

        legacy, config = tf_keras.optimizers.legacy, self.config
        is_adam = config.get("opt_type", "adam") == "adam"
        settings = [] if is_adam else [config[key] for key in ("decay", "momentum", "epsilon")]
        if self.framework == "tf":
            kind = tf1.train.AdamOptimizer if is_adam else tf1.train.RMSPropOptimizer
            return kind(rate, *settings)
        optimizer = (legacy.Adam if is_adam else legacy.RMSprop)(rate, *settings)
        # Made only at the first update, its moments would miss a checkpoint's.
        optimizer._create_all_weights(self.model.variables())
        return optimizer

    def _require_same_model(self, state: dict[str, Any]) -> None:
        if "policy_spec" in state:
            theirs = model_class_of(state["policy_spec"]["config"]["model"])
            if not (isinstance(theirs, type) and issubclass(theirs, ZooTFModel)):
                refuse("it is not of a zoo model in TensorFlow")
        weights = state["weights"]
        if isinstance(weights, dict) != (self.framework == "tf"):
            refuse("one of them is in graph mode, and the other eager")
        shapes = [
            list(np.shape(x)) for x in (weights.values() if self.framework == "tf" else weights)
        ]
        if shapes != [variable.shape.as_list() for variable in self.model.variables()]:
            refuse("its layers have other sizes")


class WholeTarget(Policy):
    """Updates all of APPO's target network, where RLlib would leave out the frozen layers."""

    def update_target(self, tau: float | None = None) -> None:
        tau = tau or self.config.get("tau", 1.0)
        with session_of(self):
            targets = self.target_model.variables()
            pairs = zip(
                read_variables(self.model.variables()), read_variables(targets), strict=True
            )
            write_variables(targets, [tau * new + (1 - tau) * old for new, old in pairs])


# Under RLlib's own names, since it warns at every checkpoint of a name that it does not know.
class PPOTF1Policy(KerasFixes, ppo.PPOTF1Policy): ...


class PPOTF2Policy(KerasFixes, ppo.PPOTF2Policy): ...


class APPOTF1Policy(KerasFixes, WholeTarget, appo.APPOTF1Policy): ...


class APPOTF2Policy(KerasFixes, WholeTarget, appo.APPOTF2Policy): ...


class ImpalaTF1Policy(KerasFixes, impala.ImpalaTF1Policy): ...


class ImpalaTF2Policy(KerasFixes, impala.ImpalaTF2Policy): ...


_READY = {cls.__bases__[-1]: cls for cls in KerasFixes.__subclasses__()}


def with_keras_fixes(policy_class: type) -> type:
    """Return a subclass of the policy class that can serve a zoo model."""
    if issubclass(policy_class, KerasFixes):
        return policy_class
    if policy_class in _READY:
        return _READY[policy_class]
    mixins = [KerasFixes, WholeTarget] if hasattr(policy_class, "update_target") else [KerasFixes]
    return type(policy_class.__name__, (*mixins, policy_class), {"__module__": "__main__"})
