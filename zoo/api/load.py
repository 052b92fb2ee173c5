"""`zoo.load`."""

from typing import Any

from ..acting.agent import Agent
from ..acting.files import find_file, read_actor
from ..suggestions import pick


def load(
    checkpoint: Any, module_id: str | None = None, *, agent_id: Any = None, **code: Any
) -> Agent:
    """Open a checkpoint or a policy file, or copy a live policy, as an agent.

    The agent needs no running Ray, and that of a policy file imports none. The name of a recipe,
    such as "taxi", stands for its trained policy.

    `module_id` picks one of several policies. `agent_id` is needed only if that policy served
    several agents, each with its own observation filter. Other keywords give a policy file the
    options that are code, such as a function `gate`.
    """
    if file := find_file(checkpoint):
        return Agent(read_actor(pick({"default_policy": file}, module_id, "module_id"), code)[0])
    if code:
        raise TypeError(f"zoo.load takes no {', '.join(code)} for a checkpoint.")
    from ..rllib.policies.actors import open_actor

    return Agent(open_actor(checkpoint, module_id, agent_id))
