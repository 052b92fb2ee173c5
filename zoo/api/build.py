"""`zoo.build`."""

from typing import Any, Literal

from ..registry import is_tensorflow, lookup, require_tensorflow, require_torch
from ..rllib.classes import build_module
from ..rllib.common.model_config import MODELV2_DEFAULTS, ZOO_OPTIONS
from ..rllib.common.tf_runtime import run_eagerly
from ..rllib.old_stack.catalog import model_class_for
from ..spaces.actions import ActionLayout
from ..spaces.parts import Space
from ..suggestions import suggest

_APIS = ("rlmodule", "modelv2", "tf")


def build(
    name: str,
    observation_space: Space,
    action_space: Space,
    api: Literal["rlmodule", "modelv2", "tf"] | None = None,
    **options: Any,
) -> Any:
    """Build a model with no algorithm and no Ray: an RLModule, a torch ModelV2 or a TFModelV2.

    `api` is "rlmodule" unless the name ends in "_tf".
    """
    network_class = lookup(name)
    api = api or ("tf" if is_tensorflow(name) else "rlmodule")
    if api not in _APIS:
        raise ValueError(f"Unknown api {api!r}. {suggest(api, _APIS)}")
    if api == "tf":
        require_tensorflow(name)
        run_eagerly()
    else:
        require_torch(name, "api='tf'")
    if api == "rlmodule":
        return build_module(network_class, observation_space, action_space, options)
    model_class = model_class_for(network_class, in_tensorflow=api == "tf")
    num_outputs = ActionLayout(action_space).num_outputs
    model_config = MODELV2_DEFAULTS | {ZOO_OPTIONS: options}
    return model_class(observation_space, action_space, num_outputs, model_config, name)
