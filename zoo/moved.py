"""Where the classes and functions that earlier releases' checkpoints name are now.

No other file knows an old path. `zoo_tests/releases/` lists the paths that must resolve.
"""

import sys
from functools import partial
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import wrapt

_MODELS = "ActionMaskedModel FreezableFCModel GatedModel ImpalaCNNModel SeparateLSTMModel"
_TF_POLICIES = (
    "APPOTF1Policy APPOTF2Policy ImpalaTF1Policy ImpalaTF2Policy PPOTF1Policy PPOTF2Policy"
)
_TF_FIXES = "Mended>KerasFixes WholeTarget mended>with_keras_fixes"
_CONNECTORS = "EnvToModuleConnectors LearnerConnectors PrepareLiveStep"
_RUNNERS = "ZooEnvRunner ZooMultiAgentEnvRunner"
_RUNNER_FIXES = "ClipActions MendedRunner>EnvRunnerFixes"

# The old module, the new one, and the names that went from one to the other. `Old>New` renames.
_MOVES = [
    ("acting.agent", "api.load", "load"),
    ("checks", "api.check", "check"),
    ("cli.environments", "training.environments", "NamedEnv"),
    ("cli.rewards", "training.rewards", "ScaleRewards"),
    ("cli.settings", "training.environments", "ImportedEnv"),
    ("configuration", "api.configure", "configure"),
    ("layers.by_entry", "layers.tower", "ByEntry"),
    ("layers.heads", "layers.dense", "FreeLogStdHead"),
    ("networks.base", "core.network", "Network"),
    ("networks.inputs", "layers.inputs", "Inputs"),
    ("networks.layers", "layers.dense", "Dense FreeLogStdHead MLP activation_class"),
    ("registry", "api.build", "build"),
    ("registry", "api.register", "list_models register register_models"),
    ("reuse", "api.freeze", "freeze unfreeze"),
    ("reuse", "api.transfer", "transfer"),
    ("rllib.callbacks", "rllib.config.callbacks", "require_restored"),
    ("rllib.callbacks", "rllib.config.old_stack_callbacks", "Callbacks"),
    ("rllib.classes", "rllib.old_stack.classes", _MODELS),
    ("rllib.connectors", "rllib.default_stack.connectors", _CONNECTORS),
    ("rllib.default_stack.env_runner", "rllib.fast.env_runner", _RUNNERS),
    ("rllib.default_stack.fused", "rllib.fast.connectors", "ActionsForEnv BatchForModule"),
    ("rllib.default_stack.mended_runner", "rllib.default_stack.env_runner", _RUNNER_FIXES),
    ("rllib.default_stack.quick_learner", "rllib.fast.learner", "QuickPPOLearner"),
    ("rllib.config.choice", "moved", "Choice>_Discarded"),
    ("rllib.config.guard", "moved", "_new_guarded"),
    ("rllib.config.record", "moved", "Record>_Discarded"),
    ("rllib.guard", "moved", "Record>_Discarded _new_guarded"),
    ("rllib.install", "moved", "Choice>_Discarded"),
    ("rllib.learners", "rllib.default_stack.learner", "ZooPPOLearner"),
    ("rllib.modelv2", "rllib.old_stack.modelv2", "ZooModel"),
    ("rllib.off_policy", "rllib.default_stack.dqn", "ForDQN"),
    ("rllib.off_policy", "rllib.default_stack.sac", "ForSAC"),
    ("rllib.pending", "rllib.config.start_weights", "LoadWeights Pending"),
    ("rllib.rlmodule", "rllib.default_stack.module", "ZooModule"),
    ("rllib.runner", "rllib.fast.connectors", "ActionsForEnv BatchForModule"),
    ("rllib.runner", "rllib.fast.env_runner", "ZooEnvRunner"),
    ("summaries", "api.summary", "SummaryCallback summary"),
    ("tf.classes", "rllib.old_stack.tf.classes", _MODELS),
    ("tf.policies", "rllib.old_stack.tf.policies", f"{_TF_FIXES} {_TF_POLICIES}"),
    ("weights.snapshot", "weights.snapshot", "Handling>Preprocessing"),
]
# With a script's function that uses both `zoo` and the word `options`, cloudpickle stores the
# module `zoo.options`. Nothing reads such a module, so one that is gone imports as empty.
_GONE = """
    ejecting options quiet randomness tf.bad_numbers tf.modelv2 tf.networks tf.runtime tf.tensors
"""
_OLD_MODULES = {f"zoo.{old}" for old in [*_GONE.split(), *(move[0] for move in _MOVES)]}


def redirect_old_paths() -> None:
    """Make each old module import, and give its names from their new places."""
    sys.meta_path.append(_EmptyModules())  # Last, so it is asked only about a file that is gone.
    for old in {move[0] for move in _MOVES}:
        wrapt.register_post_import_hook(_forward_old_names, f"zoo.{old}")


class _EmptyModules(MetaPathFinder, Loader):
    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        # An old module's package may be gone too.
        is_package = any(old.startswith(f"{name}.") for old in _OLD_MODULES)
        is_old = is_package or name in _OLD_MODULES
        return ModuleSpec(name, self, is_package=is_package) if is_old else None

    def exec_module(self, module: ModuleType) -> None:
        pass


def _forward_old_names(module: ModuleType) -> None:
    vars(module)["__getattr__"] = partial(_find, module.__name__)


def _find(module: str, name: str) -> Any:
    for old, new, names in _MOVES:
        for old_name, _, new_name in (each.partition(">") for each in names.split()):
            if (module, name) == (f"zoo.{old}", old_name):
                return getattr(import_module(f"zoo.{new}"), new_name or name)
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


class _Discarded:
    """Stands for the record of its changes that `zoo.configure` used to keep in a config."""


def _new_guarded(plain_class: type) -> Any:
    """Unpickle a config of 0.1.0 or 0.2.0 as a plain one. It has its model in it already."""

    def set_state(config: Any, state: dict[str, Any]) -> None:
        config.__class__ = plain_class
        vars(config).update(state)
        vars(config).pop("_zoo_record", None)

    return object.__new__(type("Unpickling", (plain_class,), {"__setstate__": set_state}))
