"""An actor and a critic that each have their own memory."""

from dataclasses import dataclass

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from zoo import FreezableFC, ImpalaCNN, ImpalaEncoder, Inputs, Network
from zoo.layers import MLP, join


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
                    "The LSTM's actor and critic are always separate: remove vf_share_layers=True."
                )

    def make_actor(self, inputs: Inputs) -> nn.Module:
        return LSTMTower(inputs, self.options)


class LSTMTower(nn.Module):
    """Images pass a ResNet and the other parts an MLP. The previous step joins them as it is."""

    is_repeatable = True

    def __init__(self, inputs: Inputs, options: SeparateLSTM.Options) -> None:
        super().__init__()
        self.previous, observation = inputs.split(lambda part: part.is_previous)
        images, vectors = observation.split(lambda part: len(part.shape) >= 3)
        self.cnn = self.mlp = None
        size = self.previous.size
        if images:
            self.cnn = ImpalaEncoder(images, options.channels, options.pooling, options.layout)
            size += self.cnn.size
        if vectors:
            self.mlp = MLP(vectors, options.fcnet_hiddens, options.fcnet_activation)
            size += self.mlp.size
        self.lstm = LSTM(size, options.lstm_cell_size, batch_first=True)

    def initial_state(self) -> dict[str, Tensor]:
        weight = next(self.lstm.parameters())  # For its device.
        return {key: weight.new_zeros(self.lstm.hidden_size) for key in ("h", "c")}

    def forward(
        self, x: dict[str, Tensor], state: dict[str, Tensor]
    ) -> tuple[Tensor, dict[str, Tensor]]:
        features = [encoder(x) for encoder in (self.cnn, self.mlp) if encoder is not None]
        if self.previous:
            features.append(self.previous.flatten(x))
        return self.lstm(join(features), state)


class LSTM(nn.LSTM):
    """One layer over `[batch, time, features]`, with the state as a dict."""

    is_repeatable = True

    def forward(  # type: ignore[override]
        self, inputs: Tensor, state: dict[str, Tensor]
    ) -> tuple[Tensor, dict[str, Tensor]]:
        h, c = state["h"], state["c"]
        # On a CPU, the kernel for sequences spends most of a single step on getting ready.
        if inputs.is_cpu and inputs.shape[1] == 1:
            weights = self.weight_ih_l0, self.weight_hh_l0, self.bias_ih_l0, self.bias_hh_l0
            h, c = torch.lstm_cell(inputs[:, 0], (h, c), *weights)  # type: ignore[arg-type]
            return h[:, None], {"h": h, "c": c}
        outputs, (h, c) = super().forward(inputs, (h[None].contiguous(), c[None].contiguous()))
        return outputs, {"h": h[0], "c": c[0]}
