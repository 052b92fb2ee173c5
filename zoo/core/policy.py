"""A network wired to its spaces: all that the adapters for RLlib's interfaces have in common."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np
import torch
import tree
from gymnasium import spaces
from torch import Tensor, nn
from torch.compiler import is_exporting

from ..layers.inputs import Inputs
from ..layers.tokens import presence
from ..spaces.errors import ZooError
from ..spaces.gates import Gate, idle_action_in
from ..spaces.parts import IntegerPart, Part, Space, observation_parts
from ..spaces.presence import flags_in_tables
from ..spaces.previous import previous_columns, previous_parts
from ..spaces.ranges import Range, flag_range
from ..spaces.tables import Table, tables_in
from .absence import without_absent
from .actions import Actions
from .bad_numbers import BAD_REWARD, DIVERGED, NAN_OUTPUT, Screen, all_finite
from .build_warnings import (
    warn_of_blank_batch_norms,
    warn_of_likely_masks,
    warn_of_unused_methods,
    warn_of_wide_parts,
)
from .constants import constant
from .encoding import encode_all
from .freezing import freeze_layers, frozen_towers, hold_frozen_layers
from .gates import GatedPass, hangs_on_nan, read_gate
from .live import LiveCheck
from .masks import read_mask
from .network import Network, Pass, State
from .normalizer import Normalizer, RunningStatistics, parts_to_normalize
from .pointers import PointerHead
from .ranges import complaint_about, is_outside, ranges_of
from .spec import ModelSpec


class Policy:
    """Builds a network for two spaces, reads its inputs, and finishes its logits."""

    normalizer: Normalizer | None = None
    """It serves a target network too, whose own copy RLlib averages as if it were weights."""
    tables: Sequence[Table] = ()
    observation_parts: Sequence[Part] = ()
    """With the mask's, which are no inputs."""

    def __init__(
        self,
        spec: ModelSpec,
        observation_space: Space,
        action_space: Space,
        extend: Callable[[Network], None] = lambda network: None,
    ) -> None:
        """`extend` may change the network's layers, before any are frozen."""
        self.spec, network_class, options = spec, spec.network_class, spec.options
        parts = self.observation_parts = observation_parts(observation_space)
        self.actions = Actions.of_model(action_space, observation_space, options)
        self.previous_columns = previous_columns(options, action_space)
        if mask := self.actions.mask:
            parts = [part for part in parts if not mask.holds(part.path)]
        _require_distinct_inputs(Inputs(parts), observation_space)
        parts = [
            IntegerPart(part.path, part.space)
            if network_class.reads_integers(part, options)
            else part
            for part in parts
        ]
        if options.free_log_std and not isinstance(action_space, spaces.Box):
            raise ZooError(
                f"free_log_std needs a Box action space, not {action_space}: remove that option."
            )

        inputs = Inputs([*parts, *previous_parts(self.previous_columns)], action_space)
        warn_of_wide_parts(inputs, self.actions)
        warn_of_unused_methods(network_class)
        self.network = network_class(inputs, self.actions.num_outputs, options)
        extend(self.network)
        _require_layers_in_towers(self.network)
        self.tables = tables_in(self.network.modules())
        if not mask:
            warn_of_likely_masks(inputs, self.tables, self.actions)
        if amounts := parts_to_normalize(options.entries_to_normalize(), inputs, self.network):
            _require_no_own_normalizer(self.network)
            self.normalizer = self.network.normalizer = Normalizer(amounts, self.tables)
        self.gate = None
        if options.gate is not None:
            self.gate = Gate(options.gate, observation_space, options.critic_keys)
            _require_gate_is_the_actors(self.gate, self.network)
            if self.gate.function is None:
                flags = flags_in_tables(self.gate.part, self.tables)
                self.gate.present = self.gate.present or flags
            idle_action = idle_action_in(action_space, options.idle_action)
            self.idle_logits = self.actions.logits_for(idle_action, options.normalize_actions)
        warn_of_blank_batch_norms(self.network)
        if options.freeze is not None:
            freeze_layers(self.network, options.freeze)
        hold_frozen_layers(self.network)

    @cached_property
    def screen(self) -> Screen:
        return Screen(self.gate)

    @cached_property
    def float_parts(self) -> list[Part]:
        """The inputs that can hold NaN."""
        inputs = self.network.inputs
        return [
            part for part in inputs if not (part.is_categorical or part.space.dtype == np.uint8)
        ]

    @cached_property
    def ranges(self) -> list[Range]:
        """What each entry may hold that is read as indices or as flags."""
        return ranges_of(self.network, self.tables, self.actions.mask)

    @cached_property
    def live_check(self) -> LiveCheck:
        return LiveCheck(
            self.network, self.actions, self.gate, self.tables, self.ranges, self.observation_parts
        )

    @cached_property
    def _critics_own(self) -> set[str]:
        """The names of the inputs that the actor does not see."""
        network = self.network
        return {part.name for part in network.inputs if part not in network.actor_inputs}

    @cached_property
    def _actors_ranges(self) -> list[Range]:
        """Those that every pass checks."""
        ranges = [allowed for allowed in self.ranges if allowed.suits_any_batch]
        return [allowed for allowed in ranges if allowed.part.name not in self._critics_own]

    @cached_property
    def _critics_ranges(self) -> list[Range]:
        """Those that only a pass for training checks."""
        ranges = [allowed for allowed in self.ranges if allowed.suits_any_batch]
        return [allowed for allowed in ranges if allowed.part.name in self._critics_own]

    def lend_layers(self, adapter: nn.Module) -> None:
        """Make the towers and heads the adapter's own, so that their names have no prefix."""
        for name, layer in self.network.named_children():
            adapter.add_module(name, layer)

    def start(
        self,
        network: Network,
        observation: Any,
        previous: Mapping[str, Any],
        state: State,
        may_go_on: Callable[[], bool] = bool,
    ) -> Pass:
        """A pass through this network, or its target. With memory, a batch has a time axis.

        A bad number or an index out of range that the actor reads is an error, unless
        `may_go_on()`.
        """
        batch_axes = 2 if network.is_recurrent else 1
        x = self.encode(network.inputs, observation, previous, batch_axes)
        decides = read_gate(self.gate, observation, batch_axes) if self.gate else None
        floats = [x[part.name] for part in self.float_parts]
        ranges = self._actors_ranges
        if not is_exporting() and not _is_sound(floats, ranges, observation, batch_axes):
            self._require_in_range(ranges, observation, batch_axes, may_go_on)
            self.screen.require_sure_gate(observation, batch_axes, may_go_on)
            x = self.screen.cleaned(self.network, x, decides, ["actor"], may_go_on)
        return self.pass_over(network, x, state, decides)

    def encode(
        self, parts: Iterable[Part], observation: Any, previous: Mapping[str, Any], batch_axes: int
    ) -> dict[str, Tensor]:
        flags = [table.present for table in self.tables if table.present]
        x = encode_all([*parts, *flags], observation, previous, batch_axes)
        return without_absent(self.tables, x)

    def pass_over(
        self, network: Network, raw: dict[str, Tensor], state: State, decides: Tensor | None = None
    ) -> Pass:
        x = raw if self.normalizer is None else self.normalizer(raw)
        x, state = self.in_own_precision((x, state))
        for table in self.tables:
            if table.holds_links:  # Half precision cannot count nodes.
                x = x | {part.name: raw[part.name] for part in table.parts}
        run = Pass(network, x, state) if decides is None else GatedPass(network, x, state, decides)
        run.raw = raw
        return run

    def moving_statistics(self) -> list[RunningStatistics]:
        """A tower that is wholly frozen holds them all still: it could not follow them."""
        if self.normalizer is None or frozen_towers(self.network):
            return []
        return [own for own in self.normalizer.statistics if not own.is_frozen]

    def publish_statistics(self) -> None:
        """Call it where a batch's training is over."""
        if self.normalizer is not None:
            self.normalizer.publish()

    def require_trainable(
        self,
        observation: Any,
        previous: Mapping[str, Any],
        batch_axes: int,
        returns: list[Tensor],
        may_go_on: Callable[[], bool] = bool,
    ) -> None:
        """Refuse a bad number that would reach a loss with the critic in it.

        `returns` are the rewards, and what has been worked out from them.
        """
        floats = self.encode(self.float_parts, observation, previous, batch_axes)
        numbers, ranges = [*floats.values(), *returns], self._critics_ranges
        if is_exporting() or _is_sound(numbers, ranges, observation, batch_axes):
            return
        self._require_in_range(ranges, observation, batch_axes, may_go_on)
        x = self.encode(self.network.inputs, observation, previous, batch_axes)
        decides = read_gate(self.gate, observation, batch_axes) if self.gate else None
        self.screen.cleaned(self.network, x, decides, ["actor", "critic"], may_go_on)
        if not all(values.isfinite().all() for values in returns):
            # A critic that gives NaN spoils the advantages too.
            self.screen.refuse(DIVERGED if self._has_diverged() else BAD_REWARD, may_go_on)

    def _require_in_range(
        self, ranges: list[Range], observation: Any, batch_axes: int, may_go_on: Callable[[], bool]
    ) -> None:
        if complaint := complaint_about(ranges, observation, batch_axes, has_padding=True):
            self.screen.refuse(complaint, may_go_on)

    def require_legal_action(self, observation: Any) -> None:
        """Raise if one observation from the environment is faulty, or leaves no action."""
        self.live_check.one(observation)

    def finish(self, run: Pass, observation: Any) -> Tensor:
        """The logits, with log-stds clamped and the mask applied. The idle action overrides it."""
        # Half precision cannot hold an illegal action's logit.
        raw, present = run.logits().float(), self.present_actions(run.raw)
        report = partial(self._report_unusual, raw, observation)
        # With a mask or absent rows, `constrained` looks at the logits, and one look is enough.
        if not (self.actions.mask or present or is_exporting()) and raw.isnan().any():
            report()
        logits = self.actions.constrained(raw, observation, present, report)
        if run.decides is not None:
            idle_logits = constant(self.idle_logits, logits.device)
            logits = torch.where(run.decides[..., None], logits, idle_logits)
        if is_exporting():  # A graph cannot raise, so NaN stands for the error.
            is_faulty = self._faulty_rows(raw, run.decides, observation)
            logits = logits.masked_fill(is_faulty[..., None], torch.nan)
        return logits

    def _faulty_rows(self, raw: Tensor, decides: Tensor | None, observation: Any) -> Tensor:
        """Return which rows hold a fault that the mask, the gate or the encoding would hide."""
        is_faulty, batch_axes, mask = raw.isnan().any(dim=-1), raw.dim() - 1, self.actions.mask
        if self.gate and decides is not None:
            is_faulty = (is_faulty & decides) | hangs_on_nan(self.gate, observation, batch_axes)
        ranges = [x for x in self.ranges if x.part.name not in self._critics_own]
        ranges += [flag_range(part) for part in mask.parts] if mask else []
        for allowed in ranges:
            misses = is_outside(allowed, observation, batch_axes, has_padding=False)
            if allowed.part.raw_shape:
                misses = misses.flatten(batch_axes).any(dim=-1)
            is_faulty = is_faulty | misses
        return is_faulty

    @cached_property
    def flagged_choices(self) -> dict[int, tuple[Part, int]]:
        """By factor that points to tokens with flags: those, and its values for each token."""
        head = self.network.policy_head
        flags = {table.entry: table.present for table in self.tables}
        return {
            index: (present, first.each)
            for index, (first, *_) in enumerate(head.spans if isinstance(head, PointerHead) else ())
            if first.entry and (present := flags.get(first.entry))
        }

    def present_actions(self, x: dict[str, Tensor]) -> dict[int, Tensor]:
        found = {}
        for index, (flags, each) in self.flagged_choices.items():
            own = presence(flags, x).repeat_interleave(each, dim=-1)
            rest = self.actions.factors[index].width - own.shape[-1]
            found[index] = nn.functional.pad(own, (0, rest), value=True)
        return found

    def _report_unusual(self, logits: Tensor, observation: Any) -> None:
        """Raise if the logits hold NaN or the weights have diverged, and warn of huge logits."""
        if self._has_diverged():
            raise ZooError(DIVERGED)
        is_nan = logits.isnan().any(dim=-1)
        if not is_nan.any():
            self.screen.warn_once(
                "The logits have grown past a billion, so the policy can hardly learn. Scale the "
                "observation's large numbers with gymnasium.wrappers.TransformObservation."
            )
            return
        if mask := self.actions.mask:  # An empty one marks a row that RLlib has made up.
            is_nan = is_nan & read_mask(mask, observation, is_nan.dim()).any(dim=-1)
        if is_nan.any():
            raise ZooError(NAN_OUTPUT)

    def _has_diverged(self) -> bool:
        return not all(parameter.isfinite().all() for parameter in self.network.parameters())

    @cached_property
    def _some_parameter(self) -> Tensor:
        return next(chain(self.network.policy_head.parameters(), self.network.parameters()))

    def in_own_precision(self, tensors: Any) -> Any:
        """For a model after `half()` or `double()`."""
        dtype = self._some_parameter.dtype
        if dtype == torch.float32:
            return tensors
        return tree.map_structure(lambda x: x.to(dtype) if x.is_floating_point() else x, tensors)


