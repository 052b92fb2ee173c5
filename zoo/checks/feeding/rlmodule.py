"""How the default stack's env runner and learner feed an RLModule."""

import inspect
import re
import traceback
from contextlib import suppress
from functools import cached_property
from typing import Any

import torch
import tree
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import QNetAPI, TargetNetworkAPI, ValueFunctionAPI
from ray.rllib.utils.torch_utils import convert_to_torch_tensor
from torch import Tensor, nn

from ...rllib.common.adapter import zoo_policy_of
from ...spaces.actions import ActionLayout
from ...spaces.parts import walk
from ...spaces.previous import PREV_ACTIONS, PREV_REWARDS
from ..modes import seed_everything
from ..samples import Steps, pad, select
from ..source import users_classes
from ..subjects import (
    NOT_ACTING,
    NOT_TRAINED,
    Batch,
    Choices,
    Features,
    Outputs,
    Subject,
    by_step,
    require_tensor,
    shape_of,
)

LOGITS = Columns.ACTION_DIST_INPUTS

_MEANT_AS_LOGITS = re.compile("logit|action|dist|prob|policy|^pi$", re.IGNORECASE)
_OF_A_CRITIC = re.compile("value|vf|embedding|state_out", re.IGNORECASE)
# No connector and no other module supplies these. Most are the old stack's names.
_MISTAKEN_COLUMNS = re.compile(r"obs_flat|observations?|states?|state_in_\d+|is_training")
_LEARNERS_COLUMNS = {
    Columns.ACTIONS,
    Columns.LOSS_MASK,
    Columns.NEXT_OBS,
    Columns.REWARDS,
    Columns.SEQ_LENS,
    Columns.STATE_IN,
}


class MissingColumnError(KeyError):
    pass


class _Columns(dict[str, Any]):
    def __missing__(self, key: str) -> Any:
        raise MissingColumnError(key)


