"""With the gate shut, a whole run gives the same weights, metrics and callbacks."""

import re
from itertools import filterfalse

import numpy as np
import pytest
import torch
import tree
from gymnasium.spaces import Discrete
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

import zoo
from zoo.rllib.common.versions import set_learner
from zoo.rllib.fast import gate
from zoo.rllib.fast.env_runner import ZooEnvRunner
from zoo.rllib.fast.metrics import SparingLogger
from zoo_tests.cases import CASES, Case
from zoo_tests.envs import Noise
from zoo_tests.helpers import assert_trained, noise_config, small, weights_of, with_filter
from zoo_tests.older_ray.installed import since
from zoo_tests.runs import PREVIOUS, SCALED, VECTOR, two_players

MASKED = CASES["vector and mask"]
TIMED = re.compile("timer|time_between|sample$|throughput|duration|module_sum_episodes_length")


class OwnLearner(PPOTorchLearner):
    pass


class Events(RLlibCallback):
    def __init__(self):
        self.seen = []
        for event in ("created", "start", "step", "end"):
            setattr(self, f"on_episode_{event}", self.recorder(event))

    def recorder(self, event):
        def record(*, episode, env_index, metrics_logger, **_):
            self.seen.append((event, env_index, len(episode)))
            metrics_logger.log_value(("own", event), 1, reduce="sum")
            metrics_logger.log_value(("own", "length"), len(episode), window=5)

        return record


def run(build_algo, config, model, options):
    config.callbacks(Events).env_runners(num_envs_per_env_runner=3)
    config.training(train_batch_size=60, minibatch_size=20, num_epochs=2)
    algorithm = build_algo(zoo.configure(config, model, **small(model) | options))
    result = [algorithm.train() for _ in range(2)][-1]
    metrics = {
        "/".join(map(str, path)): value
        for path, value in tree.flatten_with_path([result["env_runners"], result["learners"]])
        if "timers" not in path  # Each connector has one under its own name.
    }
    weights = {key: weights_of(algorithm, key) for key in config.policies}
    return algorithm, metrics, weights


def assert_same_runs(build_algo, make_config, model, **options):
    with gate.switched_off(*gate.PATHS):
        theirs, their_metrics, their_weights = run(build_algo, make_config(), model, options)
    ours, metrics, weights = run(build_algo, make_config(), model, options)

    for algorithm in (ours, theirs):
        for worker in (algorithm.env_runner, algorithm.learner_group._learner):
            assert (type(worker.metrics) is SparingLogger) == (algorithm is ours)
    assert ours.env_runner._callbacks[0].seen == theirs.env_runner._callbacks[0].seen
    tree.map_structure(lambda *x: np.testing.assert_allclose(*x, atol=1e-4), weights, their_weights)
    assert metrics.keys() == their_metrics.keys()
    for name in filterfalse(TIMED.search, metrics):
        expected = pytest.approx(their_metrics[name], abs=1e-4, rel=1e-4, nan_ok=True)
        assert metrics[name] == expected, name


@pytest.mark.parametrize(
    "case",
    [
        MASKED,
        CASES["memory and mask"],
        CASES["flat mask of components"],
        Case("zoo_simba", *SCALED),
        Case("zoo_attention", *VECTOR),
    ],
    ids=lambda case: case.model,
)
def test_each_kind_of_model(build_algo, case):
    options = PREVIOUS if case.model == "zoo_lstm" else {}
    assert_same_runs(build_algo, lambda: noise_config("new", case), case.model, **options)


@pytest.mark.parametrize(
    "settings",
    [
        {"entropy_coeff": [[0, 0.5], [100, 0.1]], "lr": [[0, 1e-3], [100, 1e-4]], "kl_coeff": 3.0},
        {"use_kl_loss": False, "clip_param": 0.001, "vf_clip_param": 0.5, "grad_clip": 0.1},
        {"use_critic": False, "use_gae": False, "batch_mode": "complete_episodes"},
    ],
    ids=["schedules", "clipping", "no critic"],
)
def test_the_settings_of_the_loss(build_algo, settings):
    def make_config():
        config = noise_config("new", Case("zoo_fc", *VECTOR)).training(vf_loss_coeff=0.3)
        return with_filter(config.update_from_dict(settings))

    assert_same_runs(build_algo, make_config, "zoo_fc")


def test_two_policies(build_algo):
    assert_same_runs(build_algo, lambda: two_players("new"), "zoo_fc")


@pytest.mark.parametrize("log_gradients", [False, True])
def test_a_gradient_that_is_not_finite_gets_rllibs_treatment(build_algo, log_gradients):
    weights = []
    for learner_class in (PPOTorchLearner, OwnLearner):
        config = set_learner(noise_config("new", MASKED), learner_class=learner_class)
        config.reporting(log_gradients=log_gradients)
        algorithm = build_algo(zoo.configure(config, "zoo_masked", **small("zoo_masked")))
        head = algorithm.learner_group._learner.module["default_policy"].policy_head
        head.bias.register_hook(lambda gradient: gradient * torch.nan)
        algorithm.train()
        weights.append(weights_of(algorithm))
    assert not weights[0]["policy_head.bias"].any()
    tree.map_structure(lambda *x: np.testing.assert_allclose(*x, atol=1e-4), *weights)


@pytest.mark.parametrize("off_when_saved", [(), gate.PATHS], ids=["gate open", "gate shut"])
def test_a_checkpoint_goes_on_alike_with_the_gate_open_or_shut(
    build_algo, tmp_path, off_when_saved
):
    def build():
        config = with_filter(noise_config("new", Case("zoo_fc", *VECTOR)))
        return build_algo(zoo.configure(config, "zoo_fc", **small("zoo_fc")))

    with gate.switched_off(*off_when_saved):
        first = build()
        first.train()
        first.save(str(tmp_path))
    weights = []
    for off in ((), gate.PATHS):
        with gate.switched_off(*off):
            algorithm = build()
            algorithm.restore(str(tmp_path))
            algorithm.train()
        weights.append(weights_of(algorithm))
    assert_trained(weights_of(first), weights[0])
    tree.map_structure(lambda *x: np.testing.assert_allclose(*x, atol=1e-4), *weights)


class FailsOnce(Noise):
    steps = 0

    def step(self, action):
        FailsOnce.steps += 1
        if FailsOnce.steps == 9:
            raise OSError("The simulator is gone.")
        return super().step(action)


@since("2.54", "the zoo leaves the sampling loop to RLlib.")
def test_an_environment_that_fails_is_made_again():
    lengths = []
    for runner_class in (ZooEnvRunner, SingleAgentEnvRunner):
        FailsOnce.steps = 0
        config = noise_config("new", Case("zoo_fc", VECTOR[0], Discrete(2))).environment(FailsOnce)
        config.fault_tolerance(restart_failed_sub_environments=True)
        runner = runner_class(config=zoo.configure(config, "zoo_fc"))
        lengths.append([len(episode) for episode in runner.sample(num_timesteps=30)])
    assert lengths[0] == lengths[1]
    assert sum(lengths[0]) >= 30
