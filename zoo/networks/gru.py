"""An actor and a critic that each have their own GRU."""

from dataclasses import dataclass

from torch import nn

from zoo import Inputs, Network, NormalizedOptions, SeparateLSTM, StepEncoder
from zoo.layers import GRU


class SeparateGRU(Network):
    """Separate actor and critic towers, each an encoder and a GRU."""

    is_always_recurrent = True

    @dataclass(kw_only=True)
    class Options(NormalizedOptions, SeparateLSTM.Options):
        pass

    def make_actor(self, inputs: Inputs) -> nn.Module:
        tower = StepEncoder(inputs, self.options)
        tower.add_memory("gru", GRU(tower.step_size, self.options.lstm_cell_size))
        return tower
