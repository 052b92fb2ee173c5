"""Tune's search spaces among a model's options."""

from collections.abc import Mapping
from typing import Any

from ray.tune.search.sample import Function
from ray.tune.search.variant_generator import generate_variants, parse_spec_vars

WHERE_TO_SEARCH = (
    "Before zoo.configure, put the search space in config.rl_module(model_config={...}), or on "
    "the old stack in config.training(model={'custom_model_config': {...}})."
)


def searched(settings: Mapping[str, Any]) -> set[str]:
    """The names whose value is, or holds, a search space."""
    _, drawn, grids = parse_spec_vars(dict(settings))
    return {path[0] for path, _ in (*drawn, *grids)}


def one_trial(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The values that some trial gets, less those that only Tune can work out."""
    _, drawn, _ = parse_spec_vars(dict(settings))
    computed = {path[0] for path, domain in drawn if isinstance(domain, Function)}
    names = searched(settings)
    _, trial = next(generate_variants({n: settings[n] for n in names - computed}, random_state=0))
    return {name: value for name, value in settings.items() if name not in names} | trial
