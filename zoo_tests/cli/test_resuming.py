"""A run of an earlier release goes on with its coefficients, and a damaged file is named."""

import json
from types import SimpleNamespace

import pytest
from gymnasium.spaces import Box
from ray.rllib.algorithms.algorithm import Algorithm

import zoo
from zoo.rllib.config.configured import applied
from zoo.training import resuming
from zoo.training.curve import Curve
from zoo_tests.rllib.default_stack.learners import MODULE, steady


@pytest.mark.parametrize("text", ['{"steps": 64, "coeffi', "", "[]", '{"steps": null}'])
def test_a_damaged_state_is_named(tmp_path, text):
    file = tmp_path / "zoo_state.json"
    file.write_text(text)
    with pytest.raises(ValueError, match=r"zoo_state\.json is damaged .* or delete it"):
        resuming.progress_in(tmp_path)
    file.unlink()
    assert resuming.progress_in(tmp_path)[0] == 0


@pytest.mark.parametrize(
    ("name", "attribute", "value"),
    [("SAC", "curr_log_alpha", [-1.5]), ("PPO", "curr_kl_coeffs_per_module", 0.75)],
)
def test_what_release_0_2_kept_outlasts_two_resumes(build_algo, tmp_path, name, attribute, value):
    config = zoo.configure(steady(name, action_space=Box(-1, 1, (1,))), "zoo_fc", fcnet_hiddens=[4])
    if name == "SAC":  # That release left it RLlib's own learner.
        config = applied(config)
        config._learner_class = None
        config.num_steps_sampled_before_learning_starts = 0
    state = {"steps": 64, "coefficients": {attribute: {MODULE: value}}}
    (tmp_path / "zoo_state.json").write_text(json.dumps(state))
    algorithm, said = build_algo(config), []
    terminal = SimpleNamespace(say=said.append)
    resuming.restore(algorithm, tmp_path, 64, terminal)

    resuming.save(algorithm, 64, Curve(), tmp_path / "next")
    resumed = Algorithm.from_checkpoint(str(tmp_path / "next"))
    resuming.restore(resumed, tmp_path / "next", 64, terminal)
    kept = getattr(resumed.learner_group._learner, attribute)[MODULE].tolist()
    resumed.stop()
    assert (kept, said) == (value, [])
