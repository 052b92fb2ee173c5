"""Small configs, and the same view of a model on every interface."""

import os
import subprocess
import sys
from itertools import cycle, product

import numpy as np
import torch
import tree
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.models import ModelCatalog
from ray.rllib.models.catalog import MODEL_DEFAULTS

import zoo
from zoo.checks.feeding import subject_for
from zoo.registry import lookup, torch_models
from zoo.rllib.old_stack.catalog import model_class_for
from zoo_tests.envs import Noise

STACKS = ["new", "old"]
# "string" is the old stack with a plain `custom_model`, and so with RLlib's preprocessor.
ROUTES = [*STACKS, "string"]
# TensorFlow's eager and graph modes. These serve as routes too, through `zoo.configure`.
MODES = ["tf2", "tf"]
INTERFACES = ["rlmodule", "modelv2", "preprocessed"]
# Where a test is slow and is mostly about shared code, the later models get fewer variations.
FIRST_MODELS = ["zoo_fc", "zoo_lstm", "zoo_impala", "zoo_masked", "zoo_gated"]

_SMALL = {
    "fcnet_hiddens": [16],
    "lstm_cell_size": 8,
    "channels": [4, 4],
    "conv_filters": [[4, 3, 2], [4, 3, 2]],
    "actor_width": 8,
    "critic_width": 8,
    "critic_blocks": 1,
    "attention_dim": 8,
    "attention_window": 6,
    "width": 8,
    "depth": 1,
}


def in_turn(subjects, *axes):
    """One case for each subject. The subjects take the combinations of the axes' values in turn."""
    return [(subject, *values) for subject, values in zip(subjects, cycle(product(*axes)))]


def model_cases(*axes):
    """The first models with every combination of the axes' values, and each later one with one."""
    later = [name for name in torch_models() if name not in FIRST_MODELS]
    return [*product(FIRST_MODELS, *axes), *in_turn(later, *axes)]


def small(name):
    """Options that make a model quick to test."""
    known = lookup(name).Options.types()
    options = {option: value for option, value in _SMALL.items() if option in known}
    if "memory" in known:  # It has none by default, and so refuses their sizes.
        options = {
            key: x for key, x in options.items() if not key.startswith(("lstm", "attention"))
        }
    if "points_to" in known:  # An action may have as many values as some entry has rows.
        options["points_to"] = options["action_per"] = None
    return options | ({"gate": always_open} if "gated" in name else {})


def always_open(observation):
    first = tree.flatten(observation)[0]
    return np.ones(len(first), bool)


def build_as(interface, name, observation_space, action_space, **options):
    if interface != "preprocessed":
        return zoo.build(name, observation_space, action_space, api=interface, **options)
    flat_space = ModelCatalog.get_preprocessor_for_space(observation_space).observation_space
    _, num_outputs = ModelCatalog.get_action_dist(action_space, None, framework="torch")
    config = MODEL_DEFAULTS | {
        "custom_model": model_class_for(lookup(name), in_tensorflow=False),
        "custom_model_config": options,
    }
    return ModelCatalog.get_model_v2(flat_space, action_space, num_outputs, config, "torch")


def outputs_of(model):
    """A model's logits, values and state on one fixed batch."""
    subject = subject_for(model)
    return subject.run(subject.sample(3, 4))


def count_parameters(model, trainable=False):
    return sum(p.numel() for p in model.parameters() if p.requires_grad or not trainable)


def base_config(route, env="CartPole-v1", algorithm=PPOConfig, **env_config):
    is_new = route == "new"
    config = (
        algorithm()
        .framework(route if route in MODES else "torch", eager_tracing=False)
        .api_stack(enable_rl_module_and_learner=is_new, enable_env_runner_and_connector_v2=is_new)
        .environment(env, env_config=env_config)
        .env_runners(num_env_runners=0)
        .learners(num_learners=0)
        .resources(num_gpus=0)
        .debugging(seed=0, log_sys_usage=False)
        .reporting(min_time_s_per_iteration=0)
    )
    if algorithm is PPOConfig:
        return config.training(train_batch_size=64, minibatch_size=32, num_epochs=2, lr=1e-3)
    if algorithm in (DQNConfig, SACConfig):
        return config
    # The old stack's learner thread outlives `stop`, and raises when its wait times out.
    config.training(train_batch_size=64, learner_queue_timeout=3600)
    return config.env_runners(rollout_fragment_length=16)


def noise_config(route, case, algorithm=PPOConfig, **env_config):
    spaces = {"observation_space": case.observation_space, "action_space": case.action_space}
    return base_config(route, Noise, algorithm, **spaces, **env_config)


def use(config, route, name, **options):
    if route == "string":
        return config.training(model={"custom_model": name, "custom_model_config": options})
    return zoo.configure(config, name, **options)


def module_of(config, spaces=None):
    """As a learner would build it, for these spaces or else the config's own."""
    spaces = {"default_policy": spaces or (config.observation_space, config.action_space)}
    return config.get_multi_rl_module_spec(spaces=spaces).build()["default_policy"]


def model_of(algorithm, policy_id="default_policy"):
    """The model that the algorithm acts with."""
    if algorithm.config.enable_rl_module_and_learner:
        return algorithm.get_module(policy_id)
    return algorithm.get_policy(policy_id).model


def trained_model_of(algorithm, policy_id="default_policy"):
    """The model that the algorithm trains in this process. It has a critic, as others may not."""
    if algorithm.config.enable_rl_module_and_learner:
        return algorithm.learner_group._learner.module[policy_id]
    return model_of(algorithm, policy_id)


def with_filter(config, connector=MeanStdFilter):
    if config.enable_rl_module_and_learner:
        return config.env_runners(env_to_module_connector=lambda *_: connector())
    return config.env_runners(observation_filter="MeanStdFilter")


def weights_of(algorithm, policy_id="default_policy"):
    """A copy of the weights that the algorithm trains."""
    if algorithm.config.framework_str != "torch":
        model = model_of(algorithm, policy_id)
        return dict(zip(model.variables(as_dict=True), model.get_weights(), strict=True))
    weights = algorithm.get_weights()[policy_id]
    return {name: np.array(value) for name, value in weights.items()}


def patient(config):
    """APPO's driver would spin while it waits for samples, and starve Ray's other processes."""
    return config.update_from_dict({"timeout_s_sampler_manager": 5.0})


def assert_trained(before, after):
    """Every weight is finite, and has moved. APPO's target network moves only now and then."""
    for name in before:
        assert np.isfinite(after[name]).all(), name
        assert name.startswith("target.") or not np.array_equal(before[name], after[name]), name


def assert_close(first, second):
    torch.testing.assert_close(first, second, rtol=1e-4, atol=1e-5)


def run_python(*arguments, cwd=None, tensorflow=False, **variables):
    """The standard output of a fresh interpreter, which has TensorFlow only if asked."""
    if tensorflow:
        variables["PYTHONPATH"] = os.environ["PYTHONPATH"].partition(os.pathsep)[2]
    command, env = [sys.executable, *map(str, arguments)], os.environ | variables
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr
    return done.stdout
