"""Speed and memory, as ratios to a peer that runs in turn with the zoo. Run `make bench`."""

import logging
import os

# As in a plain install. With TensorFlow, each of RLlib's metrics is slower, which flatters the zoo.
os.environ["RLLIB_TEST_NO_TF_IMPORT"] = "1"
logging.getLogger("ray.rllib.utils.framework").disabled = True
