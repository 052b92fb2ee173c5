"""Action spaces of any shape, dtype and start, with no wrapper."""

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
import tree
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from ray.rllib.core.rl_module import RLModuleSpec
from ray.rllib.env.multi_agent_env import make_multi_agent

import zoo
from zoo.acting.onnx import export_onnx
from zoo.rllib.common.algorithms import ALGORITHMS
from zoo.rllib.fast import gate
from zoo.spaces.flat_actions import flat_part, is_continuous
from zoo.spaces.parts import parts_of
from zoo.wrappers import MaskFromEnv
from zoo_tests.cases import floats
from zoo_tests.envs import Noise
from zoo_tests.helpers import base_config
from zoo_tests.rllib.test_algorithms import replaying

EVERY_KIND = Dict(
    bits=MultiBinary((2, 2)),
    grid=MultiDiscrete([[2, 3], [4, 2]], start=[[1, -1], [0, 5]], dtype=np.int16),
    inner=Tuple([Discrete(3, start=5), Box(-3, 2, (), np.int8), Box(0, 1, (2,), bool)]),
    level=Box(2, 3, (), np.float64),
    plane=Box(-2, 5, (2, 3)),
    whole=Box(np.array([[1], [200]]), np.array([[3], [255]]), dtype=np.uint8),
)


def assert_member(action, space):
    for part in parts_of(space):
        value = part.pick(action)
        assert (value.shape, value.dtype) == (part.raw_shape, part.space.dtype), part.name
        assert np.asarray(value) in part.space, part.name


class Exact(gymnasium.Env):
    """Takes only true members of its space. It pays for each number that is at its highest."""

    observation_space = floats(2)

    def __init__(self, config):
        self.action_space, self.is_masked = config["actions"], config.get("is_masked")
        self.parts = [flat_part(part) for part in parts_of(self.action_space)]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.ones(2, np.float32), self.info()

    def info(self):
        """The mask forbids each choice's lowest value."""
        counts = [count for part in self.parts for count in part.counts]
        flags = [np.arange(count) > 0 for count in counts]
        return {"action_mask": np.concatenate(flags)} if self.is_masked else {}

    def step(self, action):
        assert_member(action, self.action_space)
        shares = []
        for part in self.parts:
            values = np.ravel(part.pick(action)).astype(float)
            if part.is_categorical:
                assert not self.is_masked or (values > part.starts).all()
                shares += [*(values == part.lasts)]
            else:
                shares += [*((values - part.space.low) / (part.space.high - part.space.low))]
        self.time += 1
        return np.ones(2, np.float32), np.mean(shares), self.time == 5, False, self.info()


class Masked(gymnasium.Wrapper):
    def __init__(self, config):
        super().__init__(MaskFromEnv(Exact({**config, "is_masked": True})))


def mean_reward(source, env):
    return zoo.evaluate(source, env, episodes=2).mean / 5


