"""What `zoo.diagnose` finds in a run that has just ended."""

from contextlib import closing

from ray.rllib.algorithms.algorithm import Algorithm

from ..core.side_effects import errors_only, random_state_kept
from ..training import environments
from .diagnose import EPISODES, MAX_STEPS, diagnose

_FEWEST_STEPS = 10_000  # A shorter run has not had the time to fit its critic.
_SHARE_OF_STEPS = 0.1


def findings_of(algorithm: Algorithm, steps: int) -> str:
    """Describe the run's faults, or return "". It plays at most a tenth as many steps again."""
    config = algorithm.config
    if steps < _FEWEST_STEPS or len(config.policies) > 1:
        return ""
    max_steps = min(int(steps * _SHARE_OF_STEPS) // (2 * EPISODES), MAX_STEPS)
    try:
        with (
            random_state_kept(),
            errors_only("ray"),
            closing(environments.make(*environments.given_to(vars(config)))) as env,
        ):
            failures = diagnose(algorithm, env, max_steps=max_steps).failures
    except Exception as error:  # The run is saved, and must not end as a failure for this.
        return f"The policy was not diagnosed: {error}"
    return "\n\n".join(["zoo.diagnose has found:", *map(str, failures)]) if failures else ""
