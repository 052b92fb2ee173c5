"""What a process has to import, and in which order it may."""

import tomllib
from pathlib import Path

import pytest

import zoo
from zoo_tests.helpers import run_python

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
CONTRACTS = {each["name"]: each for each in PROJECT["tool"]["importlinter"]["contracts"]}


def test_completion_offers_every_public_name():
    assert {"configure", "GatedModel", "layers", "wrappers"} <= set(zoo.__all__) <= set(dir(zoo))
    with pytest.raises(AttributeError, match="configur"):
        zoo.configur  # noqa: B018


def test_the_import_and_the_help_need_nothing_slow():
    script = """
import contextlib, sys, zoo, zoo.cli
with contextlib.suppress(SystemExit):
    zoo.cli.main(["train", "--help"])
print("slow:", {"ray", "tensorflow", "torch", "numpy", "gymnasium"} & sys.modules.keys())
"""
    shown = run_python("-c", script, tensorflow=True)
    assert "--recipe" in shown
    assert shown.endswith("slow: set()\n")


WITHOUT_RAY = """
import importlib, pkgutil, sys
sys.modules["ray"] = None
import zoo

for name in sys.argv[1:]:
    for found in pkgutil.walk_packages(getattr(importlib.import_module(name), "__path__", [])):
        importlib.import_module(f"{name}.{found.name}")

from gymnasium.spaces import Box, Dict, Discrete, MultiBinary
from zoo.acting.actor import Actor
from zoo.acting.agent import Agent
from zoo.acting.selectors import ActionSelector
from zoo.core.policy import Policy
from zoo.core.spec import ModelSpec
from zoo.weights.snapshot import Preprocessing

space = Dict({"action_mask": MultiBinary(3), "image": Box(0, 1, (6, 6, 2))})
policy = Policy(ModelSpec.read(zoo.SeparateLSTM, {}), space, Discrete(3))
agent = Agent(Actor(ActionSelector(policy.network, policy), Preprocessing(space), Discrete(3)))
print(agent.act(space.sample() | {"action_mask": [0, 0, 1]}))
"""


@pytest.mark.slow
def test_a_network_is_built_and_played_where_ray_is_not_installed():
    packages = CONTRACTS["No Ray below the adapters"]["source_modules"]
    assert run_python("-c", WITHOUT_RAY, *packages) == "2\n"


STRINGS = """
from gymnasium.spaces import Box, Discrete
from ray.rllib.models import MODEL_DEFAULTS, ModelCatalog

config = MODEL_DEFAULTS | {"custom_model": "zoo_lstm"}
print(type(ModelCatalog.get_model_v2(Box(0, 1, (2,)), Discrete(2), 2, config, "torch")).__name__)
"""
DEFAULT_STACK = """
import sys
from gymnasium.spaces import Box, Discrete
from ray.rllib.algorithms.ppo import PPOConfig

spaces = Box(0, 1, (4,)), Discrete(2)
module = zoo.build("zoo_fc", *spaces)
zoo.summary(zoo.configure(PPOConfig().environment("CartPole-v1"), "zoo_fc", weights=module))
zoo.freeze(module, "hidden")
zoo.load(module).act([0, 0, 0, 0])
assert zoo.check("zoo_fc", *spaces).ok
old = ("old_stack", "modelv2", "tensorflow", "zoo.tf")
print(sorted(n for n in sys.modules if n.startswith("zoo.") and any(word in n for word in old)))
"""


@pytest.mark.slow
@pytest.mark.parametrize("imports", ["zoo", "ray.rllib, zoo"])
def test_the_strings_are_registered_and_the_default_stack_loads_no_old_one(imports):
    loaded, model = run_python("-c", f"import {imports}{DEFAULT_STACK}{STRINGS}").splitlines()[-2:]
    assert loaded == str(["zoo.rllib.old_stack", "zoo.rllib.old_stack.catalog"])
    assert model == "SeparateLSTMModel"


QUIET = """
import logging, sys, zoo
from gymnasium.spaces import Box, Discrete

logging.getLogger("ray").addHandler(logging.StreamHandler(sys.stdout))
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "call", ["zoo.build('zoo_fc', Box(0, 1, (4,)), Discrete(2))", "zoo.summary('taxi')"]
)
def test_rllibs_note_on_its_own_deprecated_call_is_not_shown(call):
    assert not run_python("-c", f"import ray.rllib{QUIET}{call}")
