import pytest
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger

from zoo.rllib.fast.metrics import SparingLogger


@pytest.mark.parametrize(
    "settings", [{"reduce": "sum"}, {"reduce": "sum", "window": 2}, {"reduce": "max"}, {}], ids=str
)
def test_a_callback_reads_what_rllibs_logger_would_hold(settings):
    ours, theirs = SparingLogger(MetricsLogger()), MetricsLogger()
    assert isinstance(ours, MetricsLogger)
    for values in ([3, 1, 4], [1.5, 9, 2]):
        for logger in (ours, theirs):
            for value in values:
                logger.log_value(("own", "count"), value, **settings)
        assert ("own", "count") in ours
        assert ours.peek(("own", "count")) == theirs.peek(("own", "count"))


def test_a_timer_that_adds_up_misses_no_call():
    ours = SparingLogger(MetricsLogger())
    timers = [ours.log_time("own", reduce="sum") for _ in range(3)]
    assert all(timer is ours.stats["own"] for timer in timers)
