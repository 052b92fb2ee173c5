"""`zoo.check`."""

from typing import Any

from ..checks.building import builder_for
from ..checks.judging import judge
from ..checks.options import require_options_taken
from ..checks.report import CheckReport
from ..core.side_effects import errors_only, random_state_kept
from ..spaces.parts import Space


@random_state_kept()
def check(
    model_class: Any, observation_space: Space, action_space: Space, **options: Any
) -> CheckReport:
    """Build and feed a model as RLlib does, with no Ray, and report every rule that it breaks.

    Args:
        model_class: A torch or TensorFlow ModelV2, an RLModule, a `zoo.Network`, a registered
            name, or an RLModuleSpec.
        observation_space: The environment's observation space.
        action_space: The environment's action space.
        **options: The model's config. `catalog_class=` gives an RLModule its Catalog.

    Raises:
        ValueError: If the model refuses an option.
    """
    builder = builder_for(model_class, observation_space, action_space, options)
    require_options_taken(builder)
    with errors_only("ray"):  # It logs deprecations whenever a model is built.
        return judge(builder)
