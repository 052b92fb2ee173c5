"""What earlier releases pickled, and where it is now. No other file knows an old path.

`zoo_tests/releases/` lists the paths. With a script's function, cloudpickle stores each module
whose name that function happens to use, so even a module with nothing to offer must import.
"""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import wrapt

_MODELS = "ActionMaskedModel FreezableFCModel GatedModel ImpalaCNNModel SeparateLSTMModel"
_CONNECTORS = "AddPreviousSteps EnvToModuleConnectors LearnerConnectors PrepareLiveStep"

# The old module, the new one, and the names that went from one to the other.
_MOVES = [
    ("acting.agent", "api.load", "load"),
    ("checks", "api.check", "check"),
    ("cli.settings", "cli.environments", "ImportedEnv"),
    ("configuration", "api.configure", "configure"),
    ("networks.base", "core.network", "Network"),
    ("networks.inputs", "layers.inputs", "Inputs"),
    ("networks.layers", "layers.dense", "Dense MLP activation_class"),
    ("networks.layers", "layers.heads", "FreeLogStdHead"),
    ("networks.wiring", "core.wiring", "Wiring"),
    ("registry", "api.build", "build"),
    ("registry", "api.register", "list_models register register_models"),
    ("reuse", "api.freeze", "freeze unfreeze"),
    ("reuse", "api.transfer", "transfer"),
    ("rllib.callbacks", "rllib.config.callbacks", "require_restored"),
    ("rllib.callbacks", "rllib.config.old_stack_callbacks", "Callbacks"),
    ("rllib.classes", "rllib.old_stack.classes", _MODELS),
    ("rllib.connectors", "rllib.default_stack.connectors", _CONNECTORS),
    ("rllib.distributions", "rllib.default_stack.distributions", "Joint"),
    ("rllib.folding", "rllib.default_stack.folding", "FoldIdleSteps"),
    ("rllib.guard", "rllib.config.guard", "Guarded _new_guarded"),
    ("rllib.guard", "rllib.config.record", "Record"),
    ("rllib.install", "rllib.config.choice", "Choice"),
    ("rllib.learners", "rllib.default_stack.learner", "ZooPPOLearner"),
    ("rllib.learners", "rllib.default_stack.quick_learner", "AddFrozenFeatures"),
    ("rllib.legal_action", "rllib.old_stack.connectors", "RequireLegalAction"),
    ("rllib.modelv2", "rllib.old_stack.modelv2", "ZooModel"),
    ("rllib.off_policy", "rllib.default_stack.dqn", "ForDQN"),
    ("rllib.off_policy", "rllib.default_stack.sac", "ForSAC SquashedGaussian"),
    ("rllib.old_stack", "rllib.old_stack.adapter", "_LastBatch"),
    ("rllib.pending", "rllib.config.start_weights", "LoadWeights Pending"),
    ("rllib.pickles", "rllib.policies.pickles", "Missing"),
    ("rllib.preprocessing", "rllib.old_stack.preprocessor", "Preprocessing"),
    ("rllib.rlmodule", "rllib.default_stack.module", "ZooModule"),
    ("rllib.runner", "rllib.default_stack.env_runner", "ZooEnvRunner"),
    ("rllib.runner", "rllib.default_stack.fused", "ActionsForEnv BatchForModule"),
    ("spaces.actions", "core.actions", "Actions"),
    ("summaries", "api.summary", "SummaryCallback summary"),
]
_OTHER_MODULES = """
    acting.export cli.check cli.curve cli.eject cli.export cli.listing cli.summary cli.train
    ejecting networks.gating networks.masking options quiet randomness rllib.adapter
    rllib.catalog rllib.checkpoints rllib.handling rllib.live rllib.model_config rllib.offsets
    rllib.restoring rllib.saved rllib.sources rllib.support rllib.targets rllib.tensorflow
    rllib.unbuilt tf.runtime weights.freezing weights.matching
"""
_OLD_MODULES = {f"zoo.{old}" for old in [*_OTHER_MODULES.split(), *(move[0] for move in _MOVES)]}


def redirect_old_paths() -> None:
    sys.meta_path.append(_EmptyModules())  # Last, so it is asked only about a file that is gone.
    for old in {move[0] for move in _MOVES}:
        wrapt.register_post_import_hook(_lead_on, f"zoo.{old}")
    _upgrade("zoo.core.wiring", "Wiring", "mask", _upgrade_wiring)
    _upgrade("zoo.acting.actor", "Actor", "_flattens", _upgrade_actor)


class _EmptyModules(MetaPathFinder, Loader):
    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _OLD_MODULES else None

    def exec_module(self, module: ModuleType) -> None:
        pass


def _lead_on(module: ModuleType) -> None:
    vars(module)["__getattr__"] = partial(_find, module.__name__)


def _find(module: str, name: str) -> Any:
    for old, new, names in _MOVES:
        if module == f"zoo.{old}" and name in names.split():
            return getattr(import_module(f"zoo.{new}"), name)
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


def _upgrade(module: str, name: str, old_attribute: str, upgrade: Callable[[Any], None]) -> None:
    """Have the class upgrade each object that is unpickled with that attribute."""

    def set_state(self: Any, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if old_attribute in state:
            upgrade(self)
            del vars(self)[old_attribute]

    wrapt.register_post_import_hook(
        lambda found: setattr(getattr(found, name), "__setstate__", set_state), module
    )


def _upgrade_wiring(wiring: Any) -> None:
    wiring.actions.mask = wiring.mask


def _upgrade_actor(actor: Any) -> None:
    decider = import_module("zoo.rllib.policies.actors").decider_for(actor.module)
    handling = replace(actor.handling, flattens=actor._flattens, filters={None: actor._filter})
    vars(actor).update(vars(type(actor)(decider, handling, actor.action_space)))
