"""Rules about the model as it was built."""

from ray.rllib.core.rl_module.apis import QNetAPI, ValueFunctionAPI

from ...spaces.parts import unsorted_keys
from ..feeding.rlmodule import ModuleSubject
from ..source import algorithm_classes
from ..subjects import Subject
from .rule import Mismatch, rule


@rule("Add **kwargs to the constructor.")
def options_reach_the_constructor(subject: Subject) -> Mismatch:
    if not subject.is_modelv2:
        return None
    named, given = subject.builder.named_options(), subject.builder.custom_options()
    if (refused := subject.builder.refused_options()) and given.keys() & named.keys():
        seen = f"it does not take {refused}, so RLlib silently builds it with no options at all"
        return f"options among {list(named)}", seen
    return None


@rule("Pass RLlib's num_outputs on to the base class, and end in a layer of that width.")
def num_outputs_is_kept(subject: Subject) -> Mismatch:
    if not subject.is_modelv2 or algorithm_classes(type(subject.model)):
        return None
    if subject.model.num_outputs != subject.num_outputs():
        return f"self.num_outputs == {subject.num_outputs()}", repr(subject.model.num_outputs)
    return None


@rule("Declare the keys in sorted order, or set _disable_preprocessor_api=True.")
def preprocessor_keeps_the_entries_apart(subject: Subject) -> Mismatch:
    is_flat = subject.is_modelv2 and hasattr(subject.model.obs_space, "original_space")
    if is_flat and (keys := unsorted_keys(subject.observation_space)):
        return f"the key order {sorted(keys)}, in which RLlib writes the entries", str(keys)
    return None


@rule("Add ValueFunctionAPI, from ray.rllib.core.rl_module.apis, to the class's bases.")
def critic_is_declared(subject: Subject) -> Mismatch:
    if not isinstance(subject, ModuleSubject):
        return None
    if isinstance(subject.model, ValueFunctionAPI | QNetAPI):
        return None
    if hasattr(subject.model, "compute_values"):
        return "a subclass of ValueFunctionAPI", "compute_values alone, which RLlib ignores"
    if subject.is_trained and subject.is_policy:
        subject.notes.append("It has no critic. PPO, APPO and IMPALA need ValueFunctionAPI.")
    return None
