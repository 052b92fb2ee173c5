"""`zoo.check` is right about the models that RLlib's and POPGym's authors wrote."""

import json
from importlib.util import find_spec

import pytest

from zoo_tests.helpers import run_python
from zoo_tests.older_ray.installed import since

from . import strangers
from .strangers import NEVER_IMPORTED, TENSORFLOW, TORCH, findings

pytestmark = since("2.61", "RLlib has other examples than these verdicts are about.")


def assert_verdict(verdict, found):
    assert found["faults"] == sorted(verdict.faults), found["text"]
    assert verdict.says in found["text"]
    if not (verdict.faults or verdict.says):
        assert "Not checked" not in found["text"]


def test_every_installed_model_has_a_verdict():
    judged = {verdict.path for verdict in TORCH + TENSORFLOW}
    assert strangers.installed_models() == judged | NEVER_IMPORTED.keys()


@pytest.mark.parametrize("verdict", TORCH, ids=lambda verdict: verdict.name)
def test_a_torch_model(verdict):
    if verdict.needs and not find_spec(verdict.needs):
        pytest.skip(f"It needs the package {verdict.needs}.")
    if verdict.is_refused:
        with pytest.raises(TypeError, match=verdict.says):
            verdict.check()
    else:
        assert_verdict(verdict, findings(verdict.check()))


@pytest.mark.one_in(4)
@pytest.mark.slow
def test_the_tensorflow_models():
    """They are written for Keras 2, which a process has to choose before it imports RLlib."""
    shown = run_python("-m", strangers.__name__, tensorflow=True, TF_USE_LEGACY_KERAS="1")
    for verdict, found in zip(TENSORFLOW, json.loads(shown.splitlines()[-1]), strict=True):
        assert_verdict(verdict, found)
