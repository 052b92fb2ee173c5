"""An actor and a critic that each have their own GRU."""

from dataclasses import dataclass

from torch import Tensor, nn

from zoo import Inputs, Network, NormalizedOptions, SeparateLSTM, StepEncoder
from zoo.layers import GRU


class SeparateGRU(Network):
    """Separate actor and critic towers, each an encoder and a GRU."""

    @dataclass(kw_only=True)
    class Options(NormalizedOptions, SeparateLSTM.Options):
        pass

    def make_actor(self, inputs: Inputs) -> nn.Module:
        return GRUTower(inputs, self.options)


class GRUTower(StepEncoder):
    is_repeatable = True

    def __init__(self, inputs: Inputs, options: SeparateGRU.Options) -> None:
        super().__init__(inputs, options)
        self.gru = GRU(self.step_size, options.lstm_cell_size)

    def initial_state(self) -> dict[str, Tensor]:
        return self.gru.initial_state()

    def forward(
        self, x: dict[str, Tensor], state: dict[str, Tensor]
    ) -> tuple[Tensor, dict[str, Tensor]]:
        return self.gru(self.encode(x), state)
