import pytest
from ray.rllib.models import ModelCatalog

from .archives import unpack
from .models import NAME, Residual


@pytest.fixture(scope="session")
def unpacked(tmp_path_factory):
    return unpack(tmp_path_factory.mktemp("older_ray"))


@pytest.fixture(autouse=True)
def users_model():
    ModelCatalog.register_custom_model(NAME, Residual)
