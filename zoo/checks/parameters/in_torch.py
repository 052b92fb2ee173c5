"""A torch subject's weights."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from typing import Any, Self

import torch
import tree
from ray.rllib.core.rl_module.apis import QNetAPI
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ...rllib.common.adapter import zoo_policy_of
from ..feeding.rlmodule import ModuleSubject, target_modules
from ..source import Mentions, users_classes
from ..subjects import Subject, has_logits
from .common import RESTORED, Gradients, Parameters, is_stock

_NOT_FOR_A_POLICYS_LOSS = {"embeddings", "state_out"}
_CRITIC = re.compile("value|vf|critic")


class TorchParameters(Parameters):
    def __init__(self, subject: Subject) -> None:
        super().__init__(subject)
        if not isinstance(self._model, nn.Module):  # A heuristic has no weights.
            self._model = nn.Module()

    def registered(self) -> dict[str, Any]:
        return dict(self._model.named_parameters())

    def unregistered(self) -> list[str]:
        known = set(self._model.parameters())
        held = _tensors_in(self._model, "", set())
        found = {x: name for name, x in held if x not in known and x._base is None}
        with suppress(Exception):  # The attributes alone say much, if the model cannot run.
            for leaf in _parameters_behind(list(self._trained_outputs().values())) - known:
                found.setdefault(
                    leaf, f"a weight of shape {list(leaf.shape)} that it does not hold"
                )
        return list(found.values())

    def values(self) -> dict[str, Tensor]:
        return {name: tensor.detach().clone() for name, tensor in self._tensors().items()}

    def assign(self, values: dict[str, Tensor]) -> None:
        for name, tensor in self._tensors().items():
            value = values.get(name)
            if value is not None and value.shape == tensor.shape and not tensor.equal(value):
                tensor.detach().copy_(value)

    def gradients(self) -> Gradients:
        outputs = list(self._trained_outputs().values())
        trainable = {name: x for name, x in self.registered().items() if x.requires_grad}
        lazy = {name: None for name, x in trainable.items() if nn.parameter.is_lazy(x)}
        built = {name: x for name, x in trainable.items() if name not in lazy}
        return dict(zip(built, _gradients(outputs, [*built.values()]), strict=True)) | lazy

    def outputs_without_gradient(self) -> list[str]:
        """Name the outputs that vary and have no gradient, even with nothing frozen."""
        with _thawed(self._model):
            return [
                name
                for name, output in self._trained_outputs().items()
                if name in ("logits", "values")
                and _varies(name, output)
                and not any(map(_is_felt, _gradients([output], [*_parameters_behind([output])])))
            ]

    def restored_copies(self) -> dict[str, Subject]:
        """Load the weights into new copies. They are read first: a constructor may reset them."""
        model, subject = self._model, self._subject
        if not isinstance(subject, ModuleSubject):
            weights = deepcopy(model.state_dict())
            copy = self._new_copy(seed=1)
            copy.model.load_state_dict(weights)
            return {RESTORED: copy}
        whole, for_acting = deepcopy([model.get_state(), model.get_state(inference_only=True)])
        copy, runners = self._new_copy(seed=1), self._new_copy(seed=2, inference_only=True)
        runners.step_through(runners.sample(time=1))  # It acts between one update and the next.
        copy.model.set_state(whole)
        runners.model.set_state(for_acting)
        return {RESTORED: copy, "an env runner's copy": runners}

    def switched_off(self) -> set[str]:
        steps, named = self._subject.sample(), Mentions(self._model.modules()).in_passes
        with _Reads() as reads, suppress(Exception):
            self._trained_outputs()
            self._subject.act(steps)

        def is_named(path: list[str]) -> bool:
            holders = (self._model.get_submodule(".".join(path[:n])) for n in range(len(path)))
            users_keys = [
                key for key, x in zip(path, holders, strict=True) if users_classes(type(x))
            ]
            return bool(users_keys) and named.issuperset(users_keys)

        unread = (name for name, x in self.registered().items() if id(x) not in reads.seen)
        return {name for name in unread if is_named(name.split("."))}

    def _tensors(self) -> dict[str, Tensor]:
        found = [*self._model.named_parameters(), *self._model.named_buffers()]
        return {k: x for k, x in found if not nn.parameter.is_lazy(x) and x.layout == torch.strided}

    def _trained_outputs(self) -> dict[str, Any]:
        subject, named = self._subject, super()._trained_outputs()
        if isinstance(subject, ModuleSubject):  # A loss may use more than logits and values.
            others = dict(subject.last_outputs)
            if "logits" in named:
                others = {k: x for k, x in others.items() if k not in _NOT_FOR_A_POLICYS_LOSS}
            if "action_dist_inputs" not in others:
                named.pop("logits", None)
            named |= {str(path): x for path, x in tree.flatten_with_path(others)}
        elif not has_logits(subject.infer(subject.batch(subject.sample(time=1)))):
            named["embedding"] = named.pop("logits")
        return {name: x for name, x in named.items() if isinstance(x, Tensor)}

    def _for_other_losses(self) -> set[str]:
        targets = {p for m in target_modules(self._model) for p in m.parameters(recurse=False)}
        unused = Mentions(self._model.modules()).only_elsewhere - {"weight", "bias"}
        lacks_critic = not (self._subject.has_critic or isinstance(self._model, QNetAPI))
        return {
            name
            for name, parameter in self.registered().items()
            if parameter in targets
            or (zoo_policy_of(self._model) and name.startswith("extra_head."))
            or unused.intersection(name.split("."))
            or (lacks_critic and _CRITIC.search(name))
        }

    def _stock_networks(self) -> Iterator[tuple[Any, set[str], set[str]]]:
        names = {parameter: name for name, parameter in self.registered().items()}
        for network in filter(is_stock, self._model.modules()):
            by_name = dict(network.named_parameters())
            critic = {
                names[parameter] for key, parameter in by_name.items() if "_value_branch" in key
            }
            yield network, critic, {names[parameter] for parameter in by_name.values()}


class _Reads(TorchFunctionMode):
    def __enter__(self) -> Self:
        self.seen: set[int] = set()
        super().__enter__()  # type: ignore[no-untyped-call]
        return self

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if any(isinstance(x, Tensor) for x in tree.flatten(result)):  # A shape is no read.
            self.seen.update(map(id, tree.flatten([args, kwargs])))
        return result


def _gradients(outputs: list[Tensor], parameters: list[Any]) -> list[Tensor | None]:
    outputs = [output for output in outputs if output.requires_grad]
    if not (outputs and parameters):
        return [None] * len(parameters)
    # Random weights, since the plain sum of a normalised output has no gradient.
    weights = [torch.rand_like(output) for output in outputs]
    return [
        *torch.autograd.grad(outputs, parameters, weights, retain_graph=True, allow_unused=True)
    ]


def _is_felt(gradient: Tensor | None) -> bool:
    return gradient is not None and bool(gradient.any())


def _varies(name: str, output: Tensor) -> bool:
    rows = output.reshape(-1, output.shape[-1] if name == "logits" else 1)
    return bool((rows != rows[:1]).any())


def _parameters_behind(outputs: list[Tensor]) -> set[Tensor]:
    nodes, seen = [output.grad_fn for output in outputs], set()
    while nodes:
        if (node := nodes.pop()) is not None and node not in seen:
            seen.add(node)
            nodes += [child for child, _ in node.next_functions]
    return {x for node in seen if isinstance(x := getattr(node, "variable", None), nn.Parameter)}


def _tensors_in(holder: Any, path: str, seen: set[int]) -> Iterator[tuple[str, Tensor]]:
    """Return the trainable tensors in a module's attributes, however they are nested."""
    if id(holder) in seen:
        return
    seen.add(id(holder))
    children: dict[Any, Any] = {}
    if isinstance(holder, Tensor) and holder.is_leaf and holder.requires_grad:
        yield path.removeprefix("."), holder
    elif isinstance(holder, nn.Module):
        children = {**vars(holder), **holder._modules, **holder._parameters}
        children = {k: v for k, v in children.items() if k not in ("_modules", "_parameters")}
    elif isinstance(holder, dict | list | tuple):
        children = holder if isinstance(holder, dict) else dict(enumerate(holder))
    for key, child in children.items():
        yield from _tensors_in(child, f"{path}.{key}", seen)


@contextmanager
def _thawed(model: nn.Module) -> Iterator[None]:
    frozen = [p for p in model.parameters() if p.is_floating_point() and not p.requires_grad]
    for parameter in frozen:
        parameter.requires_grad_(True)
    try:
        yield
    finally:
        for parameter in frozen:
            parameter.requires_grad_(False)
