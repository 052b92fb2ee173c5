"""A verdict on each model in RLlib's examples and in POPGym's baselines.

Each has the spaces and the options that it is meant for. A comment gives the cause of each fault.
Run as a program, this prints what `zoo.check` says of the TensorFlow models.
"""

import ast
import json
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from io import StringIO
from pathlib import Path

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module import RLModule
from ray.rllib.examples._old_api_stack.models import autoregressive_action_dist as dists
from ray.rllib.examples.envs.classes import parametric_actions_cartpole as parametric
from ray.rllib.examples.envs.classes.correlated_actions_env import CorrelatedActionsEnv
from ray.rllib.models import ModelCatalog
from ray.rllib.models.modelv2 import ModelV2
from ray.rllib.utils.spaces.repeated import Repeated

import zoo

PACKAGES = EXAMPLES, POPGYM = "ray.rllib.examples", "popgym.baselines.ray_models"
MODULES, OLD = f"{EXAMPLES}.rl_modules.classes", f"{EXAMPLES}._old_api_stack.models"


def spaces_of(env):
    return env.observation_space, env.action_space


CARTPOLE = Box(-4, 4, (4,)), Discrete(2)
MASKED = Dict(action_mask=Box(0, 1, (5,)), observations=Box(-1, 1, (4,))), Discrete(5)
PARAMETRIC = spaces_of(parametric.ParametricActionsCartPole(6))
UNEMBEDDED = spaces_of(parametric.ParametricActionsCartPoleNoEmbeddings(6))
TWO_STEP = Discrete(6), Discrete(2)
TWO_STEP_BOTH = (
    Dict({"own_obs": Discrete(6), "opponent_obs": Discrete(6), "opponent_action": Discrete(2)}),
    Discrete(2),
)
TWO_BITS = Discrete(2), Tuple([Discrete(2), Discrete(2)])
# Like SimpleRPG's, but smaller: the models print each batch.
RPG = Repeated(Dict(items=Repeated(Discrete(2), 2), status=Box(-1, 1, (1,))), 2), Discrete(4)
HANDS = Discrete(4), Discrete(3)
FOOTSIES = Box(-np.inf, np.inf, (81,)), Discrete(7)

SMALL = {"fcnet_hiddens": [16]}
# The reader only has to find a file: the check calls no `custom_loss`.
OFFLINE = SMALL | {"input_files": __file__}
ENCODED = {"embedding_dim": 8, "hidden_dim": 8}
SAMPLED = "training_gives_the_sampled_log_probability"
STEPPING, UNUSED = "stepping_equals_the_sequence", "gradients_reach_what_should_train"
# The memory is made in the first call, so the optimizer never has its weights. And the package
# `dnc` gives the controller the first step's read vectors at every step of a sequence.
OF_THE_DNC = "layers_exist_before_the_first_call", STEPPING


def old_config(**model):
    config = PPOConfig().api_stack(
        enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False
    )
    return {"old_api_stack_algo_config": config.training(model=SMALL | model)}


@dataclass(frozen=True)
class Verdict:
    path: str
    spaces: tuple = CARTPOLE
    options: dict = field(default_factory=dict)
    faults: tuple = ()
    says: str = ""
    """A part of the report, or of the error, that tells why there is no full verdict."""
    is_refused: bool = False
    needs: str = ""
    """A package that the project does not install."""

    @property
    def name(self):
        return self.path.rpartition(".")[2]

    def check(self):
        ModelCatalog.register_custom_action_dist(
            "two_bits", dists.TorchBinaryAutoregressiveDistribution
        )
        ModelCatalog.register_custom_action_dist(
            "two_bits_tf", dists.BinaryAutoregressiveDistribution
        )
        model = getattr(import_module(self.path.rpartition(".")[0]), self.name)
        with redirect_stdout(StringIO()):  # Some print each batch.
            return zoo.check(model, *self.spaces, **self.options)


def under(prefix, *verdicts):
    return [Verdict(**vars(verdict) | {"path": f"{prefix}.{verdict.path}"}) for verdict in verdicts]


A_PART, NOT_TRAINED = "checked as a part of a MultiRLModule", "not meant to be trained"
TEMPERATURE = "custom_action_distribution_rlm.CustomActionDistributionRLModule"
SHARING = "vpg_using_shared_encoder_rlm"