def _is_sound(floats: list[Tensor], ranges: list[Range], observation: Any, batch_axes: int) -> bool:
    """Return whether the floats are finite and the indices in range, with one wait for a GPU."""
    misses = (is_outside(x, observation, batch_axes, has_padding=True) for x in ranges)
    return all_finite([*floats, *(torch.where(flags, torch.nan, 0.0) for flags in misses)])


def _require_gate_is_the_actors(gate: Gate, network: Network) -> None:
    hidden = [part.name for part in network.inputs if part not in network.actor_inputs]
    if gate.function is None and gate.part.name in hidden:
        raise ZooError(
            f"The gate reads {gate.part.name!r}, which critic_keys hides from the actor. Take it "
            "out of one of them."
        )


def _require_distinct_inputs(inputs: Inputs, space: Space) -> None:
    if not inputs.size:
        raise ZooError(
            f"The observation {space} leaves the network nothing to read: a mask is never an "
            "input. Add an entry that describes the state."
        )
    [(name, count)] = Counter(part.name for part in inputs).most_common(1)
    if count > 1:
        raise ZooError(f"Two observation entries have the path {name!r}: rename one of them.")


def _require_layers_in_towers(network: Network) -> None:
    strays = [name for name in network.state_dict() if "." not in name]
    if strays:
        raise ZooError(
            f"{type(network).__name__} holds {strays} itself, where RLlib would neither train nor "
            "save them. Move them into a tower."
        )


def _require_no_own_normalizer(network: Network) -> None:
    if hasattr(network, "normalizer"):
        raise ZooError(
            f"normalize_observations needs the name `normalizer`, which {type(network).__name__} "
            "has taken. Rename that attribute."
        )
