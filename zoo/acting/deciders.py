"""The model inside an actor. With memory, what goes in and out has a time axis too."""

from typing import Any, NamedTuple

from torch import Tensor, nn

from ..core.wiring import Wiring
from ..spaces.parts import Space


class Decision(NamedTuple):
    action: Any
    """As it was drawn, which is what a model reads as its previous action."""
    logits: Tensor | None
    value: Tensor | None
    state: Any


class Decider(nn.Module):
    """Runs a zoo network. A subclass can run any other kind of model."""

    def __init__(self, model: nn.Module, wiring: Wiring | None) -> None:
        super().__init__()
        self.model: Any = model
        self.wiring = wiring

    @property
    def previous_columns(self) -> dict[str, Space]:
        return getattr(self.wiring or self.model, "previous_columns", {})

    def initial_state(self) -> Any:
        return self.model.initial_state()

    def forward(
        self, observation: Any, previous: Any, state: Any, explore: bool, with_value: bool
    ) -> Decision:
        assert self.wiring
        run = self.wiring.start(self.model, observation, previous, state)
        logits = self.wiring.finish(run, observation)
        distribution = self.wiring.actions.distribution(logits)
        action = distribution.sample() if explore else distribution.likeliest()
        return Decision(action, logits, run.values() if with_value else None, run.next_state())
