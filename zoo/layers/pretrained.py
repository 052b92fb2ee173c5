"""A vision model from the `transformers` library, as an encoder."""

import json
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch
from gymnasium.spaces import Box
from pydantic import PositiveInt
from torch import Tensor, nn

from ..spaces.images import Layouts, as_images
from ..spaces.parts import Part
from .inputs import Inputs, as_frames


class Pretrained(nn.Module):
    """Resizes and scales an image as the model expects, and averages the model's last layer.

    Every env runner and every load calls the constructor, so it fetches nothing. It gets the
    `description` from `describe`, and its weights from `fetch_weights` or from a checkpoint.
    """

    scales_any_image = True

    def __init__(
        self,
        inputs: Inputs,
        model: str,
        frozen: bool = True,
        size: PositiveInt | None = None,
        layout: Layouts = None,
        description: str | None = None,
    ) -> None:
        super().__init__()
        if description is None:
            raise ValueError(
                f"The pretrained model {model!r} has to be fetched once, before the env runners "
                "start. Give `encoders` as a keyword of zoo.configure or of zoo.build."
            )
        [self.image], self.model_name = inputs.images(layout), model
        described, transformers = json.loads(description), _transformers()
        config = transformers.AutoConfig.for_model(**described["config"])
        self.backbone = transformers.AutoModel.from_config(config).float()
        self.backbone.requires_grad_(not frozen)
        self.plane = (size, size) if size else tuple(described["plane"])
        space: Any = self.image.part.space
        self.low, self.span = float(space.low.min()), float(space.high.max()) - space.low.min()
        self.mean: Tensor
        self.std: Tensor
        for name in ("mean", "std"):
            values = torch.tensor(described[name], dtype=torch.float32)
            self.register_buffer(name, values.view(-1, 1, 1), persistent=False)
        self.summary_note = f"{model} reads {self.image.part.name!r} at {list(self.plane)}"

    def forward(self, x: dict[str, Tensor]) -> Tensor:
        frames, rows = as_frames(self.image, x)
        frames = nn.functional.interpolate(frames, self.plane, mode="bilinear")
        pixels = ((frames - self.low) / float(self.span) - self.mean) / self.std
        last = self.backbone(pixel_values=pixels.expand(-1, 3, -1, -1)).last_hidden_state
        # A CNN gives maps, and a transformer gives tokens.
        features = last.mean((2, 3)) if last.dim() == 4 else last.mean(1)
        return features.reshape(*rows, features.shape[-1])

    @staticmethod
    def reads(part: Part) -> bool:
        space = part.space
        if not (isinstance(space, Box) and space.is_bounded() and len(part.shape) >= 2):
            return False
        return any(
            image.channels in (1, 3)
            for layout in ("channels_last", "channels_first")
            for image in as_images([part], layout)
        )

    @staticmethod
    def describe(model: str) -> str:
        """All that it takes to build the model offline, as JSON. `model` is a name or a folder."""
        transformers = _transformers()
        try:
            config = transformers.AutoConfig.from_pretrained(model).to_dict()
            steps, _ = transformers.ImageProcessingMixin.get_image_processor_dict(model)
        except (OSError, ValueError) as error:
            raise ValueError(
                f"Cannot open {model!r} as a vision model with an image processor. Give its name "
                f"on the Hugging Face hub, or its folder. {error}"
            ) from error
        size = steps.get("crop_size") or steps["size"]
        side = size.get("shortest_edge") if isinstance(size, dict) else size
        normalizes = steps.get("do_normalize", True)
        described = {
            "config": {key: value for key, value in config.items() if "label" not in key},
            "plane": [side, side] if side else [size["height"], size["width"]],
            "mean": steps["image_mean"] if normalizes else [0],
            "std": steps["image_std"] if normalizes else [1],
        }
        return json.dumps(described)

    @staticmethod
    def fetch_weights(model: str) -> dict[str, Tensor]:
        """Those of `backbone`."""
        return _transformers().AutoModel.from_pretrained(model).float().state_dict()


def pretrained_in(network: nn.Module) -> dict[str, Pretrained]:
    return {name: x for name, x in network.named_modules() if isinstance(x, Pretrained)}


def _transformers() -> Any:
    if not find_spec("transformers"):
        raise ImportError(
            'A pretrained encoder needs the extra [pretrained]: pip install ".[pretrained]" in '
            "rllib-zoo."
        )
    return import_module("transformers")
