"""One view of a model under test, whatever its interface.

Tensors are torch's, except where a method says that they are native: of the model's framework.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any, NamedTuple

import torch
import tree
from ray.rllib.core.columns import Columns
from ray.rllib.utils.torch_utils import convert_to_torch_tensor
from torch import Tensor

from ..rllib.common.adapter import zoo_policy_of
from ..spaces.actions import ActionLayout
from ..spaces.flat_actions import require_flat
from ..spaces.masks import Mask, find_mask, mask_entries
from ..spaces.parts import Space
from .modes import evaluation_mode, seed_everything
from .report import IN_THE_WAY, NotCheckedError
from .samples import Steps, fixed_size, join, sample_steps, select

ROWS, TIME = 3, 4
NOT_ACTING, NOT_TRAINED = "it is not meant to act", "it is not meant to be trained"

Batch = dict[str, Any]


class Outputs(NamedTuple):
    logits: Any
    values: Any
    """None without a critic."""
    state: Any


class Choices(Outputs):
    """The outputs of a model that gives the actions themselves in the place of logits."""


class Features(Outputs):
    """The outputs of a model that gives no logits, but such as an embedding or Q values."""


def has_logits(outputs: Outputs) -> bool:
    return not isinstance(outputs, Choices | Features)


class Subject(ABC):
    is_modelv2, framework = False, "torch"
    builder: Any = None
    # `survey` settles these before any rule is applied, and no rule changes them.
    critic_error: Exception | None = None
    """With one, the critic is left out, so that the actor can still be checked."""
    explores_for_logits = False
    """Whether only exploration gives logits, and inference gives actions."""
    is_trained = True
    is_policy = True
    """An encoder is none, for example."""
    is_repeatable = True
    """Whether the same input and seed give the same output."""
    is_noisy = False
    """Whether another seed gives another."""
    late_weights: tuple[str, ...] = ()

    def __init__(self, model: Any, observation_space: Space, mask_key: str | None) -> None:
        self.model = model
        self.observation_space = observation_space
        self.notes: list[str] = []
        self._mask_key = mask_key
        self._samples: dict[tuple[int, int, int], Steps] = {}

    @cached_property
    def actions(self) -> ActionLayout:
        if policy := zoo_policy_of(self.model):
            return policy.actions
        require_flat(self.model.action_space)
        return ActionLayout(self.model.action_space)

    @cached_property
    def mask(self) -> Mask | None:
        if policy := zoo_policy_of(self.model):
            return policy.actions.mask
        try:
            if self._mask_key or mask_entries(self.observation_space, None):
                return find_mask(self.observation_space, self._mask_key, self.actions)
        except ValueError as error:
            self.notes.append(f"The mask is not checked. {error}")
        return None

    @property
    def has_critic(self) -> bool:
        return self.critic_error is None

    @property
    def is_stateful(self) -> bool:
        return bool(tree.flatten(self.model.get_initial_state()))

    @property
    def has_plain_state(self) -> bool:
        """Whether each step reads just the state that the one before gave."""
        return self.is_stateful

    @property
    def max_seq_len(self) -> int:
        return int(self.model.model_config["max_seq_len"])

    @property
    def time(self) -> int:
        """The usual length of a sample."""
        return min(TIME, self.max_seq_len) if self.is_stateful else TIME

    def hold_gate_open(self) -> None:
        """Have every step decide. Random observations might never open the gate."""
        if (policy := zoo_policy_of(self.model)) and policy.gate:
            policy.gate.is_held_open = True

    def hold_statistics(self) -> None:
        """Freeze the normaliser, since the rules compare one pass with another."""
        policy = zoo_policy_of(self.model)
        for statistics in policy.moving_statistics() if policy else []:
            statistics.is_frozen = True
            statistics.count += 1

    def sample(self, rows: int = ROWS, time: int | None = None, seed: int = 0) -> Steps:
        """Return a new copy of some random steps, which the caller may change."""
        time = time or self.time
        if (rows, time, seed) not in self._samples:
            spaces = fixed_size(self.observation_space), self.model.action_space
            self._samples[rows, time, seed] = sample_steps(*spaces, self.mask, (rows, time), seed)
        return select(self._samples[rows, time, seed], ...)

    def short_sample(self, seed: int = 0) -> Steps:
        """Return few steps: with memory each costs a call, and two bring the state into play."""
        return self.sample(time=min(2, self.time) if self.is_stateful else None, seed=seed)

    def initial_state(self, rows: int) -> Any:
        state = convert_to_torch_tensor(self.model.get_initial_state())
        return tree.map_structure(lambda tensor: torch.stack([tensor.detach()] * rows), state)

    def batch(self, steps: Steps, state: Any = None, lengths: Any = None) -> Batch:
        """Return a new batch of these steps."""
        rows, time = shape_of(steps)
        shape = self.batch_shape(rows, time)
        batch = tree.map_structure(lambda tensor: tensor.reshape(shape + tensor.shape[2:]), steps)
        if self.is_stateful:
            batch[Columns.STATE_IN] = state or self.initial_state(rows)
            if lengths:
                batch[Columns.SEQ_LENS] = torch.tensor(lengths, dtype=torch.int32)
        return select(batch, ...)

    def dummy_batch(self) -> Batch:
        batch = self.batch(self.sample(ROWS, 1))
        batch[Columns.OBS] = tree.map_structure(torch.zeros_like, batch[Columns.OBS])
        return batch

    def batch_shape(self, rows: int, time: int) -> tuple[int, ...]:
        """Return the leading axes of the model's inputs and outputs."""
        return (rows * time,)

    def training_batch(self, steps: Steps, state: Any = None, lengths: Any = None) -> Batch:
        """Return a learner's batch. Steps that `explore` did not give get others' actions."""
        return self.batch(steps, state, lengths)

    def training_time(self, time: int) -> int:
        """Return the length to which RLlib pads sequences of this one."""
        return time

    def run(
        self, steps: Steps, state: Any = None, lengths: Any = None, training: bool = False
    ) -> Outputs:
        """Call the model once on all the steps. Logits and values come as `[rows, time, n]`."""
        torch.default_generator.manual_seed(0)
        outputs = self.call(self.batch(steps, state, lengths), training)
        return by_step(outputs, shape_of(steps))

    def act(self, steps: Steps, state: Any = None, seed: int = 0) -> Outputs:
        """Return what RLlib gets for these steps before it trains on them, shaped as by `run`."""
        return self.step_through(steps, state, self.explores_for_logits, seed)

    def step_through(
        self, steps: Steps, state: Any = None, explore: bool = False, seed: int = 0
    ) -> Outputs:
        """Return what an env runner gets for these steps. The seed decides any noise."""
        return self._walk(steps, state, seed, lambda batch: (self.infer(batch, explore), {}))[0]

    def explore(self, steps: Steps, state: Any = None, seed: int = 0) -> tuple[Outputs, Steps]:
        """Sample, and also return the steps with all that an env runner records."""
        outputs, recorded = self._walk(steps, state, seed, self.infer_and_draw)
        return outputs, steps | recorded

    def train(self, steps: Steps, state: Any = None, lengths: Any = None, seed: int = 0) -> Outputs:
        """Return what a learner's loss gets, shaped as by `run`."""
        batch, (rows, time) = self.training_batch(steps, state, lengths), shape_of(steps)
        seed_everything(seed)
        outputs = by_step(self.call(batch, training=True), (rows, self.training_time(time)))
        logits, values = (None if x is None else x[:, :time] for x in outputs[:2])
        return outputs._replace(logits=logits, values=values)

    def _walk(
        self, steps: Steps, state: Any, seed: int, call: Callable[[Batch], tuple[Outputs, Batch]]
    ) -> tuple[Outputs, Steps]:
        """Call the model on the steps, one at a time if it has memory."""
        rows, time = shape_of(steps)
        stride = 1 if self.is_stateful else time
        axes, parts = len(self.batch_shape(rows, stride)), []
        seed_everything(seed)
        for start in range(0, time, stride):
            piece = select(steps, (slice(None), slice(start, start + stride)))
            outputs, recorded = call(self.batch(piece, state))
            outputs = by_step(outputs, (rows, stride))
            # A state of the wrong shape is one fault, and need not stop every rule.
            if self.has_plain_state and shapes(outputs.state) == shapes(self.initial_state(rows)):
                state = convert_to_torch_tensor(outputs.state)
            recorded = tree.map_structure(
                lambda x: x.detach().reshape(rows, stride, *x.shape[axes:]), recorded
            )
            parts.append((outputs.logits, outputs.values, recorded))
        logits, values, recorded = join(parts)
        return outputs._replace(logits=logits, values=values), recorded

    def in_evaluation(self, everything: bool = True) -> AbstractContextManager[None]:
        """Hold all layers in evaluation mode, or else only dropout and batch norm."""
        return evaluation_mode(self.model, everything)

    def native(self, nested: Any) -> Any:
        return nested

    def to_torch(self, nested: Any) -> Any:
        return nested

    def gradient(self, function: Callable[[Any], Any], inputs: Any, weights: Tensor) -> Any:
        """Return the gradient of a function's weighted sum, with 0 where none arrives."""
        leaves = tree.map_structure(lambda x: x.detach().clone().requires_grad_(), inputs)
        flat, result = tree.flatten(leaves), function(select(leaves, ...))
        if not result.requires_grad:
            return tree.map_structure(torch.zeros_like, inputs)
        total = (result.flatten() * weights.flatten()).sum()
        found = torch.autograd.grad(total, flat, allow_unused=True, materialize_grads=True)
        return tree.unflatten_as(inputs, found)

    def call_natively(self, batch: Batch, training: bool) -> Outputs:
        return self.call(batch, training)

    def warm_up(self) -> None:  # noqa: B027
        """Do whatever RLlib does with a new model before it loads weights."""

    def call_traced(self, batch: Batch) -> None:  # noqa: B027
        """Run a batch in a traced graph, in a framework whose models RLlib traces."""

    def excuse(self, error: Exception) -> str | None:
        """Say why an error from the model is no fault of it, if it is none."""
        return None

    @abstractmethod
    def call(self, batch: Batch, training: bool) -> Outputs:
        """Return the outputs, as the model gives them, with the values."""

    @abstractmethod
    def infer(self, batch: Batch, explore: bool = False) -> Outputs:
        """Call the model as an env runner does."""

    @abstractmethod
    def infer_and_draw(self, batch: Batch) -> tuple[Outputs, Batch]:
        """Call the model as an exploring env runner does, and add the columns that it records."""

    @abstractmethod
    def compute_values(self, *arguments: Any) -> Any:
        """Return the values. Every call of the critic passes through here."""

    @abstractmethod
    def distribution(self, logits: Any, training: bool = True) -> Any:
        """Return RLlib's action distribution for these native logits."""

    @abstractmethod
    def sample_actions(self, logits: Tensor, greedy: bool = False) -> tuple[Any, Tensor]:
        """Sample actions and their log-probabilities, in the form of a training batch."""

    @property
    @abstractmethod
    def has_own_distribution(self) -> bool:
        """Whether the model has a distribution of its own, so its logits may mean anything."""

    @abstractmethod
    def num_outputs(self) -> int | None:
        """Return how many logits the distribution takes, if it says."""


def shape_of(steps: Steps) -> tuple[int, ...]:
    return tuple(tree.flatten(steps)[0].shape[:2])


def named(state: Any) -> dict[str, Any]:
    return {"/".join(map(str, path)): tensor for path, tensor in tree.flatten_with_path(state)}


def shapes(state: Any) -> dict[str, list[int]]:
    return {name: list(getattr(x, "shape", ())) for name, x in named(state).items()}


def require_tensor(what: str, value: Any) -> Tensor:
    if not isinstance(value, Tensor):
        raise TypeError(f"{what} are {type(value).__name__}, and not a tensor")
    return value


def by_step(outputs: Outputs, shape: tuple[int, ...]) -> Outputs:
    """Reshape outputs by step. Those that do not fit are left to the rule about shapes."""
    logits, values = (
        None if x is None or x.numel() % math.prod(shape) else x.reshape(*shape, -1)
        for x in outputs[:2]
    )
    if logits is None and has_logits(outputs):
        raise NotCheckedError(IN_THE_WAY)
    return outputs._replace(logits=logits, values=values)
