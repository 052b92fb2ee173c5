"""An actor and a critic that each have their own memory."""

from dataclasses import dataclass
from typing import Any, cast

from pydantic import PositiveInt
from torch import Tensor, nn

from zoo import FreezableFC, ImpalaCNN, ImpalaEncoder, Inputs, Network
from zoo.layers import LSTM, MLP, join


class SeparateLSTM(Network):
    """Separate actor and critic towers, each an encoder and an LSTM."""

    @dataclass(kw_only=True)
    class Options(ImpalaCNN.Options, FreezableFC.Options):
        vf_share_layers: bool = False
        lstm_cell_size: PositiveInt = 256
        lstm_use_prev_action: bool = False
        lstm_use_prev_reward: bool = False

        def __post_init__(self) -> None:
            super().__post_init__()
            if self.vf_share_layers:
                raise ValueError(
                    "This model's actor and critic are always separate: remove "
                    "vf_share_layers=True."
                )

    def make_actor(self, inputs: Inputs) -> nn.Module:
        return LSTMTower(inputs, self.options)


class StepEncoder(nn.Module):
    """The base of a tower with memory: `encode` gives `step_size` features for each step.

    Images pass a ResNet and the other parts an MLP. The previous step joins them as it is.
    """

    def __init__(self, inputs: Inputs, options: Any) -> None:
        super().__init__()
        self.previous, observation = inputs.split(lambda part: part.is_previous)
        images, vectors = observation.split(lambda part: len(part.shape) >= 3)
        self.cnn = self.mlp = None
        self.step_size = self.previous.size
        if images:
            self.cnn = ImpalaEncoder(images, options.channels, options.pooling, options.layout)
            self.step_size += self.cnn.size
        if vectors:
            self.mlp = MLP(vectors, options.fcnet_hiddens, options.fcnet_activation)
            self.step_size += self.mlp.size

    def encode(self, x: dict[str, Tensor]) -> Tensor:
        features = [encoder(x) for encoder in (self.cnn, self.mlp) if encoder is not None]
        if self.previous:
            features.append(self.previous.flatten(x))
        return join(features)


class LSTMTower(StepEncoder):
    is_repeatable = True

    def __init__(self, inputs: Inputs, options: SeparateLSTM.Options) -> None:
        super().__init__(inputs, options)
        # Torch's initialisation gives smaller features, from which an LSTM learns sooner.
        for layer in self.mlp.layers if self.mlp else ():
            nn.Linear.reset_parameters(cast(nn.Linear, layer))
        self.lstm = LSTM(self.step_size, options.lstm_cell_size)

    def initial_state(self) -> dict[str, Tensor]:
        return self.lstm.initial_state()

    def forward(
        self, x: dict[str, Tensor], state: dict[str, Tensor]
    ) -> tuple[Tensor, dict[str, Tensor]]:
        return self.lstm(self.encode(x), state)
