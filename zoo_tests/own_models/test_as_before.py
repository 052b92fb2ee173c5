"""A ModelV2 with its old-stack weights acts as it did there, and trains on."""

import pkgutil

import numpy as np
import pytest
from gymnasium.spaces import Dict, Discrete, MultiDiscrete, Tuple
from popgym.baselines import ray_models
from ray.rllib.examples._old_api_stack.models import (
    action_mask_model,
    autoregressive_action_dist,
    autoregressive_action_model,
    centralized_critic_models,
    parametric_actions_model,
    shared_weights_model,
)
from ray.rllib.models import ModelCatalog
from ray.rllib.models.torch.fcnet import FullyConnectedNetwork

import zoo
from zoo.cli import main
from zoo_tests.acting.test_onnx import assert_matches_torch
from zoo_tests.cases import MIXED_ACTIONS, flags, floats, masked, pixels
from zoo_tests.helpers import weights_of, with_filter
from zoo_tests.older_ray.installed import is_before
from zoo_tests.runs import (
    NESTED,
    PREVIOUS,
    SCALED,
    assert_plays,
    config_for,
    greedy_episodes,
    train_and_save,
)

from . import models

# Continuous actions show any difference in the outputs.
STEERING = SCALED[1]
TOLERANCE = 1e-3  # Its range is 100.
PLAIN = floats(3), STEERING
FC = {"fcnet_hiddens": [8]}
ATTENTION = {
    "use_attention": True,
    "attention_dim": 8,
    "attention_head_dim": 4,
    "attention_memory_inference": 3,
    "attention_memory_training": 3,
}
OWN = {
    "options": (PLAIN, models.Plain, {"custom_model_config": {"width": 5}}),
    "one-hot": ((MultiDiscrete([2, 3]), MultiDiscrete([4, 3])), models.Plain, {}),
    "by key": ((Dict(**NESTED[0], ram=pixels(128)), MIXED_ACTIONS), models.ByKey, {}),
    "unflattened": ((NESTED[0], STEERING), models.Unflattened, {}),
    "previous": ((floats(3), MIXED_ACTIONS), models.ReadsPrevious, {}),
    "views": (PLAIN, models.LooksBack, {}),
    "two LSTMs": ((NESTED[0], STEERING), models.TwoLSTMs, {}),
    "filtered": (SCALED, models.TwoLSTMs, {}),
    "wrapped": (PLAIN, FullyConnectedNetwork, {"use_lstm": True} | PREVIOUS | FC),
    "wrapped in attention": (PLAIN, FullyConnectedNetwork, ATTENTION | FC),
    "RLlib's mask": (
        (masked(floats(3), flags(6), "observations"), Discrete(6)),
        action_mask_model.TorchActionMaskModel,
        FC,
    ),
    "RLlib's parametric": (
        (Dict(action_mask=flags(6), avail_actions=floats(6, 2), cart=floats(4)), Discrete(6)),
        parametric_actions_model.TorchParametricActionsModel,
        FC,
    ),
    "RLlib's autoregressive": (
        (Discrete(5), Tuple([Discrete(2), Discrete(2)])),
        autoregressive_action_model.TorchAutoregressiveActionModel,
        {"custom_action_dist": "binary"},
    ),
    "RLlib's central critic": (
        (Dict(opponent=Discrete(2), own_obs=Discrete(6)), STEERING),
        centralized_critic_models.YetAnotherTorchCentralizedCriticModel,
        FC,
    ),
    "RLlib's shared layer": (PLAIN, shared_weights_model.TorchSharedWeightsModel, {}),
}
POPGYM = {
    "mlp": "MLP",
    "gru": "GRU",
    "lstm": "LSTM",
    "elman": "Elman",
    "indrnn": "IndRNN",
    "lmu": "LMU",
    "fwp": "FastWeightProgrammer",
    "linear_attention": "LinearAttention",
    "framestack": "Framestack",
    "frameconv": "Frameconv",
}
STOCK = {
    "use_lstm": ((NESTED[0], STEERING), {"use_lstm": True, "lstm_cell_size": 8} | PREVIOUS | FC),
    "use_attention": (PLAIN, ATTENTION | FC),
    "vision": ((floats(8, 8, 3), STEERING), {"conv_filters": [[4, 3, 2], [8, [4, 4], 1]]}),
}


def carry_over(build_algo, folder, config_on):
    old = train_and_save(build_algo(config_on("old")), folder / "old").algorithm
    episodes, weights = greedy_episodes(old), weights_of(old)
    agent = zoo.load(folder / "old")
    assert_plays(agent, episodes, TOLERANCE)

    new = build_algo(zoo.configure(config_on("new"), weights=folder / "old"))
    assert_plays(agent, greedy_episodes(new), TOLERANCE)
    new.train()
    after = weights_of(new)
    assert all(np.isfinite(array).all() for array in after.values())
    assert any(not np.array_equal(array, after[f"model.{key}"]) for key, array in weights.items())
    np.testing.assert_equal(weights_of(old), weights)

    new.save(str(folder / "new"))
    assert_plays(zoo.load(folder / "new"), greedy_episodes(new), TOLERANCE)
    assert zoo.summary(folder / "new").total == zoo.summary(folder / "old").total


@pytest.mark.parametrize("case", OWN)
def test_a_model(build_algo, tmp_path, case):
    spaces, model, settings = OWN[case]
    ModelCatalog.register_custom_model("mine", model)
    binary = autoregressive_action_dist.TorchBinaryAutoregressiveDistribution
    ModelCatalog.register_custom_action_dist("binary", binary)

    def config_on(stack):
        config = config_for(stack, spaces)
        config.training(model={"custom_model": "mine", "max_seq_len": 4} | settings)
        config.experimental(_disable_preprocessor_api=case == "unflattened")
        return with_filter(config) if case == "filtered" else config

    carry_over(build_algo, tmp_path, config_on)


@pytest.mark.parametrize("name", POPGYM)
def test_one_of_popgyms(build_algo, tmp_path, name):
    model = pkgutil.resolve_name(f"{ray_models.__name__}.ray_{name}:{POPGYM[name]}")
    settings = {"custom_model": model, "max_seq_len": 16}

    def config_on(stack):
        config = config_for(stack, (Discrete(3), STEERING)).training(model=settings, num_epochs=1)
        return config.env_runners(batch_mode="complete_episodes")

    carry_over(build_algo, tmp_path, config_on)


@pytest.mark.one_in(3)
@pytest.mark.parametrize("case", STOCK)
def test_rllibs_own_models_load_and_export(build_algo, tmp_path, capsys, case):
    spaces, settings = STOCK[case]
    config = config_for("old", spaces).training(model={"max_seq_len": 4} | settings)
    config = with_filter(config) if case == "use_lstm" else config
    run, file = train_and_save(build_algo(config), tmp_path / "run"), tmp_path / "policy.onnx"
    episodes = greedy_episodes(run.algorithm)
    assert_plays(zoo.load(run.folder), episodes, TOLERANCE)
    assert_plays(zoo.load(run.algorithm), episodes, TOLERANCE)

    status = main(["export", str(run.folder), "--out", str(file)])
    if case == "use_attention" and is_before("2.54"):
        assert "use_attention needs Ray 2.54" in capsys.readouterr().err
        return
    assert status == 0
    steps = [[*zip(*step, strict=True)][:2] for step in zip(*episodes[:3], strict=False)]
    assert_matches_torch(run.folder, file, [(list(seen), list(paid)) for seen, paid in steps])
