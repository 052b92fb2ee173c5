"""`zoo.build`."""

from typing import Any, Literal

from ray.rllib.core import DEFAULT_MODULE_ID

from ..core.ambiguities import settled_options
from ..registry import is_tensorflow, lookup, require_tensorflow, require_torch
from ..rllib.classes import build_module
from ..rllib.common.model_config import MODELV2_DEFAULTS, ZOO_OPTIONS, stored_spec
from ..rllib.common.tf_runtime import run_eagerly
from ..rllib.old_stack.catalog import model_class_for
from ..rllib.policies.updating import load_pretrained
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

    Args:
        name: A name from `zoo.list_models()`.
        observation_space: What the model observes, with any action mask in it.
        action_space: What the model acts in.
        api: Which of RLlib's interfaces the model has. It is "rlmodule" unless the name ends
            in "_tf".
        **options: The model's options, as for `zoo.configure`.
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
    fetched = network_class.with_fetched(options)
    settled = fetched | settled_options(network_class, observation_space, action_space, fetched)
    if api == "rlmodule":
        model = build_module(network_class, observation_space, action_space, settled)
    else:
        model_class = model_class_for(network_class, in_tensorflow=api == "tf")
        num_outputs = ActionLayout(action_space).num_outputs
        model_config = MODELV2_DEFAULTS | {ZOO_OPTIONS: settled | stored_spec(network_class)}
        model = model_class(observation_space, action_space, num_outputs, model_config, name)
    if fetched is not options:
        load_pretrained(model, [DEFAULT_MODULE_ID])
    return model
