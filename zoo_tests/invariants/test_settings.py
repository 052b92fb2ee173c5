"""A setting that the user gives applies, or the user is told what does."""

import pytest
from gymnasium.spaces import Discrete
from gymnasium.wrappers import ClipReward
from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.core.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.models import ModelCatalog
from ray.rllib.models.torch.torch_action_dist import TorchCategorical
from ray.rllib.policy.policy import PolicySpec
from ray.tune.search.variant_generator import generate_variants

import zoo
from zoo.registry import lookup
from zoo.rllib.policies.from_config import models_of_config
from zoo_tests.cases import Case, flags, floats, masked
from zoo_tests.envs import Noise
from zoo_tests.helpers import STACKS, base_config, model_cases, noise_config, small, with_filter
from zoo_tests.runs import two_players

CASE = Case("", masked(floats(4, 4, 1), flags(2)), Discrete(2))
# Two values of each option. A model's new option fails the test until it is here.
VALUES = {
    "freeze": ["hidden", None],
    "mask_key": ["action_mask", "action_mask"],
    "free_log_std": [False, False],
    "vf_share_layers": [False, True],
    "max_seq_len": [3, 4],
    "critic_keys": [[], []],
    "gate": [{"key": "observation", "above": above} for above in (0, 1)],
    "idle_action": [0, 1],
    "normalize_actions": [True, True],
    "fcnet_hiddens": [[3], [5]],
    "fcnet_activation": ["relu", "elu"],
    "channels": [[2], [3]],
    "pooling": ["average", "flatten"],
    "layout": ["channels_first", "channels_last"],
    "lstm_cell_size": [3, 5],
    "lstm_use_prev_action": [True, False],
    "lstm_use_prev_reward": [True, False],
    "normalize_observations": [True, False],
    "conv_filters": [[[2, 3, 1]], None],
    "conv_activation": ["elu", "tanh"],
    "head_fcnet_hiddens": [[3], [5]],
    "head_fcnet_activation": ["elu", "tanh"],
    "actor_width": [3, 5],
    "actor_blocks": [2, 1],
    "critic_width": [3, 5],
    "critic_blocks": [1, 3],
    "attention_window": [3, 5],
    "attention_dim": [4, 6],
    "attention_num_heads": [2, 3],
    "attention_num_transformer_units": [2, 1],
    "encoders": [{"observation": "flat"}, {"observation": "impala"}],
    "memory": ["gru", "attention"],
    "trunk": ["simba", "mlp"],
    "convolve_grey": [False, True],
    "ignore_redeclared": [False, False],
    "normalize_raw_images": [True, False],
    "sort_masks": [True, False],
    "largest_grid": [0, 5],
    "width": [4, 6],
    "depth": [2, 0],
    "heads": [2, 3],
    # These need spaces of their own, and so have tests of their own.
    "action_distribution": ["gaussian", "gaussian"],
    "actions_per_token": [1, 1],
    "log_std_init": [0.0, 0.0],
    "normalize_values": [False, False],
    **{
        key: [None, None]
        for key in (
            "depends_on",
            "points_to",
            "action_per",
            "critic_trunk",
            "present",
            "edge_present",
        )
    },
    **{key: [None, None] for key in ("nodes", "edge_links", "adjacency", "edges")},
}


def give(config, settings):
    """In RLlib's place on the config's stack."""
    if config.enable_rl_module_and_learner:
        return config.rl_module(model_config=settings)
    return config.training(model=settings)


def options_of(config, policy_id="default_policy"):
    return vars(models_of_config(config)[policy_id].zoo_policy.network.options)


def trials(config):
    """As Tune makes them."""
    variants = generate_variants(config.to_dict(), random_state=0)
    return [PPOConfig().update_from_dict(variant) for _, variant in variants]


