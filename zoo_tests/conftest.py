import ctypes
import gc
import inspect
import itertools
import logging
import random
import threading
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import ray
import torch
from gymnasium.utils import seeding
from hypothesis import settings
from ray.rllib.models import ModelCatalog
from ray.tune.utils import UtilMonitor

import zoo
from zoo import registry
from zoo.rllib.common.tf_runtime import run_eagerly
from zoo.rllib.common.versions import OlderRayError
from zoo.rllib.old_stack.catalog import model_class_for
from zoo_tests import rotation, runs
from zoo_tests.older_ray.installed import IS_OLDER, is_before

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")
run_eagerly()  # A process can go from eager mode to graph mode, but not back.


def pytest_configure():
    rotation.fix_seed()


def pytest_report_header():
    return rotation.header()


def pytest_collection_modifyitems(items):
    for item in items:
        if "ray_cluster" in item.fixturenames:
            item.add_marker(pytest.mark.slow)
    rotation.mark_left_out(items)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """What the zoo refuses on an older Ray cannot be tested there."""
    try:
        return (yield)
    except OlderRayError as refusal:
        if not IS_OLDER:
            raise
        pytest.skip(str(refusal))


def pytest_collection_finish():
    gc.freeze()  # What has been imported stays, so no collection needs to look at it.


@pytest.fixture(scope="session", autouse=True)
def _quick_stacks():
    """RLlib's connectors inspect the stack, which is slow for a frame of no known module."""
    for frame in inspect.stack():
        inspect.modulesbyfile.setdefault(frame.filename, "__main__")


@pytest.fixture(scope="session", autouse=True)
def _quick_stops():
    """An algorithm's `stop` would wait for its monitor of the system's load to wake."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(UtilMonitor, "start", lambda monitor: None)
        yield


@pytest.fixture(autouse=True)
def _seeded(monkeypatch):
    if is_before("2.48"):  # Its env runners seed no environment.
        seeds, generator = itertools.count(), seeding.np_random
        monkeypatch.setattr(
            seeding, "np_random", lambda seed=None: generator(next(seeds) if seed is None else seed)
        )
    torch.set_num_threads(1)
    torch.manual_seed(0)
    np.random.seed(0)
    random.seed(0)


@pytest.fixture(autouse=True)
def _no_polling_threads():
    """An older APPO's or IMPALA's thread outlives `stop`, and would slow every later test."""
    yield
    for thread in threading.enumerate() if is_before("2.56") else ():
        if thread.name == "_LearnerThread":
            end = ctypes.c_ulong(thread.ident), ctypes.py_object(SystemExit)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(*end)


@pytest.fixture(scope="session")
def ray_cluster():
    # More CPUs than a small machine has, so that two runners and two learners fit.
    ray.init("local", num_cpus=6, include_dashboard=False, logging_level=logging.WARNING)
    zoo.register_models()
    yield
    ray.shutdown()


@pytest.fixture
def shared_ray(ray_cluster, monkeypatch):
    """A process that the test starts joins this Ray, and so starts none of its own."""
    monkeypatch.setenv("RAY_ADDRESS", ray.get_runtime_context().gcs_address)
    # The token that this Ray made for itself. A notebook has another home, and would not find it.
    monkeypatch.setenv("RAY_AUTH_TOKEN_PATH", str(Path.home() / ".ray/auth_token"))


@pytest.fixture
def build_algo(ray_cluster):
    """Builds algorithms, and stops them when the test ends."""
    with ExitStack() as cleanup:

        def build(config):
            algorithm = config.build_algo()
            cleanup.callback(algorithm.stop)
            return algorithm

        yield build


@pytest.fixture(scope="session")
def trained(ray_cluster, tmp_path_factory):
    """Gives a run of `runs.py` by name. Each is trained once, and no test may change it."""
    with ExitStack() as cleanup:

        @cache
        def run(name):
            algorithm = runs.CONFIGS[name]().build_algo()
            cleanup.callback(algorithm.stop)
            done = runs.train_and_save(algorithm, tmp_path_factory.mktemp("checkpoint"))
            if algorithm.learner_group is not None and not is_before("2.56"):
                # APPO's thread would poll, and slow every later test.
                algorithm.learner_group.foreach_learner(lambda learner: learner.shutdown())
            return done

        yield run


@pytest.fixture
def own_registry(monkeypatch):
    """What the test registers is forgotten afterwards."""
    before = registry.networks
    monkeypatch.setattr(registry, "networks", during := dict(before))
    yield
    for name, network in before.items():
        if during.get(name) is not network:  # RLlib has its own table.
            in_tensorflow = name.endswith(registry.TF_SUFFIX)
            ModelCatalog.register_custom_model(name, model_class_for(network, in_tensorflow))
