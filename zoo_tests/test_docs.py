"""The manual's samples run, and its option tables are complete."""

import re
from pathlib import Path

import pytest
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.ppo import PPOConfig

import zoo
from zoo.checks.rules import RULES
from zoo.registry import lookup

ROOT = Path(__file__).parent.parent
SAMPLES = {
    f"{page.name} {number}": sample
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for number, sample in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.S), 1)
}


@pytest.mark.parametrize("name", SAMPLES)
def test_sample_runs(ray_cluster, own_registry, monkeypatch, request, name):
    defaults, setup, train = PPOConfig.__init__, Algorithm.setup, Algorithm.train
    results = []

    def short_defaults(config, *arguments):
        defaults(config, *arguments)
        config.env_runners(num_env_runners=0).training(train_batch_size=256, num_epochs=1)

    def setup_and_stop_later(algorithm, config):
        setup(algorithm, config)
        request.addfinalizer(algorithm.stop)

    # Tune's trials run in other processes, where these do not reach.
    if "Tuner" not in SAMPLES[name]:
        monkeypatch.setattr(PPOConfig, "__init__", short_defaults)
        monkeypatch.setattr(Algorithm, "setup", setup_and_stop_later)
        monkeypatch.setattr(Algorithm, "train", lambda algorithm: results.append(train(algorithm)))
    exec(compile(SAMPLES[name], name, "exec"), {"__name__": "__main__"})
    assert len(results) == SAMPLES[name].count(".train()")


def test_the_option_tables_have_every_option_and_no_other():
    documented = re.findall(r"^\| `([a-z_]+)` \|", (ROOT / "docs/models.md").read_text(), re.M)
    options = [lookup(name).network_class.Options.types() for name in zoo.list_models()]
    assert set(documented) == set().union(*options)


def test_the_rule_table_has_every_rule_and_no_other():
    table = (ROOT / "docs/checking.md").read_text().partition("## Rules")[2]
    cells = " ".join(re.findall(r"^\| (`.*?) \|", table, re.M))
    assert set(re.findall(r"\w+", cells)) == {"constructor_runs", *(rule.name for rule in RULES)}
