"""Records what a model computes while RLlib acts and learns with it.

It wraps public methods of built objects. A learner class or a connector of its own would switch
off the zoo's fast paths, and so test other code than users run.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import torch
import tree
from ray.rllib.algorithms.sac.sac_learner import SACLearner
from ray.rllib.utils.numpy import convert_to_numpy

from .workshop import ONLY_POLICY


class Acted(NamedTuple):
    """One step of a sampler."""

    weights: dict
    logits: np.ndarray


class Learned(NamedTuple):
    """One pass of a learner. Its arrays start with the axes [sequences, steps]."""

    weights: dict
    serials: np.ndarray
    times: np.ndarray
    is_real: np.ndarray
    logits: np.ndarray
    action_error: np.ndarray
    """How far the batch's actions are from those that were taken."""


def weights_now(model):
    """Not by `state_dict`, since reading that updates the normaliser's statistics."""
    if isinstance(model, torch.nn.Module):
        named = [*model.named_parameters(), *model.named_buffers()]
    else:
        named = model.variables(as_dict=True).items()
    return {
        name: np.array(convert_to_numpy(x)) for name, x in named if not name.startswith("target.")
    }


def record_acting(runner, method="forward_exploration"):
    """A dict that gains each step as it is taken, by policy and then by the bytes of its serial."""
    record = defaultdict(dict)

    def note(policy_id, model, observation, outputs):
        serials = np.reshape(convert_to_numpy(observation["serial"]), (-1, 2))
        logits = np.array(convert_to_numpy(outputs["action_dist_inputs"]))
        weights = weights_now(model)
        for serial, row in zip(serials, logits.reshape(len(serials), -1), strict=True):
            record[policy_id][serial.tobytes()] = Acted(weights, row)

    def note_modules(outputs, batch, **_):
        for policy_id in batch:
            note(policy_id, runner.module[policy_id], batch[policy_id]["obs"], outputs[policy_id])

    def note_module(outputs, batch, **_):
        note(ONLY_POLICY, runner.module, batch["obs"], outputs)

    def watch_policy(policy, policy_id):
        def note_policy(outputs, batch, **_):
            note(policy_id, policy.model, batch["obs"], outputs[2])

        _after(policy, "compute_actions_from_input_dict", note_policy)

    if runner.config.enable_rl_module_and_learner:
        _after(runner.module, method, note_modules if runner.config.is_multi_agent else note_module)
    else:
        runner.foreach_policy(watch_policy)
    return record


def record_learner(learner):
    """From now on `learner.record` gains each pass, by policy. It may be in another process."""
    learner.record = defaultdict(list)
    forward_train = learner.module.forward_train

    def recording(batch, **kwargs):
        modules = {policy_id: learner.module[policy_id].unwrapped() for policy_id in batch}
        weights = {policy_id: weights_now(module) for policy_id, module in modules.items()}
        with torch.no_grad():  # First, since SAC's pass for training moves the normaliser.
            acting = {
                policy_id: module.forward_inference(batch[policy_id])
                for policy_id, module in modules.items()
                if isinstance(learner, SACLearner)
            }
        outputs = forward_train(batch, **kwargs)
        for policy_id, module in modules.items():
            with torch.no_grad():
                both = acting.get(policy_id, {}) | outputs[policy_id]
                found = _of_a_module(module, batch[policy_id], both)
            learner.record[policy_id].append(Learned(weights[policy_id], *found))
        return outputs

    learner.module.forward_train = recording


def record_policy(policy, policy_id):
    """The same on the old stack, whose losses keep their logits to themselves."""
    policy.record = defaultdict(list)
    loss = policy.loss

    def recording(model, distribution_class, batch):
        logits, _ = model(batch)
        logp = distribution_class(logits, model).logp(batch["actions"])
        stored = batch.get("action_logp")
        if stored is None:  # APPO keeps only the logits.
            stored = distribution_class(batch["action_dist_inputs"], model).logp(batch["actions"])
        serials, times = batch["obs"]["serial"], batch["obs"]["time"][:, 0]
        is_real = convert_to_numpy(serials)[:, 0] > 0  # Padding is zeros.
        columns = serials, times, is_real, logits, abs(logp - stored)
        sequences = len(batch["seq_lens"]) if policy.is_recurrent() else len(is_real)
        found = [x.reshape(sequences, -1, *x.shape[1:]) for x in _as_arrays(columns)]
        policy.record[policy_id].append(Learned(weights_now(model), *found))
        return loss(model, distribution_class, batch)

    policy.loss = recording


def take_record(owner):
    record, owner.record = owner.record, defaultdict(list)
    return record


def _of_a_module(module, batch, outputs):
    serials, times = batch["obs"]["serial"], batch["obs"]["time"][..., 0]
    is_real = batch.get("loss_mask", torch.ones_like(times)).bool()
    action_error = torch.zeros_like(times)
    if "action_probs" in outputs:  # SAC, with Discrete actions.
        logits = outputs["action_probs"].log()
    elif "logp_resampled" in outputs:  # SAC, which gives only draws of Box actions.
        logits = outputs["action_dist_inputs"]
    elif "qf_preds" in outputs:  # DQN.
        logits = outputs["qf_preds"]
    else:
        logits = outputs["action_dist_inputs"]
        distribution = module.get_train_action_dist_cls().from_logits(logits)
        if "action_logp" in batch:
            action_error = abs(distribution.logp(batch["actions"]) - batch["action_logp"])
        else:  # Demonstrations, which were greedy.
            greedy = tree.flatten(distribution.to_deterministic().sample())
            for ours, theirs in zip(greedy, tree.flatten(batch["actions"]), strict=True):
                action_error += abs(ours - theirs).reshape(*times.shape, -1).sum(-1)
    found = _as_arrays((serials, times, is_real, logits, action_error))
    return found if module.is_stateful() else [column[:, None] for column in found]


def _as_arrays(tensors):
    return [np.array(convert_to_numpy(tensor)) for tensor in tensors]


def _after(owner, name, note):
    """Have a method call `note` with its result and its arguments."""
    method = getattr(owner, name)

    def noting(*args, **kwargs):
        result = method(*args, **kwargs)
        note(result, *args, **kwargs)
        return result

    setattr(owner, name, noting)
