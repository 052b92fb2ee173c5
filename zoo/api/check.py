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

    `model_class` is a torch or TensorFlow ModelV2, an RLModule, a `zoo.Network`, a registered
    name, or an RLModuleSpec. The spaces are the environment's. The options go into the model's
    config, and one that the model refuses raises a ValueError. `catalog_class=` gives an RLModule
    its Catalog.
    """
    builder = builder_for(model_class, observation_space, action_space, options)
    require_options_taken(builder)
    with errors_only("ray"):  # It logs deprecations whenever a model is built.
        return judge(builder)