@pytest.mark.parametrize(("name", "stack"), model_cases(STACKS))
def test_every_option_applies_and_can_be_searched(name, stack):
    values = {option: VALUES[option] for option in lookup(name).Options.types()}
    if name in ("zoo_lstm", "zoo_gru"):  # They refuse to share.
        values["vf_share_layers"] = [False, False]
    first, second = ({option: pair[index] for option, pair in values.items()} for index in (0, 1))

    config = give(noise_config(stack, CASE), {"custom_model_config": first})
    assert options_of(zoo.configure(config, name)) == first

    drawn = {option: tune.choice([value]) for option, value in second.items()}
    grid = {"max_seq_len": tune.grid_search([4, 6])}
    config = give(noise_config(stack, CASE), {"custom_model_config": drawn | grid})
    found = [options_of(trial) for trial in trials(zoo.configure(config, name))]
    assert found == [second, second | {"max_seq_len": 6}]


@pytest.mark.parametrize("stack", STACKS)
@pytest.mark.parametrize("name", ["zoo_fc", "zoo_impala"])
def test_a_search_over_sharing_in_rllibs_own_place(name, stack):
    config = give(noise_config(stack, CASE), {"vf_share_layers": tune.grid_search([False, True])})
    found = map(options_of, trials(zoo.configure(config, name, **small(name))))
    assert [options["vf_share_layers"] for options in found] == [False, True]


def test_sharing_may_be_set_afterwards():
    config = zoo.configure(noise_config("new", CASE), "zoo_impala")
    assert not options_of(give(config, {"vf_share_layers": False}))["vf_share_layers"]


@pytest.mark.parametrize("stack", STACKS)
def test_a_keyword_wins_and_a_second_call_forgets_it(stack):
    own = {"fcnet_hiddens": [3], "fcnet_activation": "relu"}
    config = give(base_config(stack), {"max_seq_len": 7, "custom_model_config": own})
    zoo.configure(config, "zoo_fc", fcnet_hiddens=[5], freeze="hidden")
    expected = {"fcnet_hiddens": [5], "fcnet_activation": "relu", "max_seq_len": 7}
    assert options_of(config).items() >= expected.items()
    from_a_dict = PPOConfig().update_from_dict(config.to_dict())
    assert options_of(zoo.configure(config, "zoo_fc")).items() >= (own | {"freeze": None}).items()
    options = options_of(zoo.configure(from_a_dict, "zoo_fc"))
    assert (options["freeze"], options["fcnet_activation"]) == (None, "relu")


SEARCH = {"fcnet_hiddens": tune.grid_search([[3], [5]])}


@pytest.mark.parametrize("stack", STACKS)
@pytest.mark.parametrize(
    ("settings", "keywords", "message"),
    [
        (SEARCH, {"fcnet_hiddens": [4]}, "every trial would have the same network"),
        ({"custom_model_config": SEARCH}, {"fcnet_hiddens": [4]}, "the keyword of zoo.configure"),
        (SEARCH | {"custom_model_config": {"fcnet_hiddens": [4]}}, {}, "in custom_model_config"),
        ({}, SEARCH, r"put the search space in config.rl_module"),
        ({"custom_model_config": {"fcnet_hidens": [4]}}, {}, "Did you mean 'fcnet_hiddens'"),
    ],
)
def test_what_would_not_apply_is_refused(stack, settings, keywords, message):
    with pytest.raises(ValueError, match=message):
        zoo.configure(give(base_config(stack), settings), "zoo_fc", **keywords).to_dict()


@pytest.mark.parametrize("stack", STACKS)
def test_a_later_search_that_a_keyword_hides(stack):
    config = give(zoo.configure(base_config(stack), "zoo_fc", fcnet_hiddens=[4]), SEARCH)
    with pytest.raises(ValueError, match="every trial would have the same network"):
        config.to_dict()
    found = map(options_of, trials(zoo.configure(config, "zoo_fc")))
    assert [options["fcnet_hiddens"] for options in found] == [[3], [5]]


@pytest.mark.parametrize("stack", STACKS)
def test_policies_share_the_options_that_each_knows(stack, caplog):
    own = {"fcnet_hiddens": [3], "lstm_cell_size": 5}
    config = give(two_players(stack), {"custom_model_config": own})
    zoo.configure(config, "zoo_fc", module_id="p0")
    zoo.configure(config, "zoo_lstm", module_id="p1", fcnet_hiddens=[4])
    assert options_of(config, "p0")["fcnet_hiddens"] == [3]
    assert options_of(config, "p1").items() >= (own | {"fcnet_hiddens": [4]}).items()
    assert "sets lstm_cell_size, which this zoo model does not use" in caplog.text


