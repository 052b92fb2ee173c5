"""A network wired to its spaces: all that the adapters for RLlib's interfaces have in common."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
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
from ..spaces.gates import Gate, idle_action_in
from ..spaces.masks import Mask
from ..spaces.parts import IntegerPart, Part, Space, observation_parts
from ..spaces.previous import previous_columns, previous_parts
from ..spaces.tables import Table, tables_in
from .absence import without_absent
from .actions import Actions
from .bad_numbers import BAD_REWARD, Screen, all_finite
from .build_warnings import (
    warn_of_blank_batch_norms,
    warn_of_likely_masks,
    warn_of_unused_methods,
    warn_of_wide_parts,
)
from .constants import constant
from .encoding import encode_all
from .freezing import freeze_layers, frozen_towers, hold_frozen_layers
from .gates import GatedPass, needs_decision, read_gate
from .network import Network, Pass, State
from .normalizer import Normalizer, RunningStatistics, parts_to_normalize
from .options import Options
from .pointers import PointerHead


class Wiring:
    """Builds a network for two spaces, reads its inputs, and finishes its logits."""

    normalizer: Normalizer | None = None
    """It serves a target network too, whose own copy RLlib averages as if it were weights."""
    tables: Sequence[Table] = ()

    def __init__(
        self,
        network_class: type[Network],
        observation_space: Space,
        action_space: Space,
        options: Options,
        extend: Callable[[Network], None] = lambda network: None,
    ) -> None:
        """`extend` may change the network's layers, before any are frozen."""
        parts = observation_parts(observation_space)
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
            raise ValueError(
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

        A bad number that the actor reads is an error, unless `may_go_on()`.
        """
        batch_axes = 2 if network.is_recurrent else 1
        x = self.encode(network.inputs, observation, previous, batch_axes)
        decides = read_gate(self.gate, observation, batch_axes) if self.gate else None
        if not is_exporting() and not all_finite(x[part.name] for part in self.float_parts):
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
        if is_exporting() or all_finite([*floats.values(), *returns]):
            return
        x = self.encode(self.network.inputs, observation, previous, batch_axes)
        decides = read_gate(self.gate, observation, batch_axes) if self.gate else None
        self.screen.cleaned(self.network, x, decides, ["actor", "critic"], may_go_on)
        if not all(values.isfinite().all() for values in returns):
            self.screen.refuse(BAD_REWARD, may_go_on)

    def require_legal_action(self, observation: Any) -> None:
        require_legal_action(self.actions.mask, self.gate, observation)

    def finish(self, run: Pass, observation: Any) -> Tensor:
        """The logits, with log-stds clamped and the mask applied. The idle action overrides it."""
        # Half precision cannot hold an illegal action's logit.
        logits, present = run.logits().float(), self.present_actions(run.raw)
        logits = self.actions.constrained(logits, observation, present, self._report_huge)
        if run.decides is not None:
            idle_logits = constant(self.idle_logits, logits.device)
            logits = torch.where(run.decides[..., None], logits, idle_logits)
        return logits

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

    def _report_huge(self) -> None:
        if not all(parameter.isfinite().all() for parameter in self.network.parameters()):
            raise ValueError("The network's weights are no longer finite: training has diverged.")
        self.screen.warn_once(
            "The logits have grown past a billion, so the policy can hardly learn. Scale the "
            "observation's large numbers with gymnasium.wrappers.TransformObservation."
        )

    @cached_property
    def _some_parameter(self) -> Tensor:
        return next(chain(self.network.policy_head.parameters(), self.network.parameters()))

    def in_own_precision(self, tensors: Any) -> Any:
        """For a model after `half()` or `double()`."""
        dtype = self._some_parameter.dtype
        if dtype == torch.float32:
            return tensors
        return tree.map_structure(lambda x: x.to(dtype) if x.is_floating_point() else x, tensors)


def require_legal_action(mask: Mask | None, gate: Gate | None, observation: Any) -> None:
    """Raise if the agent must decide on this observation, and has no action to choose."""
    if mask and needs_decision(gate, observation):
        mask.require_legal_action(observation)


def _require_gate_is_the_actors(gate: Gate, network: Network) -> None:
    hidden = [part.name for part in network.inputs if part not in network.actor_inputs]
    if gate.function is None and gate.part.name in hidden:
        raise ValueError(
            f"The gate reads {gate.part.name!r}, which critic_keys hides from the actor. Take it "
            "out of one of them."
        )


def _require_distinct_inputs(inputs: Inputs, space: Space) -> None:
    if not inputs.size:
        raise ValueError(
            f"The observation {space} leaves the network nothing to read: a mask is never an "
            "input. Add an entry that describes the state."
        )
    [(name, count)] = Counter(part.name for part in inputs).most_common(1)
    if count > 1:
        raise ValueError(f"Two observation entries have the path {name!r}: rename one of them.")


def _require_layers_in_towers(network: Network) -> None:
    strays = [name for name in network.state_dict() if "." not in name]
    if strays:
        raise ValueError(
            f"{type(network).__name__} holds {strays} itself, where RLlib would neither train nor "
            "save them. Move them into a tower."
        )


def _require_no_own_normalizer(network: Network) -> None:
    if hasattr(network, "normalizer"):
        raise ValueError(
            f"normalize_observations needs the name `normalizer`, which {type(network).__name__} "
            "has taken. Rename that attribute."
        )
