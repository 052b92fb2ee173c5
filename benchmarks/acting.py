"""One step of acting, on one observation."""

from collections.abc import Iterator
from functools import partial

import torch
import tree
from gymnasium.spaces import Box, Discrete
from ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module import DefaultPPOTorchRLModule
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO

import zoo
from zoo.core.side_effects import errors_only

from .free_task import Task
from .measuring import Ratio, Work, time_ratios

SPACES = {"observation_space": Box(-1, 1, (16,)), "action_space": Discrete(5)}


def run() -> Iterator[Ratio]:
    for label, name, has_memory in [
        ("FC 256×256", "zoo_fc", False),
        ("LSTM 256", "zoo_lstm", True),
    ]:
        settings = {"vf_share_layers": False, "use_lstm": has_memory, "max_seq_len": 20}
        ours = _one_step(zoo.build(name, **SPACES))
        for peer, is_runners in [
            ("RLlib's default PPO module", False),
            ("its copy for inference", True),
        ]:
            stock = DefaultPPOTorchRLModule(
                **SPACES, model_config=settings, inference_only=is_runners
            )
            ratios = time_ratios(_one_step(stock), ours, rounds=21, calls=200)
            yield Ratio(f"speed of `forward_exploration`, {label}", peer, ratios)
            if has_memory:  # RLlib makes no smaller copy of that.
                break


def agent() -> Iterator[Ratio]:
    sizes = {"policy_kwargs": {"net_arch": [256, 256]}}
    plain, masked = Task({}), Task({"has_mask": True})
    x, observation = plain.reset(seed=0)[0], masked.reset(seed=0)[0]
    predict = PPO("MlpPolicy", plain, **sizes).predict
    predict_legal = MaskablePPO("MlpPolicy", plain, **sizes).predict
    for name, env, given, against, peer in [
        ("zoo_fc", plain, x, "SB3's `predict`", predict),
        (
            "zoo_masked",
            masked,
            observation,
            "MaskablePPO's `predict`",
            partial(predict_legal, action_masks=masked.action_masks()),
        ),
    ]:
        with errors_only("zoo"):  # A model on its own warns that it has no settings.
            ours = zoo.load(zoo.build(name, env.observation_space, env.action_space))
        works = partial(peer, x, deterministic=True), partial(ours.act, given)
        yield Ratio(f"speed of `agent.act`, `{name}`", against, time_ratios(*works, 21, calls=200))


def _one_step(module) -> Work:
    batch = {"obs": torch.rand(1, 1, 16) if module.is_stateful() else torch.rand(1, 16)}
    if module.is_stateful():
        batch["state_in"] = tree.map_structure(lambda x: x[None], module.get_initial_state())
    return partial(module.forward_exploration, batch)
