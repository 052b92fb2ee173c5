"""`weights=` and `zoo.transfer` on whole algorithms."""

import logging
import shutil

import numpy as np
import pytest
import torch
from ray import tune
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.env.multi_agent_env import make_multi_agent

import zoo
from zoo.cli.parser import make_parser
from zoo.cli.settings import apply_recipe, make_config
from zoo_tests.helpers import (
    ROUTES,
    STACKS,
    base_config,
    model_of,
    trained_model_of,
    use,
    weights_of,
    with_filter,
)
from zoo_tests.rllib.policies.test_opening import assert_same_function
from zoo_tests.runs import SCALED, VECTOR, config_for, two_players


def optimizer_of(algorithm):
    if algorithm.learner_group is None:
        return algorithm.get_policy()._optimizers[0]
    return algorithm.learner_group._learner.get_optimizer()


def moved(before, after):
    names = [name for name in before if not np.array_equal(before[name], after[name])]
    # Those statistics are no layer, and move with the value head.
    return {name.rpartition(".")[0] for name in names} - {"value_normalizer"}


def as_zoo_weights(source, **options):
    module = zoo.build("zoo_fc", *VECTOR, **options)
    zoo.transfer(source, module)
    return module.get_state()


@pytest.mark.parametrize("source_stack", STACKS)
@pytest.mark.parametrize("stack", STACKS)
def test_train_only_the_last_layers(trained, build_algo, tmp_path, caplog, source_stack, stack):
    run = trained(f"stock, {source_stack}")
    source = shutil.copytree(run.folder, tmp_path / "source")
    config = config_for(stack).training(lr=0.02)
    zoo.configure(config, "zoo_fc", weights=source, freeze="hidden")
    with caplog.at_level(logging.WARNING):
        algorithm = build_algo(config)
    assert "Loaded 6 of 6 layers" in caplog.text
    assert_same_function(model_of(algorithm), trained_model_of(run.algorithm))
    assert zoo.summary(algorithm).trainable == 1542

    optimizer = optimizer_of(algorithm)
    assert not optimizer.state
    optimizer.param_groups[0]["weight_decay"] = 0.1
    before = weights_of(algorithm)
    algorithm.train()
    assert optimizer.param_groups[0]["lr"] == 0.02
    tuned = weights_of(algorithm)
    assert moved(before, tuned) == {"policy_head", "value_head"}

    algorithm.save(str(tmp_path / "tuned"))
    shutil.rmtree(source)
    restored = Algorithm.from_checkpoint(str(tmp_path / "tuned"))
    assert not moved(tuned, weights_of(restored))
    restored.train()
    assert moved(before, weights_of(restored)) == {"policy_head", "value_head"}
    restored.stop()

    again = build_algo(config)
    again.restore(str(tmp_path / "tuned"))
    assert not moved(tuned, weights_of(again))


def test_a_checkpoint_holds_no_copy_of_the_source(trained, build_algo, tmp_path):
    for stack in STACKS:
        config = zoo.configure(config_for(stack), "zoo_fc", weights=trained("stock, new").folder)
        build_algo(config).save(str(tmp_path / stack))
    files = [file for file in tmp_path.rglob("*") if file.is_file()]
    assert not [file for file in files if b"Snapshot" in file.read_bytes()]


@pytest.mark.one_in(2)
def test_every_learner_and_runner_gets_the_weights(trained, build_algo):
    source = trained("stock, old").folder
    config = config_for("new").env_runners(num_env_runners=1).learners(num_learners=2)
    config.evaluation(evaluation_interval=9)
    algorithm = build_algo(zoo.configure(config, "zoo_fc", weights=source, freeze="hidden"))

    def copies():
        learners = algorithm.learner_group.foreach_learner(
            lambda learner: learner.module["default_policy"].get_state()
        )
        runners = algorithm.env_runner_group.foreach_env_runner(lambda r: r.module.get_state())
        return [result.get() for result in learners] + runners

    expected = as_zoo_weights(source, normalize_values=True)
    np.testing.assert_equal(
        [*copies(), algorithm.eval_env_runner.module.get_state()], [expected] * 5
    )

    def decay(learner):
        learner.get_optimizer().param_groups[0]["weight_decay"] = 0.1

    algorithm.learner_group.foreach_learner(decay)
    algorithm.train()
    np.testing.assert_equal(copies(), [weights_of(algorithm)] * 4)
    assert moved(expected, weights_of(algorithm)) == {"policy_head", "value_head"}

    with pytest.raises(ValueError, match=r"several learners.*weights=algorithm"):
        zoo.unfreeze(algorithm)
    assert zoo.summary(algorithm).trainable == 1542
    zoo.transfer(source, algorithm)
    np.testing.assert_equal(copies(), [expected] * 4)


