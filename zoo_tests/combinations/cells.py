"""What the net varies, and what cannot go together. The cells are generated from these."""

from typing import NamedTuple

from .pairwise import Design

ON_POLICY = ["PPO", "APPO", "IMPALA"]
OFF_POLICY = ["DQN", "SAC"]
OFFLINE = ["BC", "MARWIL"]


class Cell(NamedTuple):
    """One short run. Each ends in a checkpoint and a policy file, and some in an ONNX file too."""

    algorithm: str = "PPO"
    stack: str = "default"
    memory: bool = False
    previous_steps: bool = False
    mask: bool = False
    gate: bool = False
    normalizer: bool = False
    freeze: bool = False
    weights: bool = False
    pointers: bool = False
    dependent_parts: bool = False
    critic_keys: bool = False
    beta: bool = False
    extra_losses: bool = False
    two_agents: bool = False
    two_learners: bool = False
    onnx: bool = False

    def __str__(self):
        switched_on = [name for name, value in self._asdict().items() if value is True]
        return "-".join([self.algorithm, self.stack, *switched_on])


FEATURES = Cell._fields[Cell._fields.index("memory") : Cell._fields.index("two_agents")]
FACTORS = {name: [False, True] for name in Cell._fields} | {
    "algorithm": [*ON_POLICY, *OFF_POLICY, *OFFLINE],
    "stack": ["default", "old", "tensorflow"],
}

# What the zoo refuses. A test holds this to the table in zoo/rllib/common/algorithms.py.
REFUSED = [
    *(
        {"algorithm": name, "stack": stack}
        for name in [*OFF_POLICY, *OFFLINE]
        for stack in ("old", "tensorflow")
    ),
    *({"algorithm": "DQN", feature: True} for feature in ("gate", "critic_keys")),
    *({"algorithm": "SAC", feature: True} for feature in ("gate", "memory", "beta")),
    {"algorithm": "DQN", "memory": True, "two_agents": True},
    *(
        {"stack": "tensorflow", feature: True}
        for feature in ("normalizer", "pointers", "dependent_parts", "beta", "extra_losses")
    ),
    {"stack": "tensorflow", "memory": True, "gate": True},
]
# What RLlib does not have, or what would mean nothing.
IMPOSSIBLE = [
    {"previous_steps": True, "memory": False},
    *({"algorithm": name, "dependent_parts": True} for name in OFF_POLICY),
    {"algorithm": "DQN", "beta": True},  # It takes no Box action.
    *({"stack": stack, "two_learners": True} for stack in ("old", "tensorflow")),
    *({"algorithm": name, "two_agents": True} for name in OFFLINE),
]
# Some triples are different code, and not only different settings.
REQUIRED = [
    # RLlib writes each algorithm once for each stack.
    *(
        {"algorithm": name, "stack": stack, feature: True}
        for name in ON_POLICY
        for stack in ("default", "old")
        for feature in [*FEATURES, "two_agents"]
    ),
    # PPO folds idle steps, with the states and previous steps that belong to them.
    {"algorithm": "PPO", "stack": "default", "gate": True, "previous_steps": True},
    # SAC has a second loss for Box actions, which it gets where no feature needs a Discrete one.
    {"algorithm": "SAC", "mask": False, "pointers": False},
]
# Roughly, in units of a plain cell's time. Each learner is a process, and so is a reader of data.
COSTS = {
    ("two_learners", True): 8,
    **{("algorithm", name): 5 for name in OFFLINE},
    ("onnx", True): 5,
    ("stack", "tensorflow"): 2,
}

DESIGN = Design(FACTORS, REFUSED + IMPOSSIBLE)
CELLS = [Cell(**settings) for settings in DESIGN.cover(COSTS, REQUIRED)]
