"""The fused connectors give the episodes that RLlib's own would."""

import numpy as np
import pytest
import torch
import tree
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.connectors.env_to_module import EnvToModulePipeline
from ray.rllib.connectors.module_to_env import ModuleToEnvPipeline
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.rllib.offline.offline_env_runner import OfflineSingleAgentEnvRunner

import zoo
from zoo.rllib.common.made_classes import with_mixin
from zoo.rllib.config.configured import applied
from zoo.rllib.default_stack.env_runner import EnvRunnerFixes
from zoo.rllib.fast.connectors import ActionsForEnv, BatchForModule
from zoo.rllib.fast.env_runner import ZooEnvRunner, ZooMultiAgentEnvRunner
from zoo_tests.cases import CASES, Case
from zoo_tests.envs import Recorded
from zoo_tests.helpers import base_config, noise_config, small, with_filter
from zoo_tests.runs import PREVIOUS, SCALED, config_for, two_players


def configured(case, change=lambda config: config):
    config = noise_config("new", case).environment(Recorded).env_runners(num_envs_per_env_runner=3)
    options = small(case.model) | (PREVIOUS if case.model == "zoo_lstm" else {})
    return zoo.configure(change(config), case.model, **options)


def is_fused(runner):
    return bool(runner._env_to_module[BatchForModule] and runner._module_to_env[ActionsForEnv])


def record(runner_class, config, explore):
    """What the learner would get from two batches, and what the environments got."""
    Recorded.log.clear()
    torch.manual_seed(0)
    runner = runner_class(config=config)
    assert is_fused(runner) == (runner_class is ZooEnvRunner)
    episodes = [e for _ in range(2) for e in runner.sample(num_timesteps=24, explore=explore)]
    kept = [
        [
            episode.get_observations(),
            episode.get_actions(),
            {key: buffer.get() for key, buffer in episode.extra_model_outputs.items()},
        ]
        for episode in episodes
    ]
    return [kept, [[action for *_, action in steps] for steps in Recorded.log]]


def assert_same_episodes(config, explore=True):
    def same(ours, theirs):
        np.testing.assert_allclose(np.asarray(ours), np.asarray(theirs), atol=1e-5, strict=True)

    plain = with_mixin(SingleAgentEnvRunner, EnvRunnerFixes)
    runs = [record(cls, config, explore) for cls in (ZooEnvRunner, plain)]
    tree.map_structure(same, *runs)


@pytest.mark.parametrize("explore", [True, False])
@pytest.mark.parametrize("case", CASES)
def test_every_kind_of_space(case, explore):
    assert_same_episodes(configured(CASES[case]), explore)


@pytest.mark.parametrize("model", ["zoo_fc", "zoo_lstm"])
@pytest.mark.parametrize(
    "change",
    [
        with_filter,
        lambda config: config.environment(normalize_actions=False),
        lambda config: config.environment(normalize_actions=False, clip_actions=True),
    ],
    ids=["filter", "raw actions", "clipped actions"],
)
def test_filters_and_action_scaling(model, change):
    assert_same_episodes(configured(Case(model, *SCALED), change))


class Own(ConnectorV2):
    def __call__(self, *, batch, **kwargs):
        return batch


@pytest.mark.parametrize("place", ["env_to_module_connector", "module_to_env_connector"])
def test_a_users_connector_keeps_rllibs_own(place):
    config = config_for("new").env_runners(**{place: lambda *_: Own()})
    runner = ZooEnvRunner(config=zoo.configure(config, "zoo_fc"))
    assert not is_fused(runner)
    assert runner.sample(num_timesteps=8)


class OwnRunner(SingleAgentEnvRunner):
    pass


def test_it_replaces_no_other_runner(tmp_path):
    own = config_for("new").env_runners(env_runner_cls=OwnRunner)
    recording = config_for("new").offline_data(output=str(tmp_path))
    configs = own, recording, two_players("new")
    own, recording, game = (applied(zoo.configure(x, "zoo_fc")).env_runner_cls for x in configs)
    assert game is ZooMultiAgentEnvRunner
    assert issubclass(own, OwnRunner)
    assert issubclass(recording, OfflineSingleAgentEnvRunner)


def test_a_game_keeps_the_runner_that_the_user_sets():
    config = zoo.configure(two_players("new"), "zoo_fc")
    chosen = applied(config.env_runners(env_runner_cls=MultiAgentEnvRunner)).env_runner_cls
    assert issubclass(chosen, MultiAgentEnvRunner)
    assert not issubclass(chosen, ZooMultiAgentEnvRunner)


def test_the_pipelines_open_from_a_checkpoint(trained):
    folder = trained("zoo_lstm, new").folder / "env_runner"
    assert EnvToModulePipeline.from_checkpoint(folder / "env_to_module_connector")[BatchForModule]
    assert ModuleToEnvPipeline.from_checkpoint(folder / "module_to_env_connector")[ActionsForEnv]


def test_the_evaluation_alone_can_be_recorded(build_algo, tmp_path):
    config = base_config("new")
    config.evaluation(evaluation_interval=1, evaluation_config={"output": str(tmp_path)})
    algorithm = build_algo(zoo.configure(config, "zoo_fc", fcnet_hiddens=[5]))
    recorder = algorithm.eval_env_runner
    assert isinstance(algorithm.env_runner, ZooEnvRunner)
    assert isinstance(recorder, OfflineSingleAgentEnvRunner)
    assert recorder.module.policy_head.in_features == 5
