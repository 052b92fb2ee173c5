"""The models under RLlib, in both of TensorFlow's modes, with Keras 3 as `tf.keras`."""

import numpy as np
import pytest
import tensorflow as tf
import torch
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.impala import IMPALAConfig
from ray.rllib.algorithms.ppo.ppo_tf_policy import PPOTF2Policy
from ray.rllib.policy.policy import Policy, PolicySpec

import zoo
from zoo.rllib.common.tf_variables import read_variables, session_of
from zoo_tests.api.test_fine_tuning import as_zoo_weights, moved
from zoo_tests.cases import CASES
from zoo_tests.envs import Recall
from zoo_tests.helpers import (
    MODES,
    assert_trained,
    base_config,
    in_turn,
    noise_config,
    small,
    use,
    weights_of,
    with_filter,
)
from zoo_tests.own_network import Lopsided
from zoo_tests.runs import MASKED, PREVIOUS, VECTOR, config_for, stop_exploring, two_players

# A graph takes seconds to build. The tests of parity and of the contract have all the cases.
TRAINED_CASES = [
    "image and vectors",
    "memory and discretes",
    "nested",
    "flat mask of components",
    "every kind of part",
    "memory and mixed actions",
    "memory and image",
    "mask for the discrete keys",
]


@pytest.mark.one_in(4)
@pytest.mark.parametrize(("case", "mode"), in_turn(TRAINED_CASES, MODES))
def test_a_case_trains_and_acts_greedily(build_algo, case, mode):
    name = CASES[case].model
    options = small(name) | (PREVIOUS if name == "zoo_lstm" else {})
    config = noise_config(mode, CASES[case]).training(entropy_coeff=0.01)
    config.env_runners(num_envs_per_env_runner=4)  # A call of an eager model is slow.
    algorithm = build_algo(zoo.configure(config, name, **options))
    before = weights_of(algorithm)
    algorithm.train()
    assert_trained(before, weights_of(algorithm))
    stop_exploring(algorithm.get_policy())
    assert len(algorithm.env_runner.sample()) == 64


@pytest.mark.one_in(2)
def test_the_lstm_remembers(build_algo):
    config = base_config("tf2", Recall).framework(eager_tracing=True)
    config.env_runners(num_envs_per_env_runner=8).reporting(metrics_num_episodes_for_smoothing=20)
    config.training(train_batch_size=512, minibatch_size=128, num_epochs=6, lr=5e-3, lambda_=0.95)
    algorithm = build_algo(zoo.configure(config, "zoo_lstm", **small("zoo_lstm"), max_seq_len=4))
    returns = (algorithm.train()["env_runners"]["episode_return_mean"] for _ in range(30))
    assert any(mean >= 0.95 for mean in returns)


@pytest.mark.one_in(2)
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("algorithm", "settings"), [(APPOConfig, {}), (IMPALAConfig, {"opt_type": "rmsprop"})]
)
def test_asynchronous_algorithms_with_frozen_layers(build_algo, algorithm, settings, mode):
    config = noise_config(mode, CASES["board"], algorithm).training(**settings)
    algorithm = build_algo(zoo.configure(config, "zoo_masked", freeze="hidden"))
    policy, before = algorithm.get_policy(), weights_of(algorithm)
    if hasattr(policy, "target_model"):
        np.testing.assert_equal(policy.target_model.get_weights(), [*before.values()])
    for _ in range(50):
        algorithm.train()
        if moved(before, weights_of(algorithm)) >= {"policy_head", "value_head"}:
            break
    assert moved(before, weights_of(algorithm)) == {"policy_head", "value_head"}


@pytest.mark.one_in(2)
@pytest.mark.parametrize("mode", MODES)
def test_fine_tuning_a_torch_policy(trained, build_algo, tmp_path, mode):
    source = trained("stock, new").folder
    config = config_for(mode).framework(eager_tracing=True)
    algorithm = build_algo(zoo.configure(config, "zoo_fc", weights=source, freeze="hidden"))
    assert not moved(as_zoo_weights(source), as_zoo_weights(algorithm))
    algorithm.train()
    assert moved(as_zoo_weights(source), as_zoo_weights(algorithm)) == {"policy_head", "value_head"}

    algorithm.save(str(tmp_path))
    assert zoo.summary(tmp_path).trainable == zoo.summary(algorithm).trainable == 1542
    restored = Algorithm.from_checkpoint(str(tmp_path))
    np.testing.assert_equal(weights_of(restored), weights_of(algorithm))
    np.testing.assert_equal(moments_of(restored), moments_of(algorithm))
    restored.train()
    assert moved(weights_of(algorithm), weights_of(restored)) == {"policy_head", "value_head"}
    restored.stop()

    assert any(moment.any() for moment in moments_of(algorithm) if moment.ndim)
    zoo.transfer(source, algorithm)
    assert not any(moment.any() for moment in moments_of(algorithm) if moment.ndim)


def moments_of(algorithm):
    policy = algorithm.get_policy()
    with session_of(policy):
        return read_variables(policy._optimizer.variables())


@pytest.mark.one_in(2)
@pytest.mark.parametrize("mode", MODES)
def test_restoring_into_a_frozen_model(build_algo, tmp_path, mode):
    free = build_algo(zoo.configure(config_for(mode), "zoo_fc", fcnet_hiddens=[8]))
    free.train()
    free.save(str(tmp_path))
    frozen = build_algo(
        zoo.configure(config_for(mode), "zoo_fc", fcnet_hiddens=[8], freeze="actor")
    )
    frozen.restore(str(tmp_path))
    frozen.train()
    assert moved(weights_of(free), weights_of(frozen)) == {
        "critic.layers.0",
        "policy_head",
        "value_head",
    }
    with pytest.raises(ValueError, match=r"other sizes.*weights=checkpoint"):
        build_algo(zoo.configure(config_for(mode), "zoo_fc")).restore(str(tmp_path))


