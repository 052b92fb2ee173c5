"""A pretrained encoder, from tiny models that the tests build themselves."""

import json
import shutil

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete
from ray.rllib.algorithms.algorithm import Algorithm

import zoo
from zoo.cli import main
from zoo_tests.acting.test_onnx import assert_matches_torch
from zoo_tests.cases import Case, floats, pixels
from zoo_tests.envs import live_observation
from zoo_tests.helpers import STACKS, assert_close, assert_trained, noise_config, weights_of

pytestmark = pytest.mark.slow  # Importing transformers takes seconds.

SPACE = Dict({"camera": pixels(6, 9, 3), "speed": floats(2)})
MEAN, STD = [0.4, 0.5, 0.6], [0.2, 0.3, 0.4]
MODELS = {
    "dinov2": {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 4},
    "resnet": {"embedding_size": 4, "hidden_sizes": [8], "depths": [1]},
}


def save_model(kind, folder):
    import transformers

    config = transformers.AutoConfig.for_model(kind, image_size=8, **MODELS[kind])
    model = transformers.AutoModel.from_config(config)
    model(torch.randn(4, 3, 8, 8))  # This gives batch norms statistics of their own.
    model.save_pretrained(folder)
    steps = {"size": {"shortest_edge": 8}, "image_mean": MEAN, "image_std": STD}
    (folder / "preprocessor_config.json").write_text(json.dumps(steps))
    return model.eval()


def options_for(folder, **more):
    encoders = {"camera": {"kind": "pretrained", "model": str(folder), **more}}
    return {"encoders": encoders, "fcnet_hiddens": [8]}


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize(
    ("space", "convert"),
    [
        (pixels(8, 8, 3), lambda x: 255 * x.permute(0, 2, 3, 1)),
        (Box(-1, 1, (3, 8, 8)), lambda x: 2 * x - 1),
        (Box(0, 1, (8, 8)), lambda x: x[:, 0]),
    ],
)
def test_it_scales_any_image_as_the_model_expects(tmp_path, kind, space, convert):
    model = save_model(kind, tmp_path)
    module = zoo.build("zoo_auto", Dict({"camera": space}), Discrete(2), **options_for(tmp_path))
    images = torch.rand(2, 3 if len(space.shape) == 3 else 1, 8, 8)
    last = model((images - torch.tensor(MEAN)[:, None, None]) / torch.tensor(STD)[:, None, None])[0]
    expected = last.mean(1) if kind == "dinov2" else last.mean((2, 3))
    assert_close(module.actor.encoders["camera"]({"camera": convert(images)}), expected)


@pytest.mark.parametrize("stack", STACKS)
def test_it_is_fetched_once_stays_frozen_and_then_needs_no_source(build_algo, tmp_path, stack):
    source, run = tmp_path / "model", tmp_path / "run"
    expected = {key: x.numpy() for key, x in save_model("resnet", source).state_dict().items()}
    config = noise_config(stack, Case("", SPACE, Discrete(2)))
    algorithm = build_algo(zoo.configure(config, "zoo_auto", **options_for(source)))
    shutil.rmtree(source)
    before = weights_of(algorithm)
    algorithm.train()
    after = weights_of(algorithm)
    for key, values in expected.items():
        np.testing.assert_equal(after[f"actor.encoders.camera.backbone.{key}"], values)
    assert_trained({key: x for key, x in before.items() if "backbone" not in key}, after)

    algorithm.save(str(run))
    restored = Algorithm.from_checkpoint(str(run))
    np.testing.assert_equal(weights_of(restored), after)
    restored.stop()
    assert zoo.load(run).act(live_observation(SPACE)) in Discrete(2)


def test_a_remote_runner_gets_the_weights_from_the_driver(build_algo, tmp_path):
    model = save_model("dinov2", tmp_path)
    config = noise_config("new", Case("", SPACE, Discrete(2))).env_runners(num_env_runners=1)
    algorithm = build_algo(zoo.configure(config, "zoo_auto", **options_for(tmp_path, frozen=False)))
    key = "actor.encoders.camera.backbone.embeddings.cls_token"
    [found] = algorithm.env_runner_group.foreach_env_runner(
        lambda runner: runner.module.get_state()[key], local_env_runner=False
    )
    np.testing.assert_equal(found, model.embeddings.cls_token.detach().numpy())
    algorithm.train()
    assert (weights_of(algorithm)[key] != found).any()


def test_it_exports(tmp_path):
    save_model("dinov2", tmp_path)
    zoo.build("zoo_auto", SPACE, Discrete(2), **options_for(tmp_path)).save_to_path(
        tmp_path / "run"
    )
    assert main(["export", str(tmp_path / "run"), "--out", str(tmp_path / "policy.onnx")]) == 0
    SPACE.seed(0)
    steps = [([SPACE.sample() for _ in range(3)], None)]
    assert_matches_torch(tmp_path / "run", tmp_path / "policy.onnx", steps)


def test_what_cannot_serve_is_refused_at_configure(tmp_path):
    config = noise_config("new", Case("", Dict({"camera": pixels(6, 6, 5)}), Discrete(2)))
    with pytest.raises(ValueError, match="Cannot open"):
        zoo.configure(config, "zoo_auto", **options_for(tmp_path))
    save_model("resnet", tmp_path)
    with pytest.raises(ValueError, match=r"1 or 3 channels.* 'camera'"):
        zoo.configure(config, "zoo_auto", **options_for(tmp_path))


def test_the_other_layers_can_come_from_a_source_without_it(tmp_path):
    save_model("resnet", tmp_path)
    source = zoo.build("zoo_auto", SPACE, Discrete(2), fcnet_hiddens=[8])
    target = zoo.build("zoo_auto", SPACE, Discrete(2), **options_for(tmp_path))
    assert "policy_head" in zoo.transfer(source, target).loaded


def test_its_policy_file_opens_beside_an_encoder_of_the_users(tmp_path):
    class Own(zoo.layers.Flat):
        pass

    save_model("resnet", tmp_path)
    encoders = options_for(tmp_path)["encoders"] | {"speed": Own}
    agent = zoo.load(zoo.build("zoo_auto", SPACE, Box(-1, 1, (2,)), encoders=encoders))
    agent.save(file := tmp_path / "policy.safetensors")
    seen = {"camera": np.full((6, 9, 3), 99), "speed": [1, 0]}
    np.testing.assert_allclose(zoo.load(file, encoders=encoders).act(seen), agent.act(seen))
