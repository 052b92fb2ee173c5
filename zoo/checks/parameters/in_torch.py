"""A torch subject's weights."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
import tree
from ray.rllib.core.rl_module.apis import QNetAPI
from ray.rllib.models.modelv2 import ModelV2
from torch import Tensor, nn

from ...rllib.catalog import is_users
from ..feeding import ModuleSubject, target_modules
from ..subjects import Subject
from .common import RESTORED, SHAPE, is_stock

_NOT_FOR_LOSSES = {"embeddings", "state_out"}
_CALLED = re.compile("^_?forward|^value_function$|^compute_values$")
_CRITIC = re.compile("value|vf|critic")


class TorchParameters:
    def __init__(self, subject: Subject) -> None:
        self._subject, self._model = subject, subject.model

    def registered(self) -> dict[str, Any]:
        return dict(self._model.named_parameters())

    @torch.no_grad()
    def wake_zeros(self) -> None:
        """A head that starts at zero would hide all that comes before it."""
        for parameter in self._model.parameters():
            if not nn.parameter.is_lazy(parameter) and parameter.dim() > 1 and not parameter.any():
                parameter.normal_(std=0.1 * parameter[0].numel() ** -0.5)

    def unregistered(self) -> list[str]:
        known = set(self._model.parameters())
        found = {x: name for name, x in _tensors_in(self._model, "", set()) if x not in known}
        with suppress(Exception):  # The attributes alone say much, if the model cannot run.
            for leaf in _parameters_behind(list(self._outputs().values())) - known:
                found.setdefault(
                    leaf, f"a weight of shape {list(leaf.shape)} that it does not hold"
                )
        return list(found.values())

    def gradients(self) -> dict[str, Tensor | None]:
        """For each parameter that should train."""
        trainable = self._should_train()
        gradients = _gradients(list(self._outputs().values()), list(trainable.values()))
        return dict(zip(trainable, gradients, strict=True))

    def outputs_without_gradient(self) -> list[str]:
        """Of those that vary. Freezing is on purpose, so for this it is undone."""
        with _thawed(self._model):
            return [
                name
                for name, output in self._outputs().items()
                if name in ("logits", "values")
                and _varies(output)
                and not any(map(_is_felt, _gradients([output], [*_parameters_behind([output])])))
            ]

    def restored_copies(self) -> dict[str, Subject]:
        build = self._subject.builder.build_subject
        copy = build(seed=1)
        if not isinstance(self._subject, ModuleSubject):
            copy.model.load_state_dict(self._model.state_dict())
            return {RESTORED: copy}
        copy.model.set_state(self._model.get_state())
        runners = build(seed=2, inference_only=True)
        runners.model.set_state(self._model.get_state(inference_only=True))
        runners.use_critic = False
        return {RESTORED: copy, "an env runner's copy": runners}

    def _outputs(self) -> dict[str, Tensor]:
        subject = self._subject
        outputs = subject.run(subject.sample(*SHAPE), training=True)
        named = {"logits": outputs.logits, "values": outputs.values}
        if isinstance(self._model, QNetAPI) or not subject.gives_logits:
            named = {}
        if isinstance(subject, ModuleSubject):  # A loss may use more than logits and values.
            others = {k: v for k, v in subject.last_outputs.items() if k not in _NOT_FOR_LOSSES}
            named |= {str(path): x for path, x in tree.flatten_with_path(others)}
        return {name: x for name, x in named.items() if isinstance(x, Tensor)}

    def _should_train(self) -> dict[str, Tensor]:
        exempt = {p for m in target_modules(self._model) for p in m.parameters(recurse=False)}
        for module in self._model.modules():
            # RLlib's own networks always make a critic, even as a mere part of another.
            if is_stock(module):
                exempt.update(p for n, p in module.named_parameters() if "_value_branch" in n)
        if not (self._subject.has_critic or isinstance(self._model, QNetAPI)):
            exempt.update(p for n, p in self.registered().items() if _CRITIC.search(n))
        for_others = _used_by_other_methods(self._model)
        return {
            name: parameter
            for name, parameter in self.registered().items()
            if parameter.requires_grad and parameter not in exempt
            if name.partition(".")[0] not in for_others
        }


def _used_by_other_methods(model: nn.Module) -> set[str]:
    """What is for a custom loss or distribution: only methods that RLlib never calls name it."""
    mentions: dict[str, set[str]] = {}
    for cls in type(model).__mro__:
        if is_users(cls):
            for name, method in vars(cls).items():
                mentions.setdefault(name, set()).update(
                    getattr(getattr(method, "__code__", None), "co_names", ())
                )

    def reached_from(names: set[str]) -> set[str]:
        further = names.union(*(mentions.get(name, ()) for name in names))
        return names if further == names else reached_from(further)

    called = reached_from({name for name in mentions if _CALLED.search(name)})
    at_build = reached_from({"__init__", "setup"})
    if isinstance(model, ModelV2) and model.model_config.get("custom_action_dist"):
        return at_build - called
    return reached_from(mentions.keys() - called - at_build) - called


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


def _varies(output: Tensor) -> bool:
    return bool((output != output[:1, :1]).any())


def _parameters_behind(outputs: list[Tensor]) -> set[Tensor]:
    nodes, seen = [output.grad_fn for output in outputs], set()
    while nodes:
        if (node := nodes.pop()) is not None and node not in seen:
            seen.add(node)
            nodes += [child for child, _ in node.next_functions]
    return {x for node in seen if isinstance(x := getattr(node, "variable", None), nn.Parameter)}


def _tensors_in(holder: Any, path: str, seen: set[int]) -> Iterator[tuple[str, Tensor]]:
    """The trainable tensors in a module's attributes, however they are nested."""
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
