"""Keeps Ray on loopback. It is here so that it runs before anything imports Ray."""

import os
import tempfile
from pathlib import Path

from scripts.loopback import loopback_environment

_home = tempfile.TemporaryDirectory()
os.environ.update(loopback_environment(Path(_home.name)))
# Ray's workers import the test environments from here. Hiding TensorFlow from them proves that
# torch needs none, and saves each the seconds that RLlib takes to import it.
_root = Path(__file__).parent
_path = [_root / "zoo_tests/without_tensorflow", _root / "zoo_tests/startup", _root]
os.environ["PYTHONPATH"] = os.pathsep.join(map(str, _path))
os.environ.update(
    # Each core has its own test, so a second thread would only spin while it waits for one.
    OMP_NUM_THREADS="1",
    OPENBLAS_NUM_THREADS="1",
    TF_NUM_INTRAOP_THREADS="1",
    TF_NUM_INTEROP_THREADS="1",
    # Ray's workers yield to other processes by default, and so would starve.
    RAY_worker_niceness="0",
    # Spare workers and statistics cost time even while a cluster is idle.
    RAY_enable_worker_prestart="0",
    RAY_prestart_worker_first_driver="0",
    RAY_enable_metrics_collection="0",
    RAY_event_stats="0",
    RAY_task_events_report_interval_ms="0",
)


def pytest_unconfigure():
    _home.cleanup()
