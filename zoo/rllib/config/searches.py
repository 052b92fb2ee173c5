"""Tune's search spaces, over a model's options and over its name."""

import copy
from collections.abc import Mapping
from functools import partial
from typing import Any

from ray import tune
from ray.tune.search.sample import Categorical, Domain, Function
from ray.tune.search.variant_generator import assign_value, generate_variants, parse_spec_vars

SEARCHED_MODEL = "zoo_model"
"""The key under which a trial's config has its model's name, followed by any `module_id`."""
_INNER_SEARCHES = "zoo_searches"


def searched(settings: Mapping[str, Any]) -> set[str]:
    """Name the settings whose value is, or holds, a search space."""
    return {path[0] for path in _search_paths(settings)}


def _search_paths(settings: Mapping[str, Any]) -> list[tuple[Any, ...]]:
    _, drawn, grids = parse_spec_vars(dict(settings))
    return [path for path, _ in (*drawn, *grids)]


def one_trial(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values that some trial gets, less those that only Tune can work out."""
    _, drawn, _ = parse_spec_vars(dict(settings))
    computed = {path[0] for path, domain in drawn if isinstance(domain, Function)}
    names = searched(settings)
    _, trial = next(generate_variants({n: settings[n] for n in names - computed}, random_state=0))
    return {name: value for name, value in settings.items() if name not in names} | trial


def refuse_searches(values: Mapping[str, Any]) -> None:
    """Refuse a search space among values that reach the model where Tune does not look."""
    if names := searched(values):
        raise ValueError(
            f"Bad option {min(names)}: Tune does not look for a search space there. Instead, put "
            "the search space in config.rl_module(model_config={...}), or on the old stack in "
            "config.training(model={'custom_model_config': {...}})."
        )


def values_of_search(name: Any) -> list[Any] | None:
    """Return the models that a search space lists, or None if `name` is no search space."""
    if isinstance(name, dict) and list(name) == ["grid_search"]:
        values = list(name["grid_search"])
    elif isinstance(name, Domain):
        values = name.categories if isinstance(name, Categorical) else []
    else:
        return None
    if not values:
        raise ValueError(
            "A search over models has to list them, as in tune.grid_search(['zoo_fc', 'zoo_gru']) "
            "or tune.choice(['zoo_fc', 'zoo_gru'])."
        )
    return values


def search_over(searches: dict[str, Any], variants: dict[Any, dict[str, Any]]) -> dict[str, Any]:
    """Join the settings for several models into one search space.

    `searches` has the searches over models, by their keys in a trial's config. `variants` has a
    config's attributes for each tuple of their values. What differs between those becomes a
    function of the trial. Tune looks for no search in a function's result, so any that were there
    are lifted out, and the function puts their values back.
    """
    inner_searches: dict[str, Any] = {}

    def join(values: dict[Any, Any], path: tuple[Any, ...]) -> Any:
        first, *others = values.values()
        if all(other is first for other in others):
            return first
        if all(type(x) is dict and x.keys() == first.keys() for x in (first, *others)):
            return {key: join(part(values, key), (*path, key)) for key in first}
        places = {}
        for place in _search_paths({0: first}):  # type: ignore[dict-item]
            name = "/".join(map(str, (*path, *place[1:])))
            inner_searches[name], places[name] = _value_at({0: first}, place), place
        return tune.sample_from(partial(_pick, list(searches), values, places))

    def part(values: dict[Any, Any], key: Any) -> dict[Any, Any]:
        return {choice: settings.get(key) for choice, settings in values.items()}

    keys = dict.fromkeys(key for settings in variants.values() for key in settings)
    joined = {key: join(part(variants, key), (key,)) for key in keys}
    # Tune resolves its functions in this order.
    return searches | ({_INNER_SEARCHES: inner_searches} if inner_searches else {}) | joined


def _value_at(settings: Any, path: tuple[Any, ...]) -> Any:
    for key in path:
        settings = settings[key]
    return settings


def _pick(
    keys: list[str], values: dict[Any, Any], places: dict[str, Any], config: dict[str, Any]
) -> Any:
    holder = {0: copy.deepcopy(values[tuple(config[key] for key in keys)])}
    for name, place in places.items():
        assign_value(holder, place, config[_INNER_SEARCHES][name])
    return holder[0]


def without_searches(settings: dict[str, Any]) -> dict[str, Any]:
    """Drop the keys that `search_over` has left in the config of an earlier trial."""
    return {
        key: x
        for key, x in settings.items()
        if not key.startswith((SEARCHED_MODEL, _INNER_SEARCHES))
    }
