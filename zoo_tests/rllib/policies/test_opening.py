"""Whatever holds a trained policy gives its exact function, or a clear error."""

import pickle
import shutil

import numpy as np
import pytest
import torch
from ray import tune
from ray.rllib.algorithms.bc import BCConfig
from ray.rllib.connectors.env_to_module import FlattenObservations
from ray.rllib.core.rl_module import RLModule
from ray.rllib.env.multi_agent_env import make_multi_agent

import zoo
from zoo_tests.helpers import STACKS, base_config, outputs_of, small, trained_model_of
from zoo_tests.runs import PREVIOUS, SCALED, VECTOR

MODULE = "learner_group/learner/rl_module/default_policy"
POLICY = "policies/default_policy"
WEIGHTS_FILE = {"new": f"{MODULE}/module_state.pkl", "old": f"{POLICY}/policy_state.pkl"}


def assert_same_function(first, second):
    torch.testing.assert_close(outputs_of(first)[:2], outputs_of(second)[:2], rtol=0, atol=1e-5)


def like(run, name="zoo_fc", api="rlmodule", **options):
    spaces = run.algorithm.config.env_config
    return zoo.build(name, spaces["observation_space"], spaces["action_space"], api, **options)


@pytest.mark.parametrize("api", ["rlmodule", "modelv2"])
@pytest.mark.parametrize("stack", STACKS)
@pytest.mark.parametrize(
    ("source", "name", "options"),
    [
        ("stock", "zoo_fc", {}),
        ("stock APPO", "zoo_fc", {}),
        ("stock shared", "zoo_fc", {"fcnet_hiddens": [9, 8, 7], "vf_share_layers": True}),
        ("stock shared", "zoo_fc", {"fcnet_hiddens": [9, 8, 7]}),
        ("stock continuous", "zoo_fc", {"fcnet_hiddens": [8], "free_log_std": True}),
        ("zoo_masked", "zoo_masked", small("zoo_masked")),
        ("zoo_impala", "zoo_impala", small("zoo_impala")),
        ("zoo_lstm", "zoo_lstm", small("zoo_lstm") | PREVIOUS),
    ],
)
def test_a_full_transfer_is_exact(trained, source, name, options, stack, api):
    run = trained(f"{source}, {stack}")
    target = like(run, name, api, **options)
    report = zoo.transfer(run.folder, target)
    assert (report.skipped, report.notes) == ({}, [])
    assert_same_function(target, trained_model_of(run.algorithm))


@pytest.mark.parametrize("source", ["stock RAM, old", "stock matrix, old", "stock nested, old"])
def test_the_old_stacks_preprocessing_is_absorbed(trained, source):
    run = trained(source)
    target = like(run)
    assert not zoo.transfer(run.folder, target).skipped
    assert_same_function(target, trained_model_of(run.algorithm))


@pytest.mark.parametrize(
    ("stack", "holder"),
    [
        ("new", lambda run: str(run.folder)),
        ("new", lambda run: run.folder / MODULE),
        ("new", lambda run: (run.folder / MODULE).parent),
        ("new", lambda run: tune.Checkpoint.from_directory(run.folder)),
        ("new", lambda run: f"file://{run.folder}"),
        ("new", lambda run: run.algorithm),
        ("new", lambda run: RLModule.from_checkpoint(run.folder / MODULE)),
        ("old", lambda run: run.folder / POLICY),
        ("old", lambda run: run.algorithm),
        ("old", lambda run: run.algorithm.get_policy()),
        ("old", lambda run: run.algorithm.get_policy().model),
    ],
)
def test_every_kind_of_holder(trained, stack, holder):
    run = trained(f"stock, {stack}")
    target = like(run)
    zoo.transfer(holder(run), target)
    assert_same_function(target, trained_model_of(run.algorithm))


@pytest.mark.parametrize("stack", STACKS)
@pytest.mark.parametrize("holder", ["folder", "algorithm"])
def test_one_policy_of_several(trained, stack, holder):
    run = trained(f"stock players, {stack}")
    source, model = getattr(run, holder), trained_model_of(run.algorithm, "p1")
    spaces = model.observation_space if stack == "new" else model.obs_space, model.action_space
    target = zoo.build("zoo_fc", *spaces)
    with pytest.raises(ValueError, match=r"several policies: p0, p1\. Choose one with source_id"):
        zoo.transfer(source, target)
    with pytest.raises(ValueError, match="no policy for source_id='p2'"):
        zoo.transfer(source, target, source_id="p2")
    zoo.transfer(source, target, source_id="p1")
    assert_same_function(target, model)


def test_behaviour_cloning_gives_an_actor(tmp_path):
    spec = BCConfig().get_default_rl_module_spec()
    spec.observation_space, spec.action_space = VECTOR
    spec.model_config = BCConfig().model_config
    source, target = spec.build(), zoo.build("zoo_fc", *VECTOR)
    source.save_to_path(tmp_path)
    report = zoo.transfer(tmp_path, target)
    assert list(report.skipped) == ["critic.layers.0", "critic.layers.1", "value_head"]
    batch = {"obs": torch.randn(4, 7)}
    torch.testing.assert_close(target.forward_inference(batch), source.forward_inference(batch))


