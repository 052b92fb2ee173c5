"""What an RLModuleSpec or a Catalog says about the module to check."""

from typing import Any

from ray.rllib.algorithms.bc import BCConfig
from ray.rllib.algorithms.bc.bc_catalog import BCCatalog
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.dqn.dqn_catalog import DQNCatalog
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.ppo.ppo_catalog import PPOCatalog
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.algorithms.sac.sac_catalog import SACCatalog
from ray.rllib.core.models.catalog import Catalog
from ray.rllib.core.rl_module import RLModuleSpec

from ...spaces.parts import Space

_CONFIGS = {
    PPOCatalog: PPOConfig,
    DQNCatalog: DQNConfig,
    SACCatalog: SACConfig,
    BCCatalog: BCConfig,
}


def module_class_of(catalog_class: type | None) -> type:
    """Return the default module of the algorithm that this catalog is for."""
    for base, config_class in _CONFIGS.items():
        if catalog_class and issubclass(catalog_class, base):
            return config_class().get_default_rl_module_spec().module_class
    raise ValueError(
        "The RLModuleSpec has no module_class, and no catalog_class that tells its algorithm. Give "
        "it a module_class, such as DefaultPPOTorchRLModule."
    )


def require_catalog(catalog_class: Any) -> None:
    is_catalog = isinstance(catalog_class, type) and issubclass(catalog_class, Catalog)
    if not (catalog_class is None or is_catalog):
        raise TypeError(
            f"Give catalog_class as a subclass of RLlib's Catalog, not {catalog_class!r}."
        )


def require_spaces_of(spec: RLModuleSpec, observation_space: Space, action_space: Space) -> None:
    """Refuse other spaces than the spec's own, for which RLlib would build the module."""
    spaces = {"observation_space": observation_space, "action_space": action_space}
    for name, given in spaces.items():
        if (declared := getattr(spec, name)) is not None and declared != given:
            raise ValueError(
                f"The RLModuleSpec has the {name} {declared}, and the check was given {given}. "
                f"Give it spec.{name}."
            )