def test_freezing_between_traced_iterations(build_algo, tmp_path):
    config = config_for("tf2").framework(eager_tracing=True)
    algorithm = build_algo(zoo.configure(config, "zoo_fc", fcnet_hiddens=[8], freeze="actor"))
    algorithm.train()
    zoo.freeze(algorithm, "critic")
    zoo.unfreeze(algorithm, "actor")
    before = weights_of(algorithm)
    algorithm.train()
    assert moved(before, weights_of(algorithm)) == {"actor.layers.0", "policy_head", "value_head"}

    algorithm.save(str(tmp_path))
    policy = Policy.from_checkpoint(str(tmp_path / "policies/default_policy"))
    assert zoo.summary(policy) == zoo.summary(algorithm)
    np.testing.assert_equal(policy.get_weights(), algorithm.get_policy().get_weights())


def test_a_graph_cannot_change_what_is_frozen(build_algo):
    algorithm = build_algo(zoo.configure(config_for("tf"), "zoo_fc"))
    with pytest.raises(ValueError, match=r"graph mode.*weights=algorithm"):
        zoo.freeze(algorithm, "hidden")


@pytest.mark.one_in(2)
@pytest.mark.parametrize("mode", MODES)
def test_two_players(build_algo, mode):
    config = zoo.configure(two_players(mode), "zoo_fc")
    algorithm = build_algo(zoo.configure(config, "zoo_lstm", module_id="p1", **small("zoo_lstm")))
    before = {player: weights_of(algorithm, player) for player in ("p0", "p1")}
    algorithm.train()
    for player, weights in before.items():
        assert_trained(weights, weights_of(algorithm, player))
    assert "actor.lstm.bias_ih_l0" in before["p1"].keys() - before["p0"].keys()


def test_a_seed_gives_the_same_weights(build_algo):
    weights = []
    for other_seed in (1, 2):
        torch.manual_seed(other_seed)
        weights.append(weights_of(build_algo(zoo.configure(config_for("tf2"), "zoo_fc"))))
    np.testing.assert_equal(*weights)


class OwnPolicy(PPOTF2Policy):
    def stats_fn(self, batch):
        return super().stats_fn(batch) | {"own": 7.0}


def test_a_users_policy_class_is_kept(build_algo):
    config = config_for("tf2").multi_agent(policies={"default_policy": PolicySpec(OwnPolicy)})
    result = build_algo(zoo.configure(config, "zoo_fc")).train()
    assert result["info"]["learner"]["default_policy"]["learner_stats"]["own"] == 7


def with_string(mode, name, spaces=VECTOR, **options):
    return use(config_for(mode, spaces), "string", name, **options)


@pytest.mark.one_in(3)
@pytest.mark.parametrize("case", ["nested", "memory and mixed actions", "as long as Atari RAM"])
def test_a_string_in_graph_mode(build_algo, case):
    name = CASES[case].model
    config = use(noise_config("tf", CASES[case]), "string", f"{name}_tf", **small(name))
    algorithm = build_algo(config)
    before = weights_of(algorithm)
    algorithm.train()
    assert_trained(before, weights_of(algorithm))


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (lambda: with_string("tf2", "zoo_lstm"), "Use 'zoo_lstm_tf'"),
        (lambda: with_string("tf", "zoo_fc"), "Use 'zoo_fc_tf'"),
        (lambda: with_string("old", "zoo_fc_tf"), "Use 'zoo_fc'"),
        (lambda: zoo.configure(config_for("new"), "zoo_fc_tf"), "Use 'zoo_fc'"),
        (lambda: zoo.configure(config_for("tf2"), "mine"), "no TensorFlow version"),
        (lambda: with_string("tf", "zoo_fc_tf").training(model={"use_lstm": True}), "lstm_cell"),
        (
            lambda: use(
                config_for("tf", algorithm=APPOConfig), "string", "zoo_fc_tf", freeze="actor"
            ),
            r"target network.*zoo\.configure",
        ),
        (
            lambda: zoo.configure(with_filter(config_for("tf2", MASKED)), "zoo_fc"),
            "would change the mask",
        ),
    ],
)
def test_mistakes_at_build(build_algo, own_registry, config, message):
    zoo.register("mine", Lopsided)
    with pytest.raises(ValueError, match=message):
        build_algo(config())


def test_a_string_under_keras_3_is_told_why_rllib_fails(build_algo, caplog):
    with pytest.raises(ValueError, match="LearningRateSchedule"):
        build_algo(with_string("tf2", "zoo_fc_tf"))
    assert "under Keras 3. Set the model with zoo.configure(config, name)" in caplog.text


@pytest.mark.parametrize("mode", MODES)
def test_an_empty_mask_on_a_live_step(build_algo, mode):
    algorithm = build_algo(use(noise_config(mode, CASES["board"], empty_at=2), mode, "zoo_masked"))
    with pytest.raises(ValueError, match="The environment produced an empty mask"):
        algorithm.train()


def test_a_filtered_mask(build_algo):
    algorithm = build_algo(with_filter(with_string("tf", "zoo_masked_tf", MASKED)))
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"must hold only 0.*MeanStdFilter"):
        algorithm.train()
    model = zoo.build("zoo_masked_tf", *MASKED)
    with pytest.raises(ValueError, match=r"holds 0\.5, but must hold only 0"):
        model({"obs": {"observation": np.zeros((1, 7)), "action_mask": np.full((1, 5), 0.5)}})
