"""A config that holds model requests, and applies them to a copy whenever RLlib takes it.

Its own attributes stay as the user set them, so the order of the user's calls does not matter.
What RLlib receives, and stores in checkpoints, is a config of the plain class.
"""

import logging
from collections.abc import Callable
from functools import cache
from itertools import product
from logging.handlers import BufferingHandler
from typing import Any, NoReturn

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from ...weights.snapshot import WeightSource
from .apply import apply_requests, shallow_copy
from .request import ModelRequest
from .searches import SEARCHED_MODEL, search_over
from .start_weights import PENDING

_REQUESTS = "_zoo_requests"


def add_request(config: AlgorithmConfig, request: ModelRequest) -> None:
    """Store the request, in place of any earlier one for the same policies."""
    earlier = {} if request.module_id is None else _requests_of(config)
    if not isinstance(config, Configured):
        config.__class__ = _configured_class(config.__class__)
    vars(config)[_REQUESTS] = earlier | {request.module_id: request}


def users_settings(config: AlgorithmConfig) -> AlgorithmConfig:
    """Return a plain copy of the config, without its requests."""
    plain = shallow_copy(config, getattr(config, "plain_class", type(config)))
    vars(plain).pop(_REQUESTS, None)
    return plain


def applied(config: AlgorithmConfig) -> AlgorithmConfig:
    """Return the plain config that RLlib gets: a copy, with the requests applied."""
    requests = _requests_of(config).values()
    if any(request.search is not None for request in requests):
        raise ValueError(
            "The model's name is a search space, which only Tune can build: give this config to "
            "tune.Tuner as its param_space, or call zoo.configure with one model."
        )
    return apply_requests(users_settings(config), requests)


def pending_sources(config: AlgorithmConfig) -> dict[str, WeightSource]:
    """Return the weights that an algorithm with this config will load, by policy ID."""
    pending = vars(applied(config)).get(PENDING)
    return pending.sources if pending else {}


def model_names(config: AlgorithmConfig) -> list[str]:
    """List the models that `zoo.configure` was given by name or by class."""
    return sorted(
        {request.model.name for request in _requests_of(config).values() if request.model}
    )


def _requests_of(config: AlgorithmConfig) -> dict[str | None, ModelRequest]:
    return vars(config).get(_REQUESTS, {})


def _on_applied(name: str) -> Callable[..., Any]:
    def method(self: AlgorithmConfig, *args: Any, **kwargs: Any) -> Any:
        return getattr(applied(self), name)(*args, **kwargs)

    method.__name__, method.__doc__ = name, getattr(AlgorithmConfig, name).__doc__
    return method


class Configured(AlgorithmConfig):
    """Comes first among the bases of a config that `zoo.configure` has been called on."""

    plain_class: type[AlgorithmConfig]

    get_state = _on_applied("get_state")  # An Algorithm takes its config this way.
    validate = _on_applied("validate")
    get_evaluation_config_object = _on_applied("get_evaluation_config_object")
    get_multi_agent_setup = _on_applied("get_multi_agent_setup")
    get_rl_module_spec = _on_applied("get_rl_module_spec")
    get_multi_rl_module_spec = _on_applied("get_multi_rl_module_spec")
    build_env_to_module_connector = _on_applied("build_env_to_module_connector")
    build_module_to_env_connector = _on_applied("build_module_to_env_connector")
    build_learner_connector = _on_applied("build_learner_connector")
    build_learner = _on_applied("build_learner")
    build_learner_group = _on_applied("build_learner_group")

    @property
    def rl_module_spec(self) -> Any:
        return applied(self).rl_module_spec

    @property
    def learner_class(self) -> Any:
        return applied(self).learner_class

    def to_dict(self) -> dict[str, Any]:
        """Return RLlib's dict of the settings. Tune takes its `param_space` this way."""
        plain, requests = users_settings(self), _requests_of(self).values()
        searching = [request for request in requests if request.search is not None]
        if not searching:
            return apply_requests(plain, requests).to_dict()
        variants = {}
        for pairs in product(*(request.variants().items() for request in requests)):
            values = tuple(value for value, request in pairs if request.search is not None)
            variants[values] = vars(apply_requests(plain, [request for _, request in pairs]))
        searches = {
            "_".join(filter(None, [SEARCHED_MODEL, request.module_id])): request.search
            for request in searching
        }
        vars(plain).clear()
        vars(plain).update(search_over(searches, variants))
        return plain.to_dict()

    def keys(self) -> NoReturn:
        # `{**config}` would go on to read the user's own settings, and so lose the model.
        raise TypeError("After zoo.configure, turn the config into a dict with config.to_dict().")

    def build_algo(self, *args: Any, **kwargs: Any) -> Any:
        # If a model refuses its spaces on every remote env runner, RLlib only logs why, and
        # then fails on its empty list of runners.
        failures = BufferingHandler(capacity=10_000)
        failures.setLevel(logging.ERROR)
        logger = logging.getLogger("ray.rllib.env.env_runner_group")
        logger.addHandler(failures)
        try:
            return super().build_algo(*args, **kwargs)
        except IndexError as error:
            if not failures.buffer:
                raise
            cause = failures.buffer[0].getMessage()
            raise RuntimeError(f"No env runner could start. {cause}") from error
        finally:
            logger.removeHandler(failures)

    def __reduce__(self) -> tuple[Any, ...]:
        return _new_configured, (self.plain_class,), vars(self)


@cache
def _configured_class(plain_class: Any) -> type[Configured]:
    members = {"plain_class": plain_class, "__module__": __name__}
    return type(plain_class.__name__, (Configured, plain_class), members)


def _new_configured(plain_class: Any) -> Configured:
    return object.__new__(_configured_class(plain_class))
