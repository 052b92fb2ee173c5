"""What depends on how a process began: its imports, its variables, and the extra [tf]."""

import numpy as np
import pytest
import torch

import zoo
from zoo_tests.helpers import MODES, run_python
from zoo_tests.runs import SCALED, config_for

pytestmark = pytest.mark.slow

REMOTE = """
import numpy as np, ray
from zoo_tests.helpers import assert_trained, small, weights_of
from zoo_tests.runs import MASKED, config_for

ray.init("local", num_cpus=3, include_dashboard=False)
config = config_for("{mode}", MASKED).framework(eager_tracing=True).env_runners(num_env_runners=1)
config.env_runners(num_envs_per_env_runner=4)
config.fault_tolerance(restart_failed_env_runners=False)
algorithm = zoo.configure(config, "zoo_lstm", **small("zoo_lstm")).build_algo()
before = weights_of(algorithm)
algorithm.train()
assert_trained(before, weights_of(algorithm))
runners = algorithm.env_runner_group
local, remote = runners.foreach_env_runner(lambda runner: runner.get_policy().model.get_weights())
np.testing.assert_equal(local, remote)
print("trained")
"""


@pytest.mark.one_in(6)
@pytest.mark.parametrize(
    ("imports", "mode"),
    [("ray.rllib.algorithms.ppo, zoo", "tf2"), ("zoo", "tf"), ("tensorflow, zoo", "tf")],
)
def test_a_remote_runner_after_any_imports(imports, mode):
    script = f"import {imports}\n{REMOTE.format(mode=mode)}"
    assert run_python("-c", script, tensorflow=True).split()[-1] == "trained"


STOCK_MODELS = {
    "separate": {"fcnet_hiddens": [8, 8, 8]},
    "shared": {"fcnet_hiddens": [8, 8], "vf_share_layers": True},
    "free": {"fcnet_hiddens": [8, 8], "free_log_std": True},
}
STOCK = f"""
import sys
import numpy as np, ray, zoo
from zoo_tests.helpers import use
from zoo_tests.runs import SCALED, config_for

ray.init("local", num_cpus=1, include_dashboard=False)
zoo.register_models()
for mode in {MODES}:
    configs = {{
        name: config_for(mode, SCALED).training(model=model)
        for name, model in {STOCK_MODELS}.items()
    }}
    configs["string"] = use(config_for(mode, SCALED), "string", "zoo_fc_tf", fcnet_hiddens=[8])
    for name, config in configs.items():
        algorithm = config.build_algo()
        algorithm.train()
        folder = f"{{sys.argv[1]}}/{{name}}-{{mode}}"
        algorithm.save(folder)
        observations = np.random.default_rng(0).uniform(-1, 1, (6, 3)).astype(np.float32)
        actions, _, extra = algorithm.get_policy().compute_actions(observations, explore=False)
        np.savez(folder + ".npz", observations, extra["action_dist_inputs"], extra["vf_preds"])

        live = zoo.load(algorithm).act(observations)
        np.testing.assert_array_equal(live, zoo.load(folder).act(observations))
        assert zoo.summary(algorithm).total == zoo.summary(folder).total
        assert "[B, 8]" in str(zoo.summary(algorithm))
        algorithm.stop()
"""


@pytest.fixture(scope="module")
def stock_runs(tmp_path_factory):
    """Stock RLlib, and a plain string under tf2, need the older Keras."""
    folder = tmp_path_factory.mktemp("stock")
    run_python("-c", STOCK, folder, tensorflow=True, TF_USE_LEGACY_KERAS="1")
    return folder


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", [*STOCK_MODELS, "string"])
@pytest.mark.one_in(2)
def test_a_tensorflow_checkpoint_moves_to_the_default_stack(stock_runs, name, mode):
    module = zoo.build("zoo_fc", *SCALED, **STOCK_MODELS.get(name, {"fcnet_hiddens": [8]}))
    report = zoo.transfer(stock_runs / f"{name}-{mode}", module)
    assert (report.skipped, report.notes) == ({}, [])
    observations, logits, values = np.load(stock_runs / f"{name}-{mode}.npz").values()
    batch = {"obs": torch.tensor(observations)}
    with torch.no_grad():
        ours = module.forward_inference(batch)["action_dist_inputs"]
        np.testing.assert_allclose(ours, logits, atol=1e-5)
        np.testing.assert_allclose(module.compute_values(batch), values, atol=1e-5)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.one_in(2)
def test_restoring_a_stock_checkpoint_names_weights(stock_runs, build_algo, mode):
    config = zoo.configure(config_for(mode, SCALED), "zoo_fc", **STOCK_MODELS["separate"])
    with pytest.raises(ValueError, match="weights=checkpoint"):
        build_algo(config).restore(str(stock_runs / f"separate-{mode}"))


WITHOUT_THE_EXTRA = """
import sys
import zoo
from zoo_tests.envs import live_observation
from zoo_tests.runs import VECTOR, config_for

for folder in sys.argv[1:]:
    agent = zoo.load(folder)
    print(agent.act(live_observation(agent.observation_space)) in agent.action_space)
for attempt in (
    lambda: zoo.build("zoo_fc_tf", *VECTOR),
    lambda: zoo.configure(config_for("tf2"), "zoo_fc").validate(),
):
    try:
        attempt()
    except ImportError as error:
        print('pip install ".[tf]"' in str(error))
"""


def test_without_the_extra(stock_runs, trained):
    folders = stock_runs / "separate-tf2", trained("zoo_lstm, tf2").folder
    assert run_python("-c", WITHOUT_THE_EXTRA, *folders).split() == ["True"] * 4
