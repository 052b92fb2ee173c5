"""A file that Keras saved is a source of weights."""

import pytest

from zoo_tests.helpers import run_python

_SAVE = """
import keras, numpy as np
from keras import layers

keras.utils.set_random_seed(0)
model = keras.Sequential(
    [keras.Input((4,)), layers.Dense(8, "tanh", name="hidden"), layers.Dense(2, name="policy_head")]
)
np.save("logits.npy", model(np.ones((1, 4))))
model.save_weights("bare.weights.h5")
unsafe = keras.Sequential([keras.Input((4,)), layers.Lambda(lambda x: 2 * x), layers.Dense(2)])
for suffix in (".keras", ".h5"):
    model.save("model" + suffix)
    unsafe.save("unsafe" + suffix)
"""
_LOAD = """
import numpy as np, torch, zoo
from gymnasium.spaces import Box, Discrete

for file in ("model.keras", "model.h5", "unsafe.keras", "unsafe.h5", "bare.weights.h5"):
    module = zoo.build("zoo_fc", Box(-1, 1, (4,)), Discrete(2), fcnet_hiddens=[8])
    try:
        zoo.transfer(zoo.Source(file, rename={"hidden": "actor.layers.0"}), module)
        logits = module.forward_inference({"obs": torch.ones(1, 4)})["action_dist_inputs"]
        print(np.allclose(logits.detach(), np.load("logits.npy"), atol=1e-5))
    except ValueError as error:
        print(" ".join(str(error).split()))
"""


@pytest.mark.slow
def test_both_formats_load_after_rllib_and_none_runs_code(tmp_path):
    pytest.importorskip("keras")
    run_python("-c", _SAVE, cwd=tmp_path, tensorflow=True)
    *loaded, keras, h5, bare = run_python("-c", _LOAD, cwd=tmp_path, tensorflow=True).splitlines()
    assert loaded == ["True", "True"]
    assert all("cannot be read" in error and "Lambda" in error for error in (keras, h5))
    assert "load_weights" in bare
