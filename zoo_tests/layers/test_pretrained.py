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
SQUARE = {"height": 16, "width": 16}
CROPS = {"size": {"shortest_edge": 19}, "crop_size": SQUARE}
LAYERS = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
VISION = LAYERS | {"intermediate_size": 8, "patch_size": 4, "image_size": 16}
DROPOUT = {"hidden_dropout_prob": 0.5}
TOWERS = {"vision_config": VISION, "text_config": LAYERS | {"intermediate_size": 8}}
STAGES = {"hidden_sizes": [8, 8], "depths": [1, 1]}
# By model type: the model's settings, its processor, and the processor's settings.
FAMILIES = {
    "dinov2": (LAYERS | DROPOUT | {"patch_size": 4, "drop_path_rate": 0.5}, "Bit", CROPS),
    "vit": (VISION | DROPOUT, "ViT", {"size": SQUARE}),
    "deit": (VISION, "DeiT", {"size": {"height": 13, "width": 21}, "crop_size": SQUARE}),
    "beit": (VISION, "Beit", {"size": SQUARE, "resample": 1}),
    "swin": ({"embed_dim": 8, "depths": [2], "num_heads": [2], "window_size": 2}, "ViT", CROPS),
    "clip": (TOWERS, "CLIP", CROPS),
    "siglip": (TOWERS, "Siglip", {"size": SQUARE}),
    "resnet": (STAGES | {"embedding_size": 4}, "ConvNext", {"size": {"shortest_edge": 16}}),
    "convnext": (STAGES | {"num_stages": 2}, "ConvNext", {"size": {"shortest_edge": 384}}),
    "poolformer": (STAGES | {"num_encoder_blocks": 2}, "PoolFormer", CROPS),
    "levit": ({"hidden_sizes": [16] * 3, "depths": [1] * 3, "image_size": 16}, "Levit", CROPS),
    "mobilenet_v2": ({"depth_multiplier": 0.1}, "MobileNetV2", CROPS),
    "mobilevit": (
        {"hidden_sizes": [8] * 3, "neck_hidden_sizes": [8] * 7, "num_attention_heads": 2},
        "MobileViT",
        {"size": {"shortest_edge": 70}, "crop_size": {"height": 64, "width": 64}},
    ),
    "efficientnet": (
        {"width_coefficient": 0.25, "depth_coefficient": 0.1, "hidden_dim": 320},
        "EfficientNet",
        {"size": {"height": 64, "width": 64}, "rescale_offset": True, "resample": 0},
    ),
}


def save(folder, kind, settings, processor_name, steps):
    """Store a tiny model with its processor, and return both."""
    import transformers

    torch.manual_seed(0)
    model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **settings))
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):  # At first these would pass next to nothing on.
            layer.weight.data.uniform_(1, 2)
            layer.running_mean.normal_(std=0.01)
    model.save_pretrained(folder)
    processor = getattr(transformers, f"{processor_name}ImageProcessorPil")(**steps)
    processor.save_pretrained(folder)
    return getattr(model, "vision_model", model).eval(), processor


def save_model(kind, folder):
    return save(folder, kind, *FAMILIES[kind])[0]


def options_for(folder, **more):
    encoders = {"camera": {"kind": "pretrained", "model": str(folder), **more}}
    return {"encoders": encoders, "fcnet_hiddens": [8]}


def encoder_for(folder, space, **more):
    options = options_for(folder, **more) | {"vf_share_layers": True}
    module = zoo.build("zoo_auto", Dict({"camera": space}), Discrete(2), **options)
    return module.shared.encoders["camera"]


def images_of(*plane):
    return np.random.default_rng(0).integers(256, size=(2, *plane, 3), dtype=np.uint8)


def processed(processor, images, **settings):
    return processor(list(images), return_tensors="pt", **settings)["pixel_values"]


def features_of(model, pixel_values, **keywords):
    last = model(pixel_values=pixel_values, **keywords).last_hidden_state
    return last.mean((2, 3)) if last.dim() == 4 else last.mean(1)


def encoded(encoder, images):
    return encoder({"camera": torch.as_tensor(images).float()})


@pytest.mark.parametrize("kind", FAMILIES)
def test_its_features_are_those_of_transformers_while_it_trains_too(tmp_path, kind):
    model, processor = save(tmp_path, kind, *FAMILIES[kind])
    encoder, images = encoder_for(tmp_path, pixels(45, 80, 3), frozen=False), images_of(45, 80)
    pixel_values = processed(processor, images)
    assert_close(encoder.processing(torch.tensor(images).movedim(-1, 1).float()), pixel_values)
    for training in (True, False):
        assert_close(encoded(encoder.train(training), images), features_of(model, pixel_values))

    encoded(encoder.train(), images).sum().backward()
    assert all(parameter.grad is not None for parameter in encoder.parameters())