@pytest.mark.one_in(2)
@pytest.mark.parametrize("env", [Exact, Masked])
def test_every_kind_in_training_in_an_agent_in_a_file_and_in_onnx(build_algo, tmp_path, env):
    config = base_config("new", env, actions=EVERY_KIND).env_runners(num_envs_per_env_runner=2)
    options = {"memory": "gru", "lstm_cell_size": 8, "lstm_use_prev_action": True}
    algorithm = build_algo(zoo.configure(config, "zoo_auto", fcnet_hiddens=[8], **options))
    algorithm.train()
    agent, made = zoo.load(algorithm), env({"actions": EVERY_KIND})
    agent.save(tmp_path / "policy.safetensors")
    assert mean_reward(agent, made) == mean_reward(tmp_path / "policy.safetensors", made)
    assert zoo.evaluate(agent, made, 2, explore=True) != zoo.evaluate("random", made, 2)
    if env is Exact:
        return
    _, outputs = export_onnx(agent._actor, tmp_path / "policy.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    observation, kinds = made.reset()[0], {"tensor(float)": np.float32, "tensor(int64)": np.int64}
    feed = {f"obs/{key}": value[None] for key, value in observation.items()}
    for blank in [x for x in session.get_inputs() if x.name not in feed]:
        feed[blank.name] = np.zeros([1, *blank.shape[1:]], kinds.get(blank.type, np.float64))
    for _ in range(3):
        found, expected = (
            dict(zip(outputs, session.run(None, feed), strict=True)),
            agent.act(observation),
        )
        for part in parts_of(EVERY_KIND):
            [value] = found[f"action/{part.name}"]
            np.testing.assert_allclose(value, part.pick(expected), rtol=1e-5)
            assert value.shape == part.raw_shape
            assert is_continuous(part.space) or value.dtype == part.space.dtype
        for name, value in found.items():
            fed = name.replace("raw_action", "prev_actions").replace("state_out", "state_in")
            feed |= {fed: value} if fed in feed else {}


@pytest.mark.parametrize("scaling", [{}, {"clip_actions": True}, {"normalize_actions": True}])
def test_whole_numbers_under_any_scaling_and_rllibs_connectors(build_algo, scaling):
    actions = Tuple([Box(3, 6, (2,), np.int32), MultiBinary(2)])
    config = base_config("new", Exact, actions=actions)
    config.environment(**{"normalize_actions": False} | scaling)
    with gate.switched_off("fused connectors"):
        algorithm = build_algo(zoo.configure(config, "zoo_fc", fcnet_hiddens=[8]))
        algorithm.train()
    drawn = zoo.load(algorithm).act(np.ones((200, 2)), explore=True)[0]
    assert set(drawn.ravel()) == {3, 4, 5, 6}


def test_each_agent_of_a_game_gets_its_own_dtype(build_algo):
    config = base_config("new", make_multi_agent(Exact), actions=EVERY_KIND, num_agents=2)
    config.multi_agent(policies={"both"}, policy_mapping_fn=lambda *_, **__: "both")
    algorithm = build_algo(zoo.configure(config, "zoo_fc", fcnet_hiddens=[8]))
    assert algorithm.train()["num_env_steps_sampled_lifetime"] >= 64


@pytest.mark.one_in(3)
@pytest.mark.parametrize(
    ("name", "actions"),
    [
        ("PPO", Dict({key: EVERY_KIND[key] for key in ("bits", "grid", "inner")})),
        ("APPO", EVERY_KIND["grid"]),
        ("IMPALA", MultiBinary(3)),
        ("DQN", MultiDiscrete([3, 2, 4], start=[1, 0, -2])),
        ("DQN", Discrete(4, start=-2)),
        ("DQN", Dict(a=MultiBinary(3), b=Discrete(3))),
        ("SAC", Discrete(4, start=7)),
        ("SAC", Box(-1, 3, (2, 2))),
        ("SAC", Box(-1, 3, ())),
    ],
    ids=str,
)
def test_it_learns(build_algo, name, actions):
    if name in ("DQN", "SAC"):
        config = replaying(ALGORITHMS[name], Exact, actions=actions)
    else:
        config = base_config("new", Exact, ALGORITHMS[name], actions=actions).training(lr=1e-2)
    algorithm = build_algo(zoo.configure(config.training(gamma=0.1), "zoo_fc", fcnet_hiddens=[16]))
    env, goal = Exact({"actions": actions}), 0.7 if is_continuous(actions) else 1
    assert mean_reward(algorithm, env) < goal
    for _ in range(100):
        algorithm.train()
        if mean_reward(algorithm, env) >= goal:
            return
    pytest.fail(f"It ends at {mean_reward(algorithm, env)}.")


def test_dqn_follows_a_mask_and_reads_its_previous_combination(build_algo, tmp_path):
    actions = MultiDiscrete([3, 2, 4], start=[1, 0, -2])
    config = replaying(ALGORITHMS["DQN"], Masked, actions=actions)
    options = {"lstm_cell_size": 8, "lstm_use_prev_action": True, "max_seq_len": 4}
    algorithm = build_algo(zoo.configure(config, "zoo_lstm", fcnet_hiddens=[8], **options))
    algorithm.train()
    zoo.load(algorithm).save(tmp_path / "policy.safetensors")
    env = Masked({"actions": actions})
    assert mean_reward(tmp_path / "policy.safetensors", env) == mean_reward(algorithm, env)


def test_dqn_has_a_limit_and_needs_configure(build_algo):
    config = replaying(ALGORITHMS["DQN"], Exact, actions=MultiBinary(13))
    with pytest.raises(ValueError, match="has 8,192, and the limit is 4,096"):
        build_algo(zoo.configure(config, "zoo_fc"))
    config = replaying(ALGORITHMS["DQN"], Noise, action_space=Discrete(3, start=1))
    config.env_config["observation_space"] = floats(2)
    algorithm = build_algo(config.rl_module(rl_module_spec=RLModuleSpec(zoo.FreezableFCModule)))
    with pytest.raises(ValueError, match=r"zoo\.configure"):
        algorithm.train()


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        (Box(0, np.inf, (2,), np.int64), "Give it bounds"),
        (Box(-(2**62), 2**62, (2,), np.int64), "the limit is 8,388,608"),
    ],
)
def test_whole_numbers_need_near_bounds(actions, message):
    with pytest.raises(ValueError, match=message):
        zoo.build("zoo_fc", floats(2), actions)


def test_many_choices_at_once_agree_with_torchs_one_by_one():
    counts = [6, 4, 4, 7, 1, 4, 6]
    actions = zoo.build("zoo_fc", floats(2), MultiDiscrete(counts)).zoo_policy.actions
    logits = torch.randn(2, 3, 5, sum(counts))
    ours, other = map(actions.distribution, logits)
    theirs, others = (
        [torch.distributions.Categorical(logits=x) for x in side.split(counts, -1)]
        for side in logits
    )
    drawn = ours.sample()
    kl = sum(map(torch.distributions.kl_divergence, theirs, others))
    logps = sum(x.log_prob(drawn[..., i]) for i, x in enumerate(theirs))
    torch.testing.assert_close(ours.log_prob(drawn), logps)
    torch.testing.assert_close(ours.entropy(), sum(x.entropy() for x in theirs))
    torch.testing.assert_close(ours.kl(other), kl)
    assert torch.equal(ours.mode(), torch.stack([x.mode for x in theirs], -1))
    many = actions.distribution(logits[0, 0, 0].expand(20_000, -1)).sample()
    shares = many[:, 3].bincount(minlength=7) / len(many)
    torch.testing.assert_close(shares, theirs[3].probs[0, 0], atol=0.015, rtol=0)


def test_a_gates_idle_action_is_in_the_environments_units():
    EVERY_KIND.seed(0)
    idle = EVERY_KIND.sample()
    gate_spec = {"index": 0, "above": 0.5}
    model = zoo.build("zoo_gated", floats(2), EVERY_KIND, gate=gate_spec, idle_action=idle)
    action = zoo.load(model).act(np.zeros(2), explore=True)
    assert_member(action, EVERY_KIND)
    tree.map_structure(lambda x, y: np.testing.assert_allclose(x, y, atol=1e-5), action, idle)
