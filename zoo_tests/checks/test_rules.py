"""Each rule catches the fault that it is about."""

import pytest
import torch
from ray.rllib.algorithms.ppo.ppo_catalog import PPOCatalog
from ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module import DefaultPPOTorchRLModule
from ray.rllib.models.catalog import MODEL_DEFAULTS

import zoo
from zoo.checks import rules
from zoo.checks.subjects import subject_for

from ..cases import CASES, floats
from ..helpers import small

CASE = CASES["memory and mask"]


class ValuesInAColumn(zoo.SeparateLSTMModel):
    def value_function(self):
        return super().value_function()[:, None]


class NaNValues(zoo.SeparateLSTMModel):
    def value_function(self):
        return super().value_function() * torch.nan


class DetachedCritic(zoo.SeparateLSTMModel):
    def value_function(self):
        return super().value_function().detach()


class MixesRows(zoo.SeparateLSTMModel):
    def value_function(self):
        return 100 * (super().value_function() + super().value_function().sum())


class DropsCriticState(zoo.SeparateLSTMModel):
    def forward(self, input_dict, state, seq_lens):
        logits, state = super().forward(input_dict, state, seq_lens)
        return logits, state[:2]


class StaleCriticState(zoo.SeparateLSTMModel):
    def forward(self, input_dict, state, seq_lens):
        logits, next_state = super().forward(input_dict, state, seq_lens)
        return logits, next_state[:2] + state[2:]


class ScalesInPlace(zoo.SeparateLSTMModel):
    def forward(self, input_dict, state, seq_lens):
        input_dict["obs"]["observation"] /= 255
        return super().forward(input_dict, state, seq_lens)


class WeakMask(zoo.SeparateLSTMModel):
    def forward(self, input_dict, state, seq_lens):
        logits, state = super().forward(input_dict, state, seq_lens)
        return logits.clamp(min=-30), state


FAULTS = {
    rules.logits_and_values_have_one_row_a_step: (ValuesInAColumn, r"\[1\], got \[1, 1\]"),
    rules.outputs_are_finite: (NaNValues, "NaN"),
    rules.state_keeps_its_shapes: (DropsCriticState, "Expected 4 state tensors, got 2"),
    rules.gradients_reach_every_trainable_parameter: (DetachedCritic, "value_head.weight"),
    rules.input_is_unchanged: (ScalesInPlace, "observation"),
    rules.rows_are_independent: (MixesRows, "alone"),
    rules.stepping_equals_the_sequence: (StaleCriticState, "sequence"),
    rules.illegal_actions_have_no_probability: (WeakMask, "probability"),
}


@pytest.mark.parametrize("rule", rules.RULES, ids=lambda rule: rule.__name__)
def test_rule_catches_its_fault(rule):
    model_class, message = FAULTS[rule]
    model = model_class(*CASE[1:], 5, dict(MODEL_DEFAULTS), "broken", **small("zoo_lstm"))
    with pytest.raises(rules.ContractError, match=message):
        rule(subject_for(model))


@pytest.mark.parametrize("use_lstm", [False, True])
@pytest.mark.parametrize("rule", rules.RULES, ids=lambda rule: rule.__name__)
def test_rllibs_own_module_passes(rule, use_lstm):
    module = DefaultPPOTorchRLModule(
        observation_space=floats(4),
        action_space=floats(2),
        model_config={"use_lstm": use_lstm},
        catalog_class=PPOCatalog,
    )
    assert rule(subject_for(module)) is None
