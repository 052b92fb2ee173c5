"""Plays an ONNX file by the names that docs/running.md gives its inputs and outputs."""

import json

import numpy as np
import onnxruntime
import tree

_DTYPES = {"tensor(float)": np.float32, "tensor(int64)": np.int64}


class OnnxAgent:
    def __init__(self, file):
        self.session = onnxruntime.InferenceSession(file)

    def reset(self):
        metadata, self.kept = self.session.get_modelmeta().custom_metadata_map, {}
        for given in self.session.get_inputs():
            if given.name.startswith("state_in"):
                self.kept[given.name] = np.float32([json.loads(metadata[given.name])])
            elif given.name.startswith("prev_actions"):
                self.kept[given.name] = np.zeros([1, *given.shape[1:]], _DTYPES[given.type])

    def act(self, observation, reward):
        feed = self.kept | {"prev_rewards": np.float32([reward])}
        for path, array in tree.flatten_with_path(observation):
            feed["/".join(["obs", *path])] = array[None]
        feed = {given.name: feed[given.name] for given in self.session.get_inputs()}
        names = [output.name for output in self.session.get_outputs()]
        outputs = dict(zip(names, self.session.run(names, feed), strict=True))
        for name in self.kept:
            output = name.replace("state_in", "state_out").replace("prev_actions", "raw_action")
            self.kept[name] = outputs[output]
        return [outputs[name][0] for name in sorted(names) if name.startswith("action")]
