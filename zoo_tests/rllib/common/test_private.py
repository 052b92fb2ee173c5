"""The private names of RLlib's are in one file, and the installed RLlib has them all."""

import inspect
import re
from pydoc import locate

import pytest
from ray.rllib.algorithms.ppo import PPOConfig

from zoo.rllib.common import private
from zoo.rllib.common.versions import RAY
from zoo.spaces.errors import ZooError

NAMES = [value for value in vars(private).values() if isinstance(value, private.Private)]


def test_the_installed_rllib_has_each():
    def has(entry):
        owner = locate(f"ray.rllib.{entry.owner}")
        ours = [cls for cls in owner.__mro__ if cls.__module__.startswith("ray.")]
        modules = {inspect.getmodule(cls) for cls in ours}
        assignment = re.compile(rf"self\.{entry.name}\b(:.*)? = ")
        is_set = any(assignment.search(inspect.getsource(module)) for module in modules)
        return is_set or hasattr(owner, entry.name)

    assert [entry for entry in NAMES if entry.since <= RAY and not has(entry)] == []


def test_one_that_is_missing_can_be_neither_read_nor_set():
    config, renamed = PPOConfig(), private.Private("algorithms.Config", "_renamed")
    with pytest.raises(ZooError, match=r"algorithms\.Config\._renamed.*Upgrade the zoo"):
        renamed.of(config)
    with pytest.raises(ZooError):
        renamed.set(config, 1)
    assert not hasattr(config, "_renamed")