RLMODULES = [
    *under(
        MODULES,
        # A base class with no forward method and no layers.
        Verdict(
            "action_masking_rlm.ActionMaskingRLModule", MASKED, faults=("forward_runs", UNUSED)
        ),
        # It pops the entries out of the batch's observation.
        Verdict(
            "action_masking_rlm.ActionMaskingTorchRLModule",
            MASKED,
            SMALL,
            faults=("input_is_unchanged",),
        ),
        # It draws its first action again in training.
        Verdict(
            "autoregressive_actions_rlm.AutoregressiveActionsRLM",
            spaces_of(CorrelatedActionsEnv()),
            faults=(SAMPLED,),
        ),
        # Its distribution divides the logits in place, and so the recorded ones twice.
        Verdict(TEMPERATURE, options={"action_dist_temperature": 0.3}, faults=(SAMPLED,)),
        Verdict(TEMPERATURE, options={"action_dist_temperature": 0.95}, faults=(SAMPLED,)),
        Verdict(TEMPERATURE, options={"action_dist_temperature": 1.0}),
        Verdict("intrinsic_curiosity_model_rlm.IntrinsicCuriosityModel", says=A_PART),
        Verdict("lstm_containing_rlm.LSTMContainingRLModule", options={"lstm_cell_size": 8}),
        Verdict(
            "lstm_containing_rlm.LSTMContainingRLModuleWithTargetNetwork",
            options={"lstm_cell_size": 8},
        ),
        Verdict("modelv2_to_rlm.ModelV2ToRLModule", options=old_config()),
        Verdict(
            "modelv2_to_rlm.ModelV2ToRLModule", options=old_config(use_lstm=True, lstm_cell_size=8)
        ),
        Verdict("random_rlm.RandomRLModule", says=NOT_TRAINED),
        # It returns its state from `_random_forward`, which nothing calls.
        Verdict("random_rlm.StatefulRandomRLModule", faults=("state_has_the_declared_shapes",)),
        Verdict(
            "rock_paper_scissors_heuristic_rlm.AlwaysSameHeuristicRLM", HANDS, says=NOT_TRAINED
        ),
        Verdict("rock_paper_scissors_heuristic_rlm.BeatLastHeuristicRLM", HANDS, says=NOT_TRAINED),
        Verdict("tiny_atari_cnn_rlm.TinyAtariCNN", (Box(-1, 1, (42, 42, 4)), Discrete(6))),
        Verdict("vpg_torch_rlm.VPGTorchRLModule", options={"hidden_dim": 8}, says="no critic"),
        Verdict(f"{SHARING}.SharedEncoder", options={"embedding_dim": 8}, says=A_PART),
        Verdict(f"{SHARING}.VPGPolicyAfterSharedEncoder", options=ENCODED, says="'encoder_out'"),
        Verdict(f"{SHARING}.VPGPolicyNoSharedEncoder", options=ENCODED),
        Verdict(
            f"{SHARING}.VPGMultiRLModuleWithSharedEncoder", is_refused=True, says="each module"
        ),
    ),
    *under(
        EXAMPLES,
        Verdict(
            "algorithms.classes.maml_lr_differentiable_rlm.DifferentiableTorchRLModule",
            (Box(-5, 5, (1,)), Box(-5, 5, (1,))),
            says=A_PART,
        ),
        Verdict("offline_rl.train_w_bc_finetune_w_ppo.MyBCModel", says="no critic"),
        # Both layers of its critic start at zero, so only the last bias ever gets a gradient.
        Verdict("offline_rl.train_w_bc_finetune_w_ppo.MyPPOModel", says="values are the same"),
    ),
    *under(
        f"{EXAMPLES}.envs.classes.multi_agent.footsies.fixed_rlmodules",
        # A base class, whose `_fixed_forward` only raises.
        Verdict("FixedRLModule", FOOTSIES, faults=("forward_runs",)),
        Verdict("NoopFixedRLModule", FOOTSIES, says=NOT_TRAINED),
        Verdict("BackFixedRLModule", FOOTSIES, says=NOT_TRAINED),
    ),
]

TORCH_MODELV2S = under(
    OLD,
    Verdict("action_mask_model.TorchActionMaskModel", MASKED, SMALL),
    Verdict(
        "autoregressive_action_model.TorchAutoregressiveActionModel",
        TWO_BITS,
        {"custom_action_dist": "two_bits"},
    ),
    Verdict("centralized_critic_models.TorchCentralizedCriticModel", TWO_STEP, SMALL),
    Verdict(
        "centralized_critic_models.YetAnotherTorchCentralizedCriticModel", TWO_STEP_BOTH, SMALL
    ),
    Verdict("custom_loss_model.TorchCustomLossModel", options=OFFLINE),
    # It is for timing: one number is its whole output, and it has a layer that nothing uses.
    Verdict(
        "fast_model.TorchFastModel",
        faults=("logits_depend_on_the_observation", UNUSED),
    ),
    Verdict("neural_computer.DNCMemory", faults=OF_THE_DNC, needs="dnc"),
    Verdict("parametric_actions_model.TorchParametricActionsModel", PARAMETRIC, SMALL),
    Verdict("shared_weights_model.TorchSharedWeightsModel"),
    Verdict("simple_rpg_model.CustomTorchRPGModel", RPG, SMALL),
)