@pytest.mark.parametrize("plane", [(360, 640), (97, 31), (7, 5), (19, 19)])
def test_any_size_of_image_is_resized_as_by_the_processor(tmp_path, plane):
    model, processor = save(tmp_path, "dinov2", *FAMILIES["dinov2"])
    encoder, images = encoder_for(tmp_path, pixels(*plane, 3)), images_of(*plane)
    assert_close(encoded(encoder, images), features_of(model, processed(processor, images)))


def test_the_space_says_what_is_black_and_white(tmp_path):
    model, processor = save(tmp_path, "resnet", *FAMILIES["resnet"])
    grey = images_of(9, 12)[..., :1].repeat(3, axis=-1)
    expected = features_of(model, processed(processor, grey))
    signed = np.moveaxis(grey, -1, 1) / 127.5 - 1
    assert_close(encoded(encoder_for(tmp_path, Box(-1, 1, (3, 9, 12))), signed), expected)
    assert_close(encoded(encoder_for(tmp_path, Box(0, 1, (9, 12))), grey[..., 0] / 255), expected)


@pytest.mark.parametrize("kind", ["vit", "clip"])
def test_size_stretches_the_whole_image(tmp_path, kind):
    model, processor = save(tmp_path, kind, *FAMILIES[kind])
    encoder, images = encoder_for(tmp_path, pixels(20, 30, 3), size=8), images_of(20, 30)
    small = processed(processor, images, size={"height": 8, "width": 8}, do_center_crop=False)
    assert_close(encoded(encoder, images), features_of(model, small, interpolate_pos_encoding=True))


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_rounding_hides_no_bad_pixel(tmp_path, bad):
    save_model("resnet", tmp_path)
    images = np.zeros((1, 9, 12))
    images[0, 4, 6] = bad
    assert encoded(encoder_for(tmp_path, Box(0, 1, (9, 12))), images).isnan().all()


@pytest.mark.parametrize(
    ("family", "words"),
    [
        (("vit_mae", VISION, "ViT", {"size": SQUARE}), "draws random numbers"),
        (("vit", VISION, "ViT", {}), r"cannot encode an image of \[224, 224\]"),
        (("vit", VISION, "DPT", {"keep_aspect_ratio": True}), "does more than resize"),
        (("vit", VISION, "Bit", {"size": {"shortest_edge": 16, "longest_edge": 99}}), "longest"),
        (("chinese_clip", TOWERS, "CLIP", CROPS), "reads text"),
    ],
)
def test_what_the_zoo_cannot_repeat_is_refused_before_the_build(tmp_path, family, words):
    save(tmp_path, *family)
    config = noise_config("new", Case("", SPACE, Discrete(2)))
    with pytest.raises(ValueError, match=words):
        zoo.configure(config, "zoo_auto", **options_for(tmp_path)).validate()


def test_a_description_from_release_0_2_0_keeps_its_features(tmp_path):
    model, images = save_model("resnet", tmp_path), torch.tensor(images_of(30, 40)).float()
    described = {"config": model.config.to_dict(), "plane": [8, 8], "mean": MEAN, "std": STD}
    encoder = encoder_for("gone", pixels(30, 40, 3), description=json.dumps(described))
    encoder.backbone.load_state_dict(model.state_dict())
    small = torch.nn.functional.interpolate(images.movedim(-1, 1), (8, 8), mode="bilinear") / 255
    scaled = (small - torch.tensor(MEAN)[:, None, None]) / torch.tensor(STD)[:, None, None]
    assert_close(encoded(encoder, images), features_of(model, scaled))
    del encoder.follows_processor  # As in an encoder that was pickled by that release.
    assert_close(encoded(encoder, images), features_of(model, scaled))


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


@pytest.mark.one_in(3)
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


@pytest.mark.one_in(2)
def test_it_exports(tmp_path):
    save_model("dinov2", tmp_path)
    zoo.build("zoo_auto", SPACE, Discrete(2), **options_for(tmp_path, frozen=False)).save_to_path(
        tmp_path / "run"
    )
    assert main(["export", str(tmp_path / "run"), "--out", str(tmp_path / "policy.onnx")]) == 0
    SPACE.seed(0)
    steps = [([SPACE.sample() for _ in range(3)], None)]
    assert_matches_torch(tmp_path / "run", tmp_path / "policy.onnx", steps)


def test_what_cannot_serve_is_refused_before_the_build(tmp_path):
    config = noise_config("new", Case("", Dict({"camera": pixels(6, 6, 5)}), Discrete(2)))
    with pytest.raises(ValueError, match="Cannot open"):
        zoo.configure(config, "zoo_auto", **options_for(tmp_path))
    save_model("resnet", tmp_path)
    with pytest.raises(ValueError, match=r"1 or 3 channels.* 'camera'"):
        zoo.configure(config, "zoo_auto", **options_for(tmp_path)).validate()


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
    seen = {"camera": images_of(6, 9)[0], "speed": [1, 0]}
    np.testing.assert_allclose(zoo.load(file, encoders=encoders).act(seen), agent.act(seen))
