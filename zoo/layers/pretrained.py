"""A vision model from the `transformers` library, as an encoder."""

import inspect
import json
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Self

import torch
from gymnasium.spaces import Box
from pydantic import PositiveInt
from torch import Tensor, nn

from ..spaces.images import Layouts, as_images
from ..spaces.parts import Part
from .image_processing import WHITE, ImageProcessing, processing_steps
from .inputs import Inputs, as_frames

# These pair a vision model with a text model, and the encoder is the first alone.
_WITH_TEXT = "clip", "siglip"
# A description may come from a checkpoint, and these would let it name code on the hub.
_NO_HUB_CODE = {
    "trust_remote_code": False,
    "attn_implementation": None,
    "experts_implementation": None,
}
_ADVICE = "Choose a family such as DINOv2, ViT, CLIP, SigLIP or ResNet, or write your own encoder."


class Pretrained(nn.Module):
    """Prepares an image as the model's own processor does, and averages the model's last layer.

    Every env runner and every load calls the constructor, so it fetches nothing. It gets the
    `description` from `describe`, and its weights from `fetch_weights` or from a checkpoint.
    """

    scales_any_image = True
    follows_processor = False
    """False for a model that release 0.2.0 stored, which keeps that release's resizing."""
    interpolates_positions = False
    """Whether the backbone has to be told to fit its position embeddings to another size."""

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
        self.backbone = transformers.AutoModel.from_config(config, **_NO_HUB_CODE).float().eval()
        self.backbone.requires_grad_(not frozen)
        space: Any = self.image.part.space
        self.low, self.span = float(space.low.min()), float(space.high.max()) - space.low.min()
        self.follows_processor = "processing" in described
        if self.follows_processor:
            steps = described["processing"]
            if size:
                steps |= {"resize": [size, size], "crop": None}
                keywords = inspect.signature(self.backbone.forward).parameters
                self.interpolates_positions = "interpolate_pos_encoding" in keywords
            self.processing = ImageProcessing(self.image.plane, **steps)
            self.plane = self.processing.plane
            self._require_steady_features()
        else:
            self.plane = (size, size) if size else tuple(described["plane"])
            self.mean: Tensor
            self.std: Tensor
            for name in ("mean", "std"):
                values = torch.tensor(described[name], dtype=torch.float32)
                self.register_buffer(name, values.view(-1, 1, 1), persistent=False)
        self.summary_note = f"{model} reads {self.image.part.name!r} at {list(self.plane)}"

    def train(self, mode: bool = True) -> Self:
        """Keep the backbone in evaluation mode, even while its weights are trained.

        Dropout, stochastic depth or a batch's own statistics would give the learner other
        features than those that the env runners acted on.
        """
        super().train(mode)
        self.backbone.eval()
        return self

    def forward(self, x: dict[str, Tensor]) -> Tensor:
        frames, rows = as_frames(self.image, x)
        features = self._features(self._pixel_values(frames))
        if torch.is_grad_enabled() and not torch.compiler.is_exporting():
            # Several learners wait for every parameter's gradient, and the features leave some
            # out, such as a pooler's. The sum of no numbers gives each a gradient of zero.
            empty = [p.flatten()[:0] for p in self.backbone.parameters() if p.requires_grad]
            features = features + torch.cat(empty).sum() if empty else features
        return features.reshape(*rows, features.shape[-1])

    def _pixel_values(self, frames: Tensor) -> Tensor:
        if self.follows_processor:
            return self.processing((frames - self.low) * (WHITE / float(self.span)))
        frames = nn.functional.interpolate(frames, self.plane, mode="bilinear")
        pixels = ((frames - self.low) / float(self.span) - self.mean) / self.std
        return pixels.expand(-1, 3, -1, -1)

    def _features(self, pixels: Tensor) -> Tensor:
        keywords = {"interpolate_pos_encoding": True} if self.interpolates_positions else {}
        last = self.backbone(pixel_values=pixels, **keywords).last_hidden_state
        # A CNN gives maps, and a transformer gives tokens.
        return last.mean((2, 3)) if last.dim() == 4 else last.mean(1)

    @torch.no_grad()
    def _require_steady_features(self) -> None:
        """Refuse a model that needs more than an image, or that is random in evaluation too."""
        pixels, random_state = torch.zeros(1, 3, *self.plane), torch.get_rng_state()
        try:
            self._features(pixels)
        except Exception as error:  # Each family has its own way to fail.
            raise ValueError(
                f"The pretrained model {self.model_name!r} cannot encode an image of "
                f"{list(self.plane)} pixels: {error}. If you gave a `size`, remove it. {_ADVICE}"
            ) from error
        if not torch.get_rng_state().equal(random_state):
            raise ValueError(
                f"The pretrained model {self.model_name!r} draws random numbers in every pass, so "
                f"the same image would not give the same features twice. {_ADVICE}"
            )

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
        """Return all that it takes to build the model offline, as JSON.

        `model` is a name on the Hugging Face hub, or a folder.
        """
        auto_processor = _transformers().AutoImageProcessor
        try:
            config = _vision_config(model)
            processor = auto_processor.from_pretrained(
                model, backend="pil", trust_remote_code=False
            )
        except (OSError, ValueError, ImportError) as error:
            raise ValueError(
                f"Cannot open {model!r} as a vision model with an image processor for PIL. Give "
                f"the name of one on the Hugging Face hub, or its folder. {_ADVICE} {error}"
            ) from error
        try:
            if hasattr(config, "text_config"):
                raise ValueError(f"A {config.model_type} model reads text as well as an image.")
            steps = processing_steps(processor)
        except ValueError as error:
            raise ValueError(
                f"The zoo cannot give the features that transformers gives for {model!r}. {error} "
                f"{_ADVICE}"
            ) from error
        settings = {key: value for key, value in config.to_dict().items() if "label" not in key}
        return json.dumps({"config": settings, "processing": steps})

    @staticmethod
    def fetch_weights(model: str) -> dict[str, Tensor]:
        """Download the backbone's pretrained weights, or read them from the model's folder."""
        backbone = _transformers().AutoModel.from_pretrained(
            model, config=_vision_config(model), **_NO_HUB_CODE
        )
        return backbone.float().state_dict()


def pretrained_in(network: nn.Module) -> dict[str, Pretrained]:
    return {name: x for name, x in network.named_modules() if isinstance(x, Pretrained)}


def _vision_config(model: str) -> Any:
    config = _transformers().AutoConfig.from_pretrained(model, trust_remote_code=False)
    return config.vision_config if config.model_type in _WITH_TEXT else config


def _transformers() -> Any:
    if not find_spec("transformers"):
        raise ImportError(
            'A pretrained encoder needs the extra [pretrained]: pip install ".[pretrained]" in '
            "rllib-zoo."
        )
    return import_module("transformers")
