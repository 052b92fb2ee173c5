"""`zoo.load`."""

from typing import Any

from ..acting.agent import Agent
from ..acting.files import find_file, read_actor
from ..suggestions import pick


def load(
    checkpoint: Any,
    module_id: str | None = None,
    *,
    agent_id: Any = None,
    trust: bool = False,
    **code: Any,
) -> Agent:
    """Open a checkpoint or a policy file, or copy a live policy, as an agent.

    The agent needs no running Ray, and that of a policy file imports none.

    Args:
        checkpoint: A checkpoint's folder or URI, a Tune Checkpoint or Result, a policy file, an
            Algorithm, a Policy or a model. A recipe's name, such as "taxi", is its trained policy.
        module_id: Which of several policies.
        agent_id: Whose observation filter, if the policy served agents that each had their own.
        trust: Whether a checkpoint may run the code that came with it.
        **code: For a policy file, the options that it cannot hold, such as a function `gate`.
    """
    if file := find_file(checkpoint):
        return Agent(read_actor(pick({"default_policy": file}, module_id, "module_id"), code)[0])
    if code:
        raise TypeError(f"zoo.load takes no {', '.join(code)} for a checkpoint.")
    from ..rllib.policies.actors import open_actor

    return Agent(open_actor(checkpoint, module_id, agent_id, trust))
