"""A ModelV2's list of states, and its views of earlier steps, as one state of an RLModule."""

from typing import Any

import torch
from ray.rllib.core.columns import Columns
from torch import Tensor

from ...spaces.previous import PREV_ACTIONS, PREV_REWARDS

State = dict[str, Tensor]

# For each column that a view may shift: the input that has its latest value, and that one's shift.
_LATEST = {
    Columns.OBS: (Columns.OBS, 0),
    Columns.ACTIONS: (PREV_ACTIONS, -1),
    Columns.REWARDS: (PREV_REWARDS, -1),
}
_STARTED = "started"


class Memory:
    """Keeps a ModelV2's state, and its views of earlier steps, as an RLModule's state.

    `blank` holds one row of zeros for each input, as the model gets it.
    """

    def __init__(self, model: Any, blank: dict[str, Any]) -> None:
        self.views: dict[str, tuple[str, list[int]]] = {}
        """By the model's name for it: its input, and how many steps back each of its items is."""
        self.initial: State = {}
        self._windows: set[str] = set()
        for index, tensor in enumerate(model.get_initial_state()):
            first = torch.as_tensor(tensor).detach().cpu()
            # The old stack replaces zeros of any dtype by its own.
            keeps_dtype = first.any() and not first.is_floating_point()
            self.initial[str(index)] = first if keeps_dtype else first.float()
        self.count = len(self.initial)
        for name, view in model.view_requirements.items():
            if name.startswith("state_in_"):
                self._add_state(name, view)
            elif view.used_for_compute_actions and (view.data_col or view.shift_arr.any()):
                self._add_view(name, view, blank)

    def _add_state(self, name: str, view: Any) -> None:
        key, length = name.removeprefix("state_in_"), len(view.shift_arr)
        if key not in self.initial or [*view.shift_arr] != [*range(-length, 0)]:
            raise ValueError(
                f"The model's view {name!r} must be of the latest steps, and have its first value "
                "in get_initial_state()."
            )
        if length > 1:
            self.initial[key] = torch.stack([self.initial[key]] * length)
            self._windows.add(key)

    def _add_view(self, name: str, view: Any, blank: dict[str, Any]) -> None:
        source, latest = _LATEST.get(view.data_col or name, ("", 0))
        lags = [int(latest - shift) for shift in view.shift_arr]
        if not source or min(lags) < 0:
            raise ValueError(
                f"The model's view {name!r} is of {view.data_col!r} at {view.shift}. Only views of "
                "earlier observations, actions and rewards carry over to the default stack."
            )
        self.views[name] = source, lags
        if not any(lags):
            return
        if not isinstance(blank[source], Tensor):
            raise ValueError(
                f"The model's view {name!r} is of earlier nested values. Remove the config's "
                "_disable_preprocessor_api and _disable_action_flattening."
            )
        self.initial[name] = torch.cat([blank[source]] * max(lags))
        self.initial[_STARTED] = torch.zeros(1)

    def states(self, state: State) -> list[Tensor]:
        keys = map(str, range(self.count))
        return [state[key].to(self.initial[key].dtype, copy=True) for key in keys]

    def look_back(self, inputs: dict[str, Any], state: State) -> tuple[dict[str, Any], State]:
        """Return the views of these inputs, which have one batch axis.

        And the views' next state.
        """
        views = {}
        after: State = {}
        for name, (source, lags) in self.views.items():
            if not any(lags):
                views[name] = inputs[source]
                continue
            earlier, started = state[name], state[_STARTED]
            steps = inputs[source].reshape(earlier.shape[0], -1, *earlier.shape[2:])
            if source == Columns.OBS:  # Before an episode, its first observation stands in.
                has_started = started.reshape(-1, *[1] * (steps.dim() - 1)) > 0
                earlier = torch.where(has_started, earlier, steps[:, :1])
            history, time, most = torch.cat([earlier, steps], dim=1), steps.shape[1], max(lags)
            items = [history[:, most - lag :][:, :time].flatten(0, 1) for lag in lags]
            views[name] = (torch.stack(items, dim=1) if items[1:] else items[0]).to(steps.dtype)
            after |= {name: history[:, -most:], _STARTED: torch.ones_like(started)}
        return views, after

    def after(self, state: State, outputs: list[Tensor]) -> State:
        """Return the next state, from the list that the model gave."""
        if len(outputs) != self.count:
            raise ValueError(
                f"The model returns {len(outputs)} states, and get_initial_state() {self.count}."
            )
        after = {}
        for index, output in enumerate(outputs):
            before = state[key := str(index)]
            if key in self._windows:
                steps = output.reshape(before.shape[0], -1, *before.shape[2:])
                output = torch.cat([before, steps], dim=1)[:, -before.shape[1] :]
            after[key] = output.reshape(before.shape).to(self.initial[key].dtype)
        return after
