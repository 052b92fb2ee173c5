"""What `configure` adds to the old stack's connectors."""

import copy
from typing import Any

from ray.rllib.connectors.connector import AgentConnector, ConnectorContext
from ray.rllib.connectors.registry import register_connector
from ray.rllib.policy.sample_batch import SampleBatch

from ...core.nan_check import OnceWarner, without_terminal_nan
from ...core.policy import Policy


class RequireLegalAction(AgentConnector):
    """Has the policy's model check each observation on which the agent must act."""

    NAME = "zoo.RequireLegalAction"

    policy: Policy | None = None
    """Set by `mend_connectors`, since RLlib gives a connector no way to reach its model."""

    def transform(self, ac_data: Any) -> Any:
        step = ac_data.data
        is_over = step.get(SampleBatch.TERMINATEDS) or step.get(SampleBatch.TRUNCATEDS)
        if self.policy and not is_over:
            self.policy.require_legal_action(step[SampleBatch.NEXT_OBS])
        return ac_data

    def to_state(self) -> tuple[str, Any]:
        return self.NAME, None

    @staticmethod
    def from_state(ctx: ConnectorContext, params: Any) -> "RequireLegalAction":
        return RequireLegalAction(ctx)


class CopyStep(AgentConnector):
    """Copies each step. RLlib keeps the environment's own arrays, which that may fill again."""

    NAME = "zoo.CopyStep"

    def __init__(self, ctx: ConnectorContext) -> None:
        super().__init__(ctx)
        self._warn = OnceWarner()

    def transform(self, ac_data: Any) -> Any:
        step = ac_data.data
        for column in step.keys() & {SampleBatch.NEXT_OBS, SampleBatch.REWARDS}:
            step[column] = copy.deepcopy(step[column])
        if step.get(SampleBatch.TERMINATEDS):  # No model reads it, but a filter does.
            step[SampleBatch.NEXT_OBS] = without_terminal_nan(
                step[SampleBatch.NEXT_OBS], self._warn
            )
        return ac_data

    def to_state(self) -> tuple[str, Any]:
        return self.NAME, None

    @staticmethod
    def from_state(ctx: ConnectorContext, params: Any) -> "CopyStep":
        return CopyStep(ctx)


for connector in (RequireLegalAction, CopyStep):
    register_connector(connector.NAME, connector)