@pytest.mark.parametrize(
    ("source", "spaces", "options", "note"),
    [
        ("stock DQN, new", VECTOR, {"fcnet_hiddens": [256] * 3}, "Q values become logits"),
        ("stock SAC, new", SCALED, {}, "squashes"),
    ],
)
def test_other_algorithms_say_what_differs(trained, source, spaces, options, note):
    report = zoo.transfer(trained(source).folder, zoo.build("zoo_fc", *spaces, **options))
    assert "policy_head" in report.loaded
    assert note in str(report)


@pytest.mark.parametrize("stack", STACKS)
def test_tensors_saved_from_a_gpu(trained, tmp_path, monkeypatch, stack):
    run = trained(f"stock, {stack}")
    file = shutil.copytree(run.folder, tmp_path / "copy") / WEIGHTS_FILE[stack]
    state = pickle.loads(file.read_bytes())
    weights = state.get("weights", state)
    weights |= {name: torch.tensor(np.array(array)) for name, array in weights.items()}
    # A pickled tensor names its device, and differs in nothing else.
    monkeypatch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:99")
    file.write_bytes(pickle.dumps(state))
    with pytest.raises(RuntimeError, match="CUDA"):
        pickle.loads(file.read_bytes())

    target = like(run)
    zoo.transfer(tmp_path / "copy", target)
    assert_same_function(target, trained_model_of(run.algorithm))


@pytest.mark.parametrize("stack", STACKS)
@pytest.mark.parametrize(
    ("spoil", "error", "message"),
    [
        (lambda file: file.write_bytes(file.read_bytes()[:999]), ValueError, "truncated"),
        (lambda file: file.write_bytes(b""), ValueError, "truncated"),
        (lambda file: file.write_bytes(pickle.dumps([1])), ValueError, "not what RLlib writes"),
        (lambda file: file.unlink(), FileNotFoundError, "incomplete"),
        (lambda file: shutil.rmtree(file.parent), (OSError, ValueError), "incomplete|not an RLlib"),
    ],
)
def test_a_damaged_checkpoint_changes_nothing(trained, tmp_path, stack, spoil, error, message):
    run = trained(f"stock, {stack}")
    spoil(shutil.copytree(run.folder, tmp_path / "copy") / WEIGHTS_FILE[stack])
    target = like(run)
    before = outputs_of(target)
    with pytest.raises(error, match=message):
        zoo.transfer(tmp_path / "copy", target)
    torch.testing.assert_close(outputs_of(target), before, rtol=0, atol=0)


def test_what_is_no_checkpoint(tmp_path):
    target = zoo.build("zoo_fc", *VECTOR)
    (tmp_path / "model.zip").touch()
    with pytest.raises(FileNotFoundError, match="does not exist"):
        zoo.transfer(tmp_path / "nowhere", target)
    for path in (tmp_path, tmp_path / "model.zip"):
        with pytest.raises(ValueError, match=r"not an RLlib checkpoint.*Algorithm\.save"):
            zoo.transfer(path, target)
    with pytest.raises(TypeError, match=r"Give a checkpoint folder.*not a list"):
        zoo.transfer(list(target.parameters()), target)


def test_a_folder_of_checkpoints_names_one(trained, tmp_path):
    shutil.copytree(trained("stock, new").folder, tmp_path / "trial/checkpoint_000000")
    with pytest.raises(ValueError, match=r"such as .*trial/checkpoint_000000"):
        zoo.load(tmp_path)


@pytest.mark.parametrize("stack", STACKS)
def test_the_source_is_never_modified(trained, stack):
    run = trained(f"stock, {stack}")
    model = trained_model_of(run.algorithm)

    def contents():
        files = {file: file.read_bytes() for file in run.folder.rglob("*") if file.is_file()}
        return files, [parameter.tolist() for parameter in model.parameters()]

    before, target = contents(), like(run)
    for source in (run.folder, run.algorithm, model):
        zoo.transfer(source, target)
        for parameter in target.parameters():
            parameter.detach().zero_()
    assert contents() == before


def test_flattening_for_only_some_agents(build_algo, tmp_path):
    config = base_config("new", make_multi_agent("FrozenLake-v1"), num_agents=2)
    config.multi_agent(policies={"p0", "p1"}, policy_mapping_fn=lambda agent, *_, **__: f"p{agent}")
    flatten = FlattenObservations(multi_agent=True, agent_ids=[0])
    config.env_runners(env_to_module_connector=lambda *_: flatten)
    algorithm = build_algo(zoo.configure(config, "zoo_fc", module_id="p1", fcnet_hiddens=[8]))
    algorithm.save(str(tmp_path))  # There the mapping, a lambda, is not run.
    for player, seen in [("p0", torch.eye(16)), ("p1", torch.arange(16))]:
        outputs = algorithm.get_module(player).forward_inference({"obs": seen})
        greedy = outputs["action_dist_inputs"].argmax(-1).tolist()
        for source in (algorithm, tmp_path):
            assert zoo.load(source, player).act([*range(16)]).tolist() == greedy
