"""Freezes layers by name."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from torch import nn

HEADS = ("policy_head", "value_head")


def freeze_layers(network: nn.Module, layers: str | Sequence[str]) -> None:
    """Freeze what the globs name, where "hidden" is all but the heads. An error changes nothing."""
    parameters = dict(network.named_parameters())
    layer_names = ", ".join(dict.fromkeys(name.rpartition(".")[0] for name in parameters))
    frozen: set[str] = set()
    for glob in [layers] if isinstance(layers, str) else layers:
        matches = {name for name in parameters if _matches(name, glob)}
        if not matches:
            raise ValueError(
                f"freeze={glob!r} matches no layer. Give 'hidden', or globs over: {layer_names}."
            )
        frozen |= matches
    if not any(value.requires_grad for name, value in parameters.items() if name not in frozen):
        raise ValueError(
            f"freeze={layers!r} leaves nothing to train. Keep one of these free: {layer_names}. "
            "For a frozen opponent, leave its policy out of "
            "config.multi_agent(policies_to_train=...) instead."
        )
    for name in frozen:
        parameters[name].requires_grad_(False)


def _matches(parameter: str, glob: str) -> bool:
    """Whether the glob names the parameter, its layer, or a module around that."""
    if glob == "hidden":
        return parameter.partition(".")[0] not in HEADS
    return fnmatchcase(parameter, glob) or fnmatchcase(parameter, f"{glob}.*")