TENSORFLOW = under(
    OLD,
    Verdict("action_mask_model.ActionMaskModel", MASKED, SMALL),
    Verdict(
        "autoregressive_action_model.AutoregressiveActionModel",
        TWO_BITS,
        {"custom_action_dist": "two_bits_tf"},
    ),
    Verdict("centralized_critic_models.CentralizedCriticModel", TWO_STEP, SMALL),
    Verdict("centralized_critic_models.YetAnotherCentralizedCriticModel", TWO_STEP_BOTH, SMALL),
    Verdict("custom_loss_model.CustomLossModel", options=OFFLINE),
    # Its output is one number too, from a variable that it makes in each call under `tf2`.
    Verdict(
        "fast_model.FastModel",
        faults=(
            "logits_depend_on_the_observation",
            "every_way_of_calling_runs",
            "layers_are_registered",
            UNUSED,
        ),
    ),
    Verdict("parametric_actions_model.ParametricActionsModel", PARAMETRIC, SMALL),
    Verdict(
        "parametric_actions_model.ParametricActionsModelThatLearnsEmbeddings",
        UNEMBEDDED,
        SMALL | {"mask_key": "valid_avail_actions_mask"},
    ),
    Verdict("shared_weights_model.TF2SharedWeightsModel"),
    Verdict("shared_weights_model.SharedWeightsModel1"),
    Verdict("shared_weights_model.SharedWeightsModel2"),
    Verdict("simple_rpg_model.CustomTFRPGModel", RPG, SMALL),
)

BASELINES = under(
    POPGYM,
    # A base class, whose `initial_state` only raises.
    Verdict("base_model.BaseModel", faults=("forward_runs",)),
    Verdict("ray_diffnc.DiffNC", faults=OF_THE_DNC, needs="dnc"),
    Verdict("ray_elman.Elman"),
    Verdict("ray_frameconv.Frameconv"),
    Verdict("ray_framestack.Framestack"),
    Verdict("ray_fwp.FastWeightProgrammer"),
    Verdict("ray_fwp.DeepFastWeightProgrammer"),
    Verdict("ray_gru.GRU", says="no pass uses embedding_strength"),
    # Nothing uses its layer `core.output`.
    Verdict("ray_indrnn.IndRNN", faults=(UNUSED,)),
    Verdict("ray_linear_attention.LinearAttention"),
    Verdict("ray_linear_attention.DeepLinearAttention"),
    Verdict("ray_lmu.LMU"),
    Verdict("ray_lstm.LSTM"),
    Verdict("ray_mlp.MLP"),
    Verdict("ray_mlp.BasicMLP"),
    # It acts with matrices that it computes once, from its first weights. It trains each sequence
    # from an empty state, which is right only for whole episodes. Nothing uses its parameter `A`.
    Verdict("ray_s4d.S4D", faults=("weights_are_saved_and_restored", STEPPING, UNUSED)),
)

TORCH = [*RLMODULES, *TORCH_MODELV2S, *BASELINES]
NEVER_IMPORTED = {
    f"{MODULES}.mobilenet_rlm.MobileNetTorchPPORLModule": (
        "It needs torchvision and a download, and importing its file starts a training run."
    )
}


def installed_models():
    """Their paths. The files are only read, since some train when they are imported."""
    return {path for path in _classes() if _is_model(path)}


@cache
def _classes():
    """Each class in the packages, with the paths of its bases."""
    found = {}
    for package in PACKAGES:
        root = Path(find_spec(package).submodule_search_locations[0])
        for file in root.rglob("*.py"):
            module = ".".join([package, *file.relative_to(root).with_suffix("").parts])
            nodes = list(ast.walk(ast.parse(file.read_text())))
            imported = {
                alias.asname or alias.name: f"{node.module}.{alias.name}"
                for node in nodes
                if isinstance(node, ast.ImportFrom)
                for alias in node.names
            }
            for node in nodes:
                if isinstance(node, ast.ClassDef):
                    bases = [imported.get(x, f"{module}.{x}") for x in map(ast.unparse, node.bases)]
                    found[f"{module}.{node.name}"] = bases
    return found


def _is_model(path):
    if path.startswith(PACKAGES):
        return any(map(_is_model, _classes().get(path, [])))
    module, _, name = path.rpartition(".")
    base = getattr(import_module(module), name) if module.startswith("ray.rllib.") else None
    return isinstance(base, type) and issubclass(base, RLModule | ModelV2)


def findings(report):
    return {"faults": sorted(failure.rule for failure in report.failures), "text": str(report)}


if __name__ == "__main__":
    print(json.dumps([findings(verdict.check()) for verdict in TENSORFLOW]))