def test_a_policys_own_options_on_the_old_stack():
    own = {"model": {"custom_model_config": {"fcnet_hiddens": [3]}}}
    config = two_players("old").multi_agent(
        policies={"p0": PolicySpec(config=own), "p1": PolicySpec()}
    )
    options = options_of(zoo.configure(config, "zoo_fc", freeze="hidden"), "p0")
    assert (options["fcnet_hiddens"], options["freeze"]) == ([3], "hidden")


@pytest.mark.parametrize("stack", STACKS)
@pytest.mark.parametrize(("name", "size"), [("zoo_lstm", [3]), ("zoo_fc", (256, 256))])
def test_a_specs_or_a_strings_options_are_for_its_own_model(stack, name, size, caplog):
    own, config = {"fcnet_hiddens": [3], "lstm_cell_size": 5}, base_config(stack)
    if stack == "new":
        config.rl_module(rl_module_spec=RLModuleSpec(zoo.SeparateLSTMModule, model_config=own))
    else:
        config.training(model={"custom_model": "zoo_lstm", "custom_model_config": own})
    assert options_of(zoo.configure(config, name))["fcnet_hiddens"] == size
    assert ("drops its settings fcnet_hiddens, lstm_cell_size" in caplog.text) == (name == "zoo_fc")


def test_a_gate_in_rllibs_place_refuses_a_filter_too():
    config = give(with_filter(base_config("new")), {"gate": {"above": 0}})
    with pytest.raises(ValueError, match="The gate would then read normalised numbers"):
        models_of_config(zoo.configure(config, "zoo_fc"))


def test_the_option_normalize_actions_cannot_contradict_the_config(caplog):
    config = zoo.configure(base_config("new"), "zoo_fc", normalize_actions=False)
    assert options_of(config)["normalize_actions"]
    assert "config.environment(normalize_actions=...)" in caplog.text
    zoo.configure(config.environment(normalize_actions=False), "zoo_fc")
    assert not options_of(config)["normalize_actions"]


class OwnDistribution(TorchCategorical):
    pass


def test_the_old_stack_honours_a_users_distribution(build_algo):
    ModelCatalog.register_custom_action_dist("own", OwnDistribution)
    config = base_config("new").training(model={"custom_action_dist": "own"})
    config.environment(clip_rewards=True).env_runners(observation_filter="MeanStdFilter")
    algorithm = build_algo(zoo.configure(config.api_stack(False, False), "zoo_fc"))
    algorithm.train()
    assert algorithm.get_policy().dist_class.__name__ == "OwnDistribution"

    tune.register_env("clipped", lambda settings: ClipReward(Noise(settings), -0.1, 0.1))
    config = zoo.configure(noise_config("new", CASE).environment("clipped"), "zoo_fc")
    episodes = build_algo(config).env_runner.sample()
    assert max(abs(episode.get_rewards()).max() for episode in episodes) == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("settings", "shares"),
    [
        ({"vf_share_layers": True}, True),
        ({"vf_share_layers": False}, False),
        (DefaultModelConfig(max_seq_len=3), True),
        (DefaultModelConfig(vf_share_layers=False), False),
    ],
)
def test_sharing_in_a_spec(settings, shares):
    config = noise_config("new", CASE).rl_module(rl_module_spec=RLModuleSpec(model_config=settings))
    assert options_of(zoo.configure(config, "zoo_impala"))["vf_share_layers"] == shares


def test_the_defaults_in_a_spec_are_not_the_users():
    spec = RLModuleSpec(model_config=DefaultModelConfig(fcnet_hiddens=[3]))
    config = SACConfig().environment("Pendulum-v1").rl_module(rl_module_spec=spec)
    assert options_of(zoo.configure(config, "zoo_fc"))["fcnet_hiddens"] == [3]


def test_a_gate_refuses_the_filter_of_an_earlier_run():
    earlier = zoo.configure(with_filter(base_config("new")), "zoo_fc").to_dict()
    config = zoo.configure(PPOConfig().update_from_dict(earlier), "zoo_gated", gate={"above": 0})
    with pytest.raises(ValueError, match="The gate would then read normalised numbers"):
        models_of_config(config)
