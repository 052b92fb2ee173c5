"""The examples run, on a small budget."""

from examples import connect_four, power_grid


def test_connect_four(ray_cluster):
    assert connect_four.main(steps=4000, games=200) > 0.55


def test_power_grid(ray_cluster, capsys):
    power_grid.main(steps=150, batch=150)
    rows = int(capsys.readouterr().out.partition("the learner saw ")[2].split()[0])
    assert 0 < rows < 75
