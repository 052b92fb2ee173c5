"""What `configure` adds to the old stack's connectors."""

import copy
from typing import Any

from ray.rllib.connectors.connector import AgentConnector, ConnectorContext
from ray.rllib.connectors.registry import register_connector
from ray.rllib.policy.sample_batch import SampleBatch
from ray.rllib.utils.spaces.space_utils import get_original_space

from ...core.bad_numbers import Screen
from ...core.wiring import require_legal_action
from ...spaces.actions import ActionLayout, DependsOn
from ...spaces.gates import Gate, GateSpec
from ...spaces.masks import find_mask


class RequireLegalAction(AgentConnector):
    """Checks the mask of each observation on which the agent must act."""

    NAME = "zoo.RequireLegalAction"

    def __init__(
        self,
        ctx: ConnectorContext,
        mask_key: str,
        gate: GateSpec | None,
        depends_on: DependsOn | None = None,
    ) -> None:
        super().__init__(ctx)
        space = get_original_space(ctx.observation_space)
        self._settings = mask_key, gate, depends_on
        self._gate = None if gate is None else Gate(gate, space)
        self._mask = find_mask(
            space, mask_key, ActionLayout(ctx.action_space, depends_on=depends_on)
        )

    def transform(self, ac_data: Any) -> Any:
        step = ac_data.data
        is_over = step.get(SampleBatch.TERMINATEDS) or step.get(SampleBatch.TRUNCATEDS)
        if not is_over:
            require_legal_action(self._mask, self._gate, step[SampleBatch.NEXT_OBS])
        return ac_data

    def to_state(self) -> tuple[str, Any]:
        return self.NAME, self._settings

    @staticmethod
    def from_state(ctx: ConnectorContext, params: Any) -> "RequireLegalAction":
        return RequireLegalAction(ctx, *params)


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


for connector in (RequireLegalAction, CopyStep):
    register_connector(connector.NAME, connector)
