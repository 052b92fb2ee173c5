"""A forward and a backward pass through the IMPALA network."""

from collections.abc import Iterator
from functools import partial

import torch
from gymnasium.spaces import Box, Discrete
from torch import Tensor, nn

import zoo

from .measuring import Ratio, peak_bytes, time_ratios

FRAMES, ACTIONS = 512, 15


class Residual(nn.Sequential):
    def forward(self, maps: Tensor) -> Tensor:
        return maps + super().forward(maps)


class Usual(nn.Module):
    """The network as it is usually written: `Sequential`, on permuted floats."""

    def __init__(self, height: int, width: int, depth: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for channels in (16, 32, 32):
            conv = partial(nn.Conv2d, out_channels=channels, kernel_size=3, padding=1)
            layers += [conv(depth), nn.MaxPool2d(3, stride=2, padding=1)]
            layers += [Residual(nn.ReLU(), conv(channels), nn.ReLU(), conv(channels)) for _ in "ab"]
            depth, height, width = channels, (height + 1) // 2, (width + 1) // 2
        dense = nn.Linear(depth * height * width, 256)
        self.trunk = nn.Sequential(*layers, nn.ReLU(), nn.Flatten(), dense, nn.ReLU())
        self.policy, self.value = nn.Linear(256, ACTIONS), nn.Linear(256, 1)

    def forward(self, frames: Tensor) -> Tensor:
        features = self.trunk(frames.permute(0, 3, 1, 2).float() / 255)
        return self.policy(features).sum() + self.value(features).sum()


def backward(module, batch) -> None:
    outputs = module.forward_train(batch)
    values = module.compute_values(batch, outputs["embeddings"])
    (outputs["action_dist_inputs"].logsumexp(-1).sum() + values.sum()).backward()
    module.zero_grad()


def run() -> Iterator[Ratio]:
    for shape in [(64, 64, 3), (72, 96, 16)]:
        frames = torch.randint(256, (FRAMES, *shape), dtype=torch.uint8)
        module = zoo.build("zoo_impala", Box(0, 255, shape, "uint8"), Discrete(ACTIONS))
        ours, usual = (
            partial(backward, module, {"obs": frames}),
            partial(_usual, Usual(*shape), frames),
        )
        work, peer = (
            f"IMPALA on {FRAMES} frames of {'×'.join(map(str, shape))}",
            "the usual torch code",
        )
        yield Ratio(f"speed of {work}", peer, time_ratios(usual, ours, rounds=5))
        yield Ratio(f"peak memory of {work}", peer, [peak_bytes(ours) / peak_bytes(usual)])


def _usual(network: Usual, frames: Tensor) -> None:
    network(frames).backward()
    network.zero_grad()