def test_a_remote_runner_of_the_old_stack_gets_the_weights(trained, build_algo):
    source = trained("stock, new").folder
    config = config_for("old").env_runners(num_env_runners=1)
    runners = build_algo(zoo.configure(config, "zoo_fc", weights=source)).env_runner_group
    copies = runners.foreach_env_runner(lambda runner: runner.get_policy().get_weights())
    np.testing.assert_equal(copies, [as_zoo_weights(source)] * 2)


class ReportFirstWeights(RLlibCallback):
    def on_algorithm_init(self, *, algorithm, **kwargs):
        self.bias = model_of(algorithm).policy_head.bias.tolist()

    def on_train_result(self, *, result, **kwargs):
        result["first_bias"] = self.bias


def test_under_tune_and_from_its_result(trained, tmp_path):
    source = trained("stock, old").folder
    config = config_for("new").callbacks(ReportFirstWeights)
    zoo.configure(config, "zoo_fc", weights=source, freeze="hidden")
    run_config = tune.RunConfig(
        stop={"training_iteration": 1},
        storage_path=tmp_path,
        checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=True),
        verbose=0,
    )
    [result] = tune.Tuner("PPO", param_space=config, run_config=run_config).fit()
    expected = as_zoo_weights(source)
    assert result.metrics["first_bias"] == expected["policy_head.bias"].tolist()
    for holder in (result, result.checkpoint):
        assert moved(expected, as_zoo_weights(holder)) == {"policy_head", "value_head"}


@pytest.mark.parametrize("stack", STACKS)
def test_appo_gets_them_in_its_target_network_too(trained, build_algo, stack):
    source = trained("stock, new").folder
    config = config_for(stack, algorithm=APPOConfig)
    algorithm = build_algo(zoo.configure(config, "zoo_fc", weights=source, freeze="hidden"))
    model = trained_model_of(algorithm)
    target = model.target if stack == "new" else algorithm.get_policy().target_model
    for copy in (model, target):
        assert not moved(as_zoo_weights(source), copy.state_dict())


@pytest.mark.parametrize("source_stack", STACKS)
@pytest.mark.parametrize("stack", STACKS)
def test_a_filters_statistics_carry_over(trained, build_algo, source_stack, stack):
    source = trained(f"stock filtered, {source_stack}").folder
    config = with_filter(config_for(stack, SCALED))
    algorithm = build_algo(zoo.configure(config, "zoo_fc", weights=source, fcnet_hiddens=[8]))
    observations = np.float32([[12, 20, 29], [25, 11, 18]])
    actions = [zoo.load(holder).act(observations) for holder in (source, algorithm)]
    np.testing.assert_allclose(*actions, atol=1e-4)


def test_each_agent_of_a_shared_policy_keeps_its_filter(build_algo):
    config = base_config("new", make_multi_agent("Pendulum-v1"), num_agents=2)
    config.multi_agent(policies={"p"}, policy_mapping_fn=lambda *_, **__: "p")
    source = build_algo(with_filter(config, lambda: MeanStdFilter(multi_agent=True)))
    source.train()
    target = build_algo(zoo.configure(config, "zoo_fc", weights=source))
    theirs, ours = (
        [zoo.load(holder, agent_id=agent).act(np.ones(3)) for agent in (0, 1)]
        for holder in (source, target)
    )
    assert theirs[0] != theirs[1]
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


@pytest.mark.parametrize("stack", STACKS)
def test_the_command_brings_the_sources_filter(build_algo, tmp_path, stack):
    source = build_algo(with_filter(base_config("old", "Pendulum-v1")))
    source.train()
    source.save(str(tmp_path / "checkpoint"))
    command = (
        f"train --env Pendulum-v1 --model zoo_fc --steps 9 --stack {stack} --weights {tmp_path}"
    )
    arguments = make_parser().parse_args(command.split())
    apply_recipe(arguments)
    target = build_algo(make_config(arguments))
    actions = [zoo.load(holder).act(np.ones(3)) for holder in (source, target)]
    np.testing.assert_allclose(*actions, atol=1e-5)


