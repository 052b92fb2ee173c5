"""A user's network is held to the same rules as the zoo's."""

import pytest
import torch
from gymnasium.spaces import Discrete
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from torch import nn

import zoo
from zoo.rllib.common.algorithms import ALGORITHMS
from zoo.rllib.common.versions import set_learner
from zoo_tests.cases import floats
from zoo_tests.helpers import STACKS, base_config, module_of, trained_model_of
from zoo_tests.own_network import Lopsided, Memory, Plain


class Noisy(zoo.Network):
    def make_actor(self, inputs):
        norms = nn.BatchNorm1d(16), nn.BatchNorm1d(16, affine=False)
        return nn.Sequential(Plain(inputs, 16), *norms, nn.Dropout())


class Pretrained(Noisy):
    def make_actor(self, inputs):
        return super().make_actor(inputs).requires_grad_(False).eval()


def is_repeatable(tower):
    x = torch.rand(8, 4)
    return tower({"observation": x})[:4].allclose(tower({"observation": x[:4]}), atol=1e-6)


@pytest.mark.parametrize("stack", STACKS)
@pytest.mark.parametrize("way", ["torch", "option", "call"])
def test_a_frozen_tower_gives_the_same_output_at_all_times(build_algo, own_registry, stack, way):
    zoo.register("noisy", Pretrained if way == "torch" else Noisy)
    config = zoo.configure(
        base_config(stack), "noisy", freeze="hidden" if way == "option" else None
    )
    algorithm = build_algo(config)
    if way == "call":
        zoo.freeze(algorithm, "hidden")
    model, x = trained_model_of(algorithm), {"observation": torch.rand(8, 4)}
    outputs = [model.actor(x)]
    algorithm.train()
    outputs += [model.actor(x), model.train().actor(x), model.eval().actor(x)]
    assert all(outputs[0].equal(other) for other in outputs)

    model.train()
    zoo.unfreeze(algorithm, "critic")
    assert (is_repeatable(model.actor), is_repeatable(model.critic)) == (True, False)


def test_one_frozen_batch_norm_among_layers_that_train(own_registry):
    zoo.register("noisy", Noisy)
    module = zoo.build("noisy", floats(4), Discrete(2), freeze="actor.1").train()
    assert [layer.training for layer in module.actor] == [True, False, True, True]


class NeedsItsOwnSpace(zoo.Network):
    def make_actor(self, inputs):
        assert inputs.size == 4
        return Memory(inputs, 3)


@pytest.mark.parametrize("algorithm", ["DQN", "SAC", "BC", "MARWIL"])
def test_memory_is_refused_as_zoo_lstms_is(own_registry, algorithm):
    zoo.register("declared", type("Declared", (Lopsided,), {"is_always_recurrent": True}))
    zoo.register("picky", NeedsItsOwnSpace)
    config = ALGORITHMS[algorithm]()
    config.n_step = 3  # DQN draws no sequences then.
    refusal = rf"{algorithm}.* Use PPO, APPO or IMPALA"
    for name, options in [("zoo_lstm", {}), ("declared", {}), ("zoo_fc", {"memory": "stack"})]:
        with pytest.raises(ValueError, match=refusal):
            zoo.configure(config, name, **options).get_state()
    with pytest.raises(ValueError, match=refusal):
        zoo.configure(config.copy().environment("CartPole-v1"), "picky").get_state()
    # With no spaces, only a declaration could have told.
    message = "does not work with SAC" if algorithm == "SAC" else "is_always_recurrent"
    with pytest.raises(ValueError, match=message):
        module_of(zoo.configure(config, "picky"), (floats(4), Discrete(2)))


@pytest.mark.parametrize("api", ["rlmodule", "modelv2"])
@pytest.mark.parametrize(
    ("method", "advice"),
    [("forward", "make_actor"), ("custom_loss", "extra_losses"), ("metrics", "extra_metrics")],
)
def test_a_method_that_nothing_calls(own_registry, caplog, api, method, advice):
    zoo.register("plain", Noisy)
    zoo.build("plain", floats(4), Discrete(2), api)
    assert not caplog.text
    zoo.register("hopeful", type("Hopeful", (Noisy,), {method: lambda self, *_: None}))
    zoo.build("hopeful", floats(4), Discrete(2), api)
    assert f"Hopeful.{method} is never called" in caplog.text
    assert advice in caplog.text


class Shrinking(PPOTorchLearner):
    def compute_loss_for_module(self, *, module_id, **kwargs):
        size = self.module[module_id].unwrapped().actor.layers[0].weight.square().sum()
        self.metrics.log_value((module_id, "size"), size, window=1)
        return super().compute_loss_for_module(module_id=module_id, **kwargs) + 100 * size


def test_a_users_learner_may_add_a_loss_and_metrics(build_algo):
    config = set_learner(base_config("new"), learner_class=Shrinking)
    algorithm = build_algo(zoo.configure(config, "zoo_fc", fcnet_hiddens=[8]))
    first, second = (algorithm.train()["learners"]["default_policy"]["size"] for _ in range(2))
    assert second < first - 0.1


@pytest.mark.parametrize("affine", [True, False])
def test_a_batch_norm_that_was_only_meant_to_keep_its_scale(own_registry, caplog, affine):
    def make_actor(self, inputs):
        norm = nn.BatchNorm1d(16, affine=affine).requires_grad_(False)
        return nn.Sequential(Plain(inputs, 16), norm)

    zoo.register("fixed", type("Fixed", (zoo.Network,), {"make_actor": make_actor}))
    module = zoo.build("fixed", floats(4), Discrete(2)).train()
    assert module.actor[1].training != affine
    assert ("actor.1 is frozen before it has any statistics" in caplog.text) == affine
