"""`zoo.load`."""

from typing import Any

from ..acting.agent import Agent
from ..rllib.policies.actors import open_actor


def load(checkpoint: Any, module_id: str | None = None, *, agent_id: Any = None) -> Agent:
    """Open a checkpoint, or copy a live policy, as an agent that needs no running Ray.

    `module_id` picks one of several policies. `agent_id` is needed only if that policy served
    several agents, each with its own observation filter.
    """
    return Agent(open_actor(checkpoint, module_id, agent_id))