@pytest.mark.parametrize("stack", STACKS)
def test_each_player_gets_its_own_weights(trained, build_algo, stack):
    run = trained("stock players, new")
    config = zoo.configure(two_players(stack), "zoo_fc", weights=run.folder)
    same = build_algo(config)
    zoo.configure(config, "zoo_fc", module_id="p0", weights=run.folder, source_id="p1")
    swapped = build_algo(config)
    later = build_algo(zoo.configure(config, "zoo_fc"))
    assert "p1: value_head" in zoo.transfer(run.folder, later).loaded
    for algorithm, sources in [
        (same, ["p0", "p1"]),
        (later, ["p0", "p1"]),
        (swapped, ["p1", "p1"]),
    ]:
        for ours, theirs in zip(["p0", "p1"], sources, strict=True):
            assert_same_function(model_of(algorithm, ours), trained_model_of(run.algorithm, theirs))


@pytest.mark.parametrize("route", ROUTES)
def test_transfer_between_iterations_restarts_the_optimizer(trained, build_algo, route):
    run = trained("stock, old")
    algorithm = build_algo(use(config_for(route), route, "zoo_fc"))
    algorithm.train()
    zoo.transfer(run.algorithm, algorithm)
    assert not optimizer_of(algorithm).state
    for model in (model_of(algorithm), trained_model_of(algorithm)):
        assert_same_function(model, trained_model_of(run.algorithm))


@pytest.mark.parametrize("stack", STACKS)
def test_weights_that_do_not_fit_fail_the_build(trained, build_algo, stack):
    source = trained("stock, new").folder
    config = zoo.configure(config_for(stack), "zoo_fc", weights=source, fcnet_hiddens=[3])
    with pytest.raises(ValueError, match=r"No layer.*set fcnet_hiddens=\[256, 256\]"):
        build_algo(config)
    with pytest.raises(ValueError, match="No layer"):
        zoo.summary(config)


def test_a_missing_checkpoint_leaves_the_config_alone(tmp_path):
    config = config_for("new")
    before = dict(vars(config))
    with pytest.raises(FileNotFoundError, match="does not exist"):
        zoo.configure(config, "zoo_fc", weights=tmp_path / "nowhere")
    assert vars(config) == before


@pytest.mark.parametrize(
    ("source_stack", "route"),
    [("new", "new"), ("old", "new"), ("old", "old"), ("old", "string")],
)
def test_restoring_a_stock_checkpoint_names_weights(trained, build_algo, source_stack, route):
    algorithm = build_algo(use(config_for(route), route, "zoo_fc"))
    before = weights_of(algorithm)
    with pytest.raises(ValueError, match="weights=checkpoint"):
        algorithm.restore(str(trained(f"stock, {source_stack}").folder))
    torch.testing.assert_close(weights_of(algorithm), before, rtol=0, atol=0)


@pytest.mark.parametrize("route", ROUTES)
def test_freezing_between_iterations(build_algo, tmp_path, route):
    algorithm = build_algo(use(config_for(route), route, "zoo_fc", fcnet_hiddens=[8]))

    def trains(algorithm):
        before = weights_of(algorithm)
        algorithm.train()
        return moved(before, weights_of(algorithm))

    everything = trains(algorithm)
    zoo.freeze(algorithm, "hidden")
    assert trains(algorithm) == {"policy_head", "value_head"}
    zoo.unfreeze(algorithm, "critic")
    assert trains(algorithm) == everything - {"actor.layers.0"}

    algorithm.save(str(tmp_path))
    assert zoo.summary(tmp_path) == zoo.summary(algorithm)
    restored = Algorithm.from_checkpoint(str(tmp_path))
    assert trains(restored) == everything - {"actor.layers.0"}
    zoo.unfreeze(restored)
    assert trains(restored) == everything
    restored.stop()


@pytest.mark.parametrize("stack", STACKS)
def test_freezing_one_player_under_a_learner_thread(build_algo, stack):
    config = two_players(stack, APPOConfig)
    algorithm = build_algo(zoo.configure(config, "zoo_fc", fcnet_hiddens=[8]))
    algorithm.train()
    zoo.freeze(algorithm, "actor", module_id="p1")
    before = {player: weights_of(algorithm, player) for player in ("p0", "p1")}

    def changes(player):
        return moved(before[player], weights_of(algorithm, player))

    for _ in range(50):
        algorithm.train()
        if all("critic.layers.0" in changes(player) for player in before):
            break
    assert "critic.layers.0" in changes("p1")
    assert ["actor.layers.0" in changes(player) for player in before] == [True, False]
