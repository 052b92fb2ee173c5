"""The examples run, on a small budget."""

import re

import pytest

from examples import connect_four, power_grid


@pytest.mark.full_suite
def test_connect_four_learns(ray_cluster):
    # By sampling, since greedy play wins four games of five with no training at all.
    untrained, trained = connect_four.train(steps=8000, seed=0)
    assert connect_four.win_rate(untrained, 400, explore=True) < 0.6
    assert connect_four.win_rate(trained, 100, explore=True) > 0.6


@pytest.mark.one_in(2)
def test_connect_four_shows_its_baseline(ray_cluster, capsys):
    connect_four.main(steps=0, games=100)
    [rates] = re.findall(r"greedy: (\S+)% trained, (\S+)% untrained", capsys.readouterr().out)
    assert rates[0] == rates[1]
    assert float(rates[1]) > 60


@pytest.mark.one_in(2)
def test_power_grid(ray_cluster, capsys):
    power_grid.main(steps=150, batch=150)
    rows = int(capsys.readouterr().out.partition("the learner saw ")[2].split()[0])
    assert 0 < rows < 75