class ModuleSubject(Subject):
    last_outputs: Batch
    """All that the last training pass gave."""

    @property
    def is_stateful(self) -> bool:
        return self.model.is_stateful()

    @property
    def has_critic(self) -> bool:
        # A stock module that is for inference only has the method, but no layers for it.
        is_whole = not self.model.inference_only or zoo_policy_of(self.model) is not None
        return super().has_critic and is_whole and isinstance(self.model, ValueFunctionAPI)

    def batch_shape(self, rows: int, time: int) -> tuple[int, ...]:
        return (rows, time) if self.is_stateful else super().batch_shape(rows, time)

    def batch(self, steps: Steps, state: Any = None, lengths: Any = None) -> Batch:
        return _Columns(super().batch(steps, state, lengths))

    def training_time(self, time: int) -> int:
        return max(time, self.max_seq_len) if self.is_stateful else time

    def training_batch(self, steps: Steps, state: Any = None, lengths: Any = None) -> Batch:
        rows, time = shape_of(steps)
        if Columns.ACTIONS not in steps:
            steps = self._some_record(rows, time) | steps
        padded = pad(steps, self.training_time(time))
        return self._for_learner(self.batch(padded, state, lengths or [time] * rows))

    def act(self, steps: Steps, state: Any = None, seed: int = 0) -> Outputs:
        """Sample as an env runner does, and add the values for PPO's advantages."""
        outputs = super().act(steps, state, seed)
        if not self.has_critic:
            return outputs
        batch, (rows, time) = self.training_batch(steps, state), shape_of(steps)
        self._set_mode(training=False)
        seed_everything(seed)
        with torch.no_grad():
            found = Features(None, self.compute_values(batch), None)
        values = by_step(found, (rows, self.training_time(time))).values
        return outputs._replace(values=None if values is None else values[:, :time])

    def call(self, batch: Batch, training: bool) -> Outputs:
        """Run a batch in PPO's order, which asks for the values before any forward pass."""
        self._set_mode(training)
        given = self._for_learner(batch if training else select(batch, ...))
        with torch.no_grad():
            values = self.compute_values(given) if self.has_critic else None
        if not training:
            return self.infer(batch)._replace(values=values)
        with torch.enable_grad():
            outputs = self.last_outputs = self.model.forward_train(batch)
            found = self._outputs(outputs, training=True)
            if self.has_critic:
                values = self.compute_values(batch, outputs.get(Columns.EMBEDDINGS))
        return found._replace(values=values)

    def compute_values(self, *arguments: Any) -> Tensor:
        batch, *embeddings = arguments
        keywords = {"embeddings": embeddings[0]} if embeddings else {}
        return require_tensor("the values", self.model.compute_values(batch, **keywords))

    def infer(self, batch: Batch, explore: bool = False) -> Outputs:
        return self._outputs(self._forward(batch, explore))

    def infer_and_draw(self, batch: Batch) -> tuple[Outputs, Batch]:
        leading = tree.flatten(batch[Columns.OBS])[0].shape[: 1 + self.is_stateful]
        outputs = self._forward(batch, explore=True)
        found = self._outputs(outputs)
        found = found._replace(logits=select(found.logits, ...))
        recorded = {key: x for key, x in outputs.items() if key != Columns.STATE_OUT}
        if LOGITS in outputs and Columns.ACTIONS not in outputs:
            # The very tensor that is recorded, as in RLlib: a distribution may change it.
            actions, logp = self.sample_actions(outputs[LOGITS])
            recorded = {Columns.ACTIONS: actions, Columns.ACTION_LOGP: logp} | recorded
        recorded = convert_to_torch_tensor(recorded)
        return found, {key: x for key, x in recorded.items() if _has_rows(x, leading)}

    def draws_its_actions(self) -> bool:
        return Columns.ACTIONS in self.explored_columns()

    def explored_columns(self) -> list[str]:
        return list(self._forward(self.batch(self.sample(time=1)), explore=True))

    def distribution(self, logits: Any, training: bool = True) -> Any:
        module = self.model
        choose = (
            module.get_train_action_dist_cls if training else module.get_exploration_action_dist_cls
        )
        return choose().from_logits(logits)

    def sample_actions(self, logits: Tensor, greedy: bool = False) -> tuple[Any, Tensor]:
        if greedy:
            distribution = self.model.get_inference_action_dist_cls().from_logits(logits)
            distribution = distribution.to_deterministic()
        else:
            distribution = self.distribution(logits, training=False)
        actions = distribution.sample()
        return actions, distribution.logp(actions)

    @property
    def has_own_distribution(self) -> bool:
        return bool(self._own_distribution_classes())

    def num_outputs(self) -> int | None:
        # RLlib never asks this of a distribution, so an inherited answer may be out of date.
        defined = {name for cls in self._own_distribution_classes() for name in vars(cls)}
        if "from_logits" in defined and "required_input_dim" not in defined:
            return None
        space = self.model.action_space
        with suppress(Exception):  # Only some distributions can say.
            return int(self.model.get_train_action_dist_cls().required_input_dim(space))
        return None if defined else ActionLayout(space, check=False).num_outputs

    def excuse(self, error: Exception) -> str | None:
        if isinstance(error, MissingColumnError) and self._comes_from_elsewhere(error.args[0]):
            return f"it reads the column {error}, which a connector or another module must supply"
        if not isinstance(error, NotImplementedError) or self._needs_a_learner:
            return None
        # A module that serves only one side says so from its own method, and not from a layer's.
        raiser = traceback.extract_tb(error.__traceback__)[-1]
        if not re.fullmatch("_?forward(_train|_inference|_exploration)?", raiser.name):
            return None
        methods = (vars(cls).get(raiser.name) for cls in type(self.model).__mro__)
        if any(_has_line(method, raiser.filename, raiser.lineno) for method in methods if method):
            return NOT_TRAINED if raiser.name.endswith("train") else NOT_ACTING
        return None

    @property
    def _needs_a_learner(self) -> bool:
        return isinstance(self.model, ValueFunctionAPI | QNetAPI)

    def _comes_from_elsewhere(self, column: Any) -> bool:
        entries = {path[-1] for path, _ in walk(self.observation_space) if path}
        is_mistaken = _MISTAKEN_COLUMNS.fullmatch(str(column)) or column in _LEARNERS_COLUMNS
        return not (is_mistaken or column in entries or column in self._made_in_training)

    @cached_property
    def _made_in_training(self) -> set[str]:
        """Name the columns that come too late for PPO's first call of the critic."""
        with suppress(Exception), torch.no_grad():
            batch = self.training_batch(self.sample())
            return {*self.model.forward_train(batch), *batch}
        return set()

    def _own_distribution_classes(self) -> list[type]:
        with suppress(ValueError, NotImplementedError):  # It has none.
            return users_classes(self.model.get_train_action_dist_cls())
        return []

    def _set_mode(self, training: bool) -> None:
        if isinstance(self.model, nn.Module):
            self.model.train(training)

    @torch.no_grad()
    def _forward(self, batch: Batch, explore: bool) -> Any:
        self._set_mode(training=False)
        if explore:
            return self.model.forward_exploration(batch, t=0)
        return self.model.forward_inference(batch)

    @cached_property
    def _records(self) -> dict[tuple[int, int], Steps]:
        return {}

    def _some_record(self, rows: int, time: int) -> Steps:
        """Return the columns that exploration adds to some steps.

        A module that cannot act adds none.
        """
        if (rows, time) not in self._records:
            self._records[rows, time] = {}
            with suppress(Exception):
                self._records[rows, time] = self.explore(self.sample(rows, time))[1]
        return self._records[rows, time]

    def _for_learner(self, batch: Batch) -> Batch:
        """Add the other columns of a training batch, in place."""
        rewards = batch[PREV_REWARDS]
        is_real = torch.ones_like(rewards, dtype=torch.bool)
        columns = {
            Columns.NEXT_OBS: select(batch[Columns.OBS], [*range(1, len(rewards)), 0]),
            **dict.fromkeys([Columns.REWARDS, Columns.ADVANTAGES, Columns.VALUE_TARGETS], rewards),
            **dict.fromkeys([Columns.TERMINATEDS, Columns.TRUNCATEDS], ~is_real),
        }
        if PREV_ACTIONS in batch:
            columns[Columns.ACTIONS] = batch[PREV_ACTIONS]
        if self.is_stateful:
            lengths = batch.setdefault(Columns.SEQ_LENS, is_real.sum(1, dtype=torch.int32))
            is_real = is_real.cumsum(1) <= lengths[:, None]
            columns[Columns.NEXT_STATE_IN] = batch[Columns.STATE_IN]
        for column, value in (columns | {Columns.LOSS_MASK: is_real}).items():
            if column not in batch:
                batch[column] = select(value, ...)
        return batch

    def _outputs(self, outputs: Any, training: bool = False) -> Outputs:
        if not isinstance(outputs, dict):
            raise TypeError(f"a forward method gave a {type(outputs).__name__}, and not a dict")
        state = outputs.get(Columns.STATE_OUT, {})
        others = {key: x for key, x in outputs.items() if key != Columns.STATE_OUT}
        if training and isinstance(self.model, QNetAPI):
            return Features(None, None, state)
        if LOGITS in outputs:
            return Outputs(require_tensor("the logits", outputs[LOGITS]), None, state)
        if Columns.ACTIONS in outputs and not (training and self._needs_a_learner):
            return Choices(_side_by_side(outputs[Columns.ACTIONS]), None, state)
        if self._is_meant_as_a_policy(list(map(str, others)), training):
            raise ValueError(f"a forward method gave {[*outputs]}, and no 'action_dist_inputs'")
        tensors = [x for x in tree.flatten(others) if isinstance(x, Tensor) and x.dim()]
        return Features(None if training or not tensors else _side_by_side(tensors), None, state)

    def _is_meant_as_a_policy(self, keys: list[str], training: bool) -> bool:
        """Return whether it should give logits, unlike an encoder or a critic on its own."""
        is_misnamed = any(map(_MEANT_AS_LOGITS.search, keys))
        if training:  # Without a critic, a learner of the user's own decides what it needs.
            return self._needs_a_learner and (is_misnamed or LOGITS in self.explored_columns())
        if is_misnamed or isinstance(self.model, QNetAPI):
            return True
        if isinstance(self.model, ValueFunctionAPI):
            defined = {name for cls in users_classes(type(self.model)) for name in vars(cls)}
            return "forward" in defined or not all(map(_OF_A_CRITIC.search, keys))
        return not keys


def _side_by_side(nested: Any) -> Tensor:
    tensors = [torch.as_tensor(x).float() for x in tree.flatten(nested)]
    rows = len(tensors[0])
    return torch.cat([x.reshape(rows, -1) for x in tensors if len(x) == rows], dim=1)


def _has_rows(nested: Any, leading: torch.Size) -> bool:
    leaves = tree.flatten(nested)
    return all(isinstance(x, Tensor) and x.shape[: len(leading)] == leading for x in leaves)


def target_modules(model: Any) -> set[nn.Module]:
    """Return all the layers of a module's target networks."""
    if isinstance(model, TargetNetworkAPI):
        with suppress(AttributeError):  # Only a learner makes them.
            return {m for _, target in model.get_target_network_pairs() for m in target.modules()}
    return set()


def _has_line(function: Any, file: str, line: int | None) -> bool:
    code = inspect.unwrap(function).__code__
    return code.co_filename == file and any(line == number for *_, number in code.co_lines())
