"""Builds SAC's critics as older Rays did, so that their weights fit."""

from collections.abc import Mapping
from typing import Any

from gymnasium import spaces
from ray.rllib.algorithms.sac.sac_catalog import SACCatalog
from ray.rllib.core.models.configs import MLPEncoderConfig


class OlderSACCatalog(SACCatalog):
    def build_qf_encoder(self, framework: str) -> Any:
        """Build one MLP over the observation and the action, where newer Rays build one each."""
        activation = self._model_config_dict["fcnet_activation"]
        return MLPEncoderConfig(
            input_dims=(self.observation_space.shape[0] + self.action_space.shape[0],),
            hidden_layer_dims=self._model_config_dict["fcnet_hiddens"][:-1],
            hidden_layer_activation=activation,
            output_layer_dim=self.latent_dims[0],
            output_layer_activation=activation,
        ).build(framework=framework)


def with_fitting_catalog(arguments: dict[str, Any], weights: Mapping[str, Any]) -> dict[str, Any]:
    """Return an RLModule's arguments, with the older catalog if its SAC weights need that."""
    is_older = (
        arguments.get("catalog_class") is SACCatalog
        and isinstance(arguments["action_space"], spaces.Box)
        and "qf_encoder.net.mlp.0.weight" in weights
    )
    return arguments | {"catalog_class": OlderSACCatalog} if is_older else arguments
