"""Takes each step over from an old-stack environment. Checkpoints store the connector's name."""

import copy
from typing import Any

from ray.rllib.connectors.connector import AgentConnector, ConnectorContext
from ray.rllib.connectors.registry import register_connector
from ray.rllib.policy.sample_batch import SampleBatch

from ..core.bad_numbers import Screen


class CopyStep(AgentConnector):
    """RLlib keeps the environment's own arrays, which that may fill again for its next step."""

    NAME = "zoo.CopyStep"

    def __init__(self, ctx: ConnectorContext) -> None:
        super().__init__(ctx)
        self._screen = Screen(gate=None)

    def transform(self, ac_data: Any) -> Any:
        step = ac_data.data
        for column in step.keys() & {SampleBatch.NEXT_OBS, SampleBatch.REWARDS}:
            step[column] = copy.deepcopy(step[column])
        if step.get(SampleBatch.TERMINATEDS):  # No model reads it, but a filter does.
            step[SampleBatch.NEXT_OBS] = self._screen.terminal(step[SampleBatch.NEXT_OBS])
        return ac_data

    def to_state(self) -> tuple[str, Any]:
        return self.NAME, None

    @staticmethod
    def from_state(ctx: ConnectorContext, params: Any) -> "CopyStep":
        return CopyStep(ctx)


register_connector(CopyStep.NAME, CopyStep)
