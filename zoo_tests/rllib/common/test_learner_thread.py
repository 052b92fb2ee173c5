"""`wait_for_learners` returns only once APPO's or IMPALA's thread has nothing left to do."""

import threading
import time
from collections import deque
from types import SimpleNamespace

import pytest
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.impala import IMPALAConfig

from zoo.rllib.common import learner_thread
from zoo.rllib.policies.copies import wait_for_learners


def tiny(config_class, stack):
    is_new = stack == "new"
    config = config_class().environment("CartPole-v1").debugging(seed=0)
    config.api_stack(enable_rl_module_and_learner=is_new, enable_env_runner_and_connector_v2=is_new)
    config.env_runners(num_env_runners=0, rollout_fragment_length=10)
    config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=30)
    if is_new:
        config.learners(num_learners=0).rl_module(model_config={"fcnet_hiddens": [4]})
        # With an interval of 1, RLlib itself waits for each update.
        return config.training(train_batch_size_per_learner=10, broadcast_interval=100)
    config.simple_optimizer = stack == "old"
    return config.resources(num_gpus=0).training(train_batch_size=10, model={"fcnet_hiddens": [4]})


@pytest.mark.parametrize(
    ("config_class", "stack"),
    [
        (APPOConfig, "new"),
        (IMPALAConfig, "new"),
        (IMPALAConfig, "old"),
        (IMPALAConfig, "old, with loader threads"),
    ],
)
def test_it_outlasts_an_update_that_is_held_up(build_algo, config_class, stack):
    algorithm = build_algo(tiny(config_class, stack))
    wait_for_learners(algorithm)
    if stack == "new":
        [optimizer] = algorithm.learner_group._learner._named_optimizers.values()
    else:
        [optimizer] = algorithm.get_policy()._optimizers
    has_begun, may_end = threading.Event(), threading.Event()

    def hold_up(*_):
        has_begun.set()
        may_end.wait(60)

    optimizer.register_step_pre_hook(hold_up)
    algorithm.training_step()
    assert has_begun.wait(60)
    waiter = threading.Thread(target=wait_for_learners, args=[algorithm])
    waiter.start()
    waiter.join(0.1)
    was_waiting = waiter.is_alive()
    may_end.set()
    waiter.join(60)
    assert was_waiting
    assert not waiter.is_alive()
    assert optimizer.state


def test_it_serves_the_deque_of_an_older_impala():
    done, state = [], SimpleNamespace(is_stopped=False)

    def learn():
        while not state.is_stopped:
            if thread._in_queue:
                batch = thread._in_queue.popleft()
                time.sleep(0.01)
                done.append(batch)
            time.sleep(0.0001)

    thread = threading.Thread(target=learn, daemon=True)
    thread._in_queue = batches = deque(range(3))
    thread.start()
    learner_thread._wait_for_an_empty_poll(thread, batches)
    state.is_stopped = True
    assert done == [0, 1, 2]
    assert thread._in_queue is batches
