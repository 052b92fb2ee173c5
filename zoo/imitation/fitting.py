"""Fits a policy to examples by maximum likelihood, until the held-out ones stop gaining."""

import copy
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
import tree
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..core.freezing import hold_frozen_layers
from ..core.policy import Policy, Step
from ..spaces.flat_actions import is_continuous
from ..spaces.parts import nest
from .examples import Examples

_BATCH, _FEWEST_BATCHES = 128, 20
_LEAST_GAIN = 1e-3
"""In nats a step."""
_PATIENCE = 4
"""Rounds without that gain, after which the learning rate falls. The third time, it stops."""
_FALLS, _FALL = 3, 0.3
_SPREAD = 0.2
"""The least standard deviation that a clone learns, in the model's units. It leaves the means as
they are. One that is as sure as its expert could not explore, and PPO's first steps would wreck it.
"""


class Fit(NamedTuple):
    """How well a policy predicts steps that it has not been trained on."""

    steps: int
    agreement: float | None
    """The share of the discrete choices that its greedy action gets right."""
    explained: float | None
    """The share of the continuous actions' variance that it explains."""

    def __str__(self) -> str:
        parts = []
        if self.agreement is not None:
            parts.append(f"makes the same choice in {self.agreement:.1%} of the cases")
        if self.explained is not None:
            parts.append(f"explains {self.explained:.1%} of the actions' variance")
        return f"On {self.steps:,} held-out steps, the clone {' and '.join(parts)}."


def fit(policy: Policy, examples: Examples, held_out: float, lr: float, bar: Any) -> Fit:
    """Train the policy in place, and leave it with its best weights. `bar` has the most rounds."""
    network, (training, validation) = policy.network, _split(policy, examples, held_out)
    network.train()
    for step, _, is_real in _steps(policy, examples, training):
        policy.learn_from(step, {}, is_real)  # The normaliser's statistics.
    for statistics in policy.moving_statistics():
        statistics.settle()
    optimizer = torch.optim.Adam([x for x in network.parameters() if x.requires_grad], lr)
    best, best_weights, stale = math.inf, copy.deepcopy(network.state_dict()), 0
    for _ in bar:
        _train(policy, examples, training, optimizer)
        loss = _held_out_loss(policy, examples, validation)
        stale = 0 if loss < best - _LEAST_GAIN else stale + 1
        if loss < best:
            best, best_weights = loss, copy.deepcopy(network.state_dict())
        bar.set_postfix_str(f"held-out loss {best:.3g}", refresh=False)
        if stale == _PATIENCE:
            stale, optimizer.param_groups[0]["lr"] = 0, optimizer.param_groups[0]["lr"] * _FALL
            if optimizer.param_groups[0]["lr"] < 1.01 * lr * _FALL**_FALLS:
                break
    network.load_state_dict(best_weights)
    return _measure(policy, examples, validation)


def _split(
    policy: Policy, examples: Examples, held_out: float
) -> tuple[list[Tensor], list[Tensor]]:
    """Return the rows to train on and to hold out, in runs that a memory has to read in order."""
    rows = torch.arange(len(examples))
    runs = [*torch.split(rows, examples.lengths if policy.is_recurrent else 1)]
    if len(runs) == 1:  # The end of the one episode is held out.
        runs = [*rows.tensor_split([len(rows) - math.ceil(held_out * len(rows))])]
        if not len(runs[0]):
            raise ValueError("It takes at least two steps, since some are held out. Give more.")
        return runs[:1], runs[1:]
    runs = [runs[index] for index in torch.randperm(len(runs))]
    count = min(math.ceil(held_out * len(runs)), len(runs) - 1)
    return runs[count:], runs[:count]


def _steps(
    policy: Policy, examples: Examples, runs: list[Tensor]
) -> Iterator[tuple[Step, Any, Tensor]]:
    """Yield each minibatch's step, its actions, and which of its rows ask for a decision.

    A memory goes through whole episodes, `max_seq_len` steps at a time.
    """
    length = policy.spec.options.max_seq_len if policy.is_recurrent else 1
    for picks in torch.split(torch.randperm(len(runs)), max(_BATCH // length, 1)):
        padded, state = pad_sequence([runs[i] for i in picks.tolist()], True, -1), None
        for rows in torch.split(padded, length, 1) if policy.is_recurrent else [padded.flatten()]:
            step = examples.step(policy, rows, state)
            counts = rows >= 0 if step.decides is None else (rows >= 0) & step.decides
            state = tree.map_structure(Tensor.detach, step.next_state())
            if counts.any():
                yield step, examples.actions_at(rows), counts


def _losses(policy: Policy, step: Step, actions: Any, counts: Tensor) -> Tensor:
    """Return each step's negative log-likelihood, with a continuous action blurred by `_SPREAD`."""
    layout = policy.actions
    distribution = layout.distribution(step.logits())
    if layout.bounds or not layout.gaussians:  # A Beta's bounds would cut the blur off.
        return -distribution.log_prob(actions)[counts]
    blurred = (
        nest(
            layout.space,
            (x.pick(actions) + shift * is_continuous(x.space) for x in layout.given_parts),
        )
        for shift in (-_SPREAD, _SPREAD)
    )
    return -torch.stack([*map(distribution.log_prob, blurred)]).mean(0)[counts]


def _train(policy: Policy, examples: Examples, runs: list[Tensor], optimizer: Any) -> None:
    """Go through the examples once, or more often if they are few."""
    hold_frozen_layers(policy.network.train())
    for _ in range(math.ceil(_FEWEST_BATCHES * _BATCH / max(sum(map(len, runs)), _BATCH))):
        for batch in _steps(policy, examples, runs):
            optimizer.zero_grad()
            _losses(policy, *batch).mean().backward()  # type: ignore[no-untyped-call]
            torch.nn.utils.clip_grad_norm_(policy.network.parameters(), 1.0)
            optimizer.step()


@torch.no_grad()
def _held_out_loss(policy: Policy, examples: Examples, runs: list[Tensor]) -> float:
    policy.network.eval()
    losses = [_losses(policy, *batch) for batch in _steps(policy, examples, runs)]
    if not losses:
        raise ValueError("The gate is shut on all the held-out steps. Give more that it opens for.")
    return float(torch.cat(losses).mean())


@torch.no_grad()
def _measure(policy: Policy, examples: Examples, runs: list[Tensor]) -> Fit:
    layout, batches = policy.actions, []
    for step, actions, counts in _steps(policy, examples, runs):
        greedy = layout.distribution(step.logits()).mode()
        both = torch.stack([_flat(policy, x, counts) for x in (actions, greedy)])
        batches.append(both)
    taken, greedy = torch.cat(batches, dim=1)
    kinds = [is_continuous(x.space) for x in layout.given_parts for _ in range(x.raw_size)]
    is_number = torch.tensor(kinds)
    agreement = explained = None
    if not is_number.all():
        agreement = float((taken == greedy)[:, ~is_number].double().mean())
    if is_number.any():
        errors, spread = (taken - greedy)[:, is_number], (taken - taken.mean(0))[:, is_number]
        explained = max(
            1 - float(errors.square().sum() / spread.square().sum().clamp(min=1e-12)), 0
        )
    return Fit(len(taken), agreement, explained)


def _flat(policy: Policy, actions: Any, counts: Tensor) -> Tensor:
    columns = [part.pick(actions)[counts].double() for part in policy.actions.given_parts]
    return torch.cat([x.reshape(len(x), -1) for x in columns], dim=1)
