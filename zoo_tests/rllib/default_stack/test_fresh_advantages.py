import pytest
import torch

import zoo
from zoo.rllib.default_stack.advantages import FreshAdvantages
from zoo_tests.helpers import base_config


@pytest.mark.parametrize(
    "options", [{}, {"memory": "gru", "max_seq_len": 4}, {"gate": {"above": 0, "index": 0}}]
)
@pytest.mark.parametrize(("lr", "changes"), [(0.0, False), (0.01, True)])
def test_each_step_gets_its_own_targets_anew_every_second_epoch(
    build_algo, monkeypatch, options, lr, changes
):
    """A critic that stands still gives the same figures again, so those show that rows match."""
    is_same, update = [], FreshAdvantages.update

    def compare(self, minibatch):
        before = {key: minibatch[key] for key in ("advantages", "value_targets")}
        update(self, minibatch)
        is_same.append(all(torch.allclose(x, minibatch[k], atol=1e-4) for k, x in before.items()))

    config = base_config("new").training(num_epochs=4, minibatch_size=8, lr=lr)
    config.learner_config_dict = {"advantages_every": 2}
    zoo.configure(config, "zoo_fc", fcnet_hiddens=[8], normalize_values=False, **options)
    algorithm = build_algo(config)
    monkeypatch.setattr(FreshAdvantages, "update", compare)
    algorithm.train()
    half = len(is_same) // 2
    assert all(is_same[: half - 1])
    assert is_same[half + 2 :] == [not changes] * (len(is_same) - half - 2) != []
