"""What `configure` adds to PPO's learner. Checkpoints store these class paths."""

from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner

from .connectors import AddPreviousSteps
from .folding import FoldIdleSteps


class ZooPPOLearner(PPOTorchLearner):
    def build(self) -> None:
        super().build()
        # Only here is gamma final: Tune may have been searching over it.
        self._learner_connector.insert_after(AddPreviousSteps, FoldIdleSteps(self.config.gamma))


def extended(learner_class: type) -> type:
    """The user's learner, with ours behind it."""
    if learner_class is PPOTorchLearner:
        return ZooPPOLearner
    if issubclass(learner_class, ZooPPOLearner):
        return learner_class
    if not issubclass(learner_class, PPOTorchLearner):
        raise ValueError(
            f"zoo.configure would have to replace your learner class {learner_class.__name__}. "
            "Make it a subclass of PPOTorchLearner, which the zoo can extend."
        )
    members = {"__module__": learner_class.__module__}
    return type(learner_class.__name__, (learner_class, ZooPPOLearner), members)
