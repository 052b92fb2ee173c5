"""Each of these holds on every Ray: a feature works, or is refused with the version that has it."""

import re
from contextlib import nullcontext

import pytest
import torch
from ray.rllib.algorithms.bc import BCConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.core.rl_module import RLModuleSpec
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

import zoo
from zoo.rllib.common.versions import NEWEST_TESTED, OlderRayError
from zoo.rllib.fast import gate
from zoo_tests.helpers import base_config, run_python, small
from zoo_tests.manual.test_pages import ROOT, read
from zoo_tests.older_ray.installed import is_before
from zoo_tests.runs import MASKED, VECTOR, off_policy, two_players


def in_a_spec():
    spec = RLModuleSpec(zoo.FreezableFCModule, model_config={"fcnet_hiddens": [4]})
    return off_policy(DQNConfig, VECTOR).rl_module(rl_module_spec=spec)


FEATURES = {
    "2.47": lambda: zoo.configure(off_policy(DQNConfig, VECTOR), "zoo_gru", **small("zoo_gru")),
    "2.49": lambda: zoo.configure(off_policy(SACConfig, VECTOR), "zoo_fc", **small("zoo_fc")),
    "2.51": lambda: zoo.configure(off_policy(DQNConfig, MASKED), "zoo_fc", **small("zoo_fc")),
    "2.53": in_a_spec,
    "2.54": lambda: zoo.configure(BCConfig().offline_data(input_read_episodes=True), "zoo_gru"),
}


@pytest.mark.parametrize("version", FEATURES)
def test_a_feature_is_refused_exactly_where_the_manual_says(build_algo, version):
    refused = pytest.raises(OlderRayError, match=f"needs Ray {version} or later")
    with refused if is_before(version) else nullcontext():
        config = FEATURES[version]()
        if isinstance(config, BCConfig):  # `test_memory.py` has the data to train that.
            config.get_state()
        else:
            algorithm = build_algo(config)
            assert [algorithm.train()["training_iteration"] for _ in range(2)] == [1, 2]


def test_the_manual_has_the_versions():
    page, newest = read("installing"), "{}.{}".format(*NEWEST_TESTED)
    assert re.findall(r"^\| [^|]+ \| (2\.\d+) \|$", page, re.M) == [*FEATURES, "2.54"]
    assert f"ray=={newest}." in (ROOT / "constraints.txt").read_text()
    [oldest] = re.findall(r'"ray\[rllib\]>=([\d.]+),<3"', (ROOT / "pyproject.toml").read_text())
    assert f"ray[rllib]=={oldest}.0" in (ROOT / "requirements-oldest.txt").read_text()


class OwnRunner(SingleAgentEnvRunner):
    pass


@pytest.mark.parametrize("runner", [None, OwnRunner])
def test_an_env_runner_gets_the_options_in_rllibs_place(build_algo, runner):
    config = base_config("new").env_runners(env_runner_cls=runner)
    config.rl_module(model_config={"fcnet_activation": "relu"})
    algorithm = build_algo(zoo.configure(config, "zoo_fc", fcnet_hiddens=[4]))
    assert isinstance(algorithm.env_runner, runner or SingleAgentEnvRunner)
    assert algorithm.env_runner.module.zoo_policy.network.options.fcnet_activation == "relu"


def test_a_gated_player_beside_one_without_a_gate(build_algo):
    config = zoo.configure(two_players("new"), "zoo_fc", fcnet_hiddens=[4])
    zoo.configure(config, "zoo_gated", module_id="p0", gate={"index": 0, "above": 0})
    learned = build_algo(config).train()["learners"]
    assert all(torch.tensor(learned[key]["total_loss"]).isfinite() for key in ("p0", "p1"))


LATER_RAY = """
import logging, sys, ray, zoo
from ray.rllib.algorithms.ppo import PPOConfig
logging.basicConfig(stream=sys.stdout)
ray.__version__ = sys.argv[1]
for _ in range(2):
    zoo.configure(PPOConfig(), "zoo_fc")
from zoo.rllib.fast import gate
print([path for path in gate.PATHS if gate.is_on(path)])
"""


@pytest.mark.slow
@pytest.mark.parametrize(("later", "warnings"), [(0, 0), (1, 1)])
def test_a_later_ray_gets_one_warning_and_rllibs_own_code(later, warnings):
    version = f"{NEWEST_TESTED[0]}.{NEWEST_TESTED[1] + later}.9"
    output = run_python("-c", LATER_RAY, version)
    assert output.count("is newer than any") == warnings
    assert str(["frozen features"] if later else [*gate.PATHS]) in output
