"""Demonstrations on disk, for BC and MARWIL."""

import msgpack
import msgpack_numpy
import pyarrow
import tree
from pyarrow import parquet
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.offline import offline_prelearner
from ray.rllib.utils.spaces import space_utils

from zoo.rllib.common.algorithms import ALGORITHMS


def record_steps(env, choose, folder):
    """A table with a row for each episode, which must have one step."""
    rows = []
    for index in range(512):
        observation = tree.map_structure(lambda x: x.tolist(), env.reset(seed=index)[0])
        if hasattr(offline_prelearner, "from_jsonable_if_needed"):  # An older Ray's format.
            first = env.reset(seed=index)[0]
            observation = space_utils.to_jsonable_if_needed(first, env.observation_space)
        action = int(choose(env))
        step = {"obs": observation, "new_obs": observation, "actions": action, "eps_id": str(index)}
        ending = {"rewards": env.step(action)[1], "terminateds": True, "truncateds": False}
        rows.append(step | ending)
    return _write(rows, folder)


def record_episodes(env, choose, folder):
    """As RLlib writes them with `output_write_episodes`."""
    rows = []
    for index in range(256):
        episode = SingleAgentEpisode()
        episode.add_env_reset(env.reset(seed=index)[0])
        while not episode.is_done:
            action = choose(env)
            observation, reward, terminated, truncated, _ = env.step(action)
            episode.add_env_step(
                observation, action, reward, terminated=terminated, truncated=truncated
            )
        state = episode.to_numpy().get_state()
        rows.append({"item": msgpack.packb(state, default=msgpack_numpy.encode)})
    return _write(rows, folder)


def _write(rows, folder):
    # RLlib starts a new process for each pass over the file, so it is made long.
    parquet.write_table(pyarrow.Table.from_pylist(rows * 16), folder / "data.parquet")
    return str(folder / "data.parquet")


def imitating(name, file, env):
    spaces = {"observation_space": env.observation_space, "action_space": env.action_space}
    config = ALGORITHMS[name]().environment(**spaces).debugging(seed=0)
    config.training(lr=1e-2, train_batch_size_per_learner=128)
    config.offline_data(input_=[file], dataset_num_iters_per_learner=10)
    return config.offline_data(map_batches_kwargs={"concurrency": 1})
