"""Freezes layers by name."""

from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase

from torch import nn

from .normalizer import RunningStatistics

HEADS = ("policy_head", "value_head", "twin_value_head", "extra_head")
_STATISTICS = ".running_mean"

Layers = str | Sequence[str]


def layer_of(tensor_name: str) -> str:
    return tensor_name.rpartition(".")[0]


def select(parameters: Collection[str], layers: Layers) -> set[str]:
    """Return the parameters that the globs name, where "hidden" is all but the heads."""
    globs = [layers] if isinstance(layers, str) else layers
    if not (isinstance(globs, Iterable) and all(isinstance(glob, str) for glob in globs)):
        raise TypeError(
            f"Name the layers with 'hidden', a glob or a list of globs, not {layers!r}."
        )
    selected: set[str] = set()
    for glob in globs:
        matches = {name for name in parameters if _matches(name, glob)}
        if not matches:
            raise ValueError(
                f"The glob {glob!r} matches no layer. Give 'hidden', or globs over: "
                f"{_layer_names(parameters)}."
            )
        selected |= matches
    return selected


def require_globs(parameters: Collection[str], layers: Layers) -> None:
    """Refuse "hidden" for a model whose heads may have any names."""
    if "hidden" in (layers if isinstance(layers, list | tuple) else [layers]):
        raise ValueError(
            "The zoo cannot tell which layers of a model of your own are 'hidden'. Give globs "
            f"over: {_layer_names(parameters)}. For a layer of that name, write 'hidden.*'."
        )


def frozen_with(parameters: Collection[str], frozen: Collection[str], layers: Layers) -> set[str]:
    """Return the parameters that are frozen once these layers are too."""
    frozen = select(parameters, layers).union(frozen)
    if all(name in frozen or name.endswith(_STATISTICS) for name in parameters):
        raise ValueError(
            f"Freezing {layers!r} leaves nothing to train. Keep one of these free: "
            f"{_layer_names(parameters)}. For a frozen opponent, leave its policy out of "
            "config.multi_agent(policies_to_train=...) instead."
        )
    return frozen


def freezable_in(model: nn.Module) -> list[str]:
    """List a model's parameters, and its normaliser's statistics, which freeze as those do."""
    return [*dict(model.named_parameters()), *_statistics_in(model)]


def frozen_in(model: nn.Module) -> set[str]:
    return {
        *(name for name, parameter in model.named_parameters() if not parameter.requires_grad),
        *(name for name, statistics in _statistics_in(model).items() if statistics.is_frozen),
    }


def frozen_towers(network: nn.Module) -> list[str]:
    """Name the towers that have parameters, and train none of them."""
    return [
        name
        for name in ("actor", "critic", "shared")
        if (tower := getattr(network, name, None)) is not None
        and next(tower.parameters(), None) is not None
        and not any(parameter.requires_grad for parameter in tower.parameters())
    ]


def freeze_layers(network: nn.Module, layers: Layers) -> None:
    """Freeze what the globs name. An error changes nothing."""
    set_frozen(network, frozen_with(freezable_in(network), frozen_in(network), layers))


def set_frozen(network: nn.Module, frozen: Collection[str]) -> None:
    """Freeze exactly these parameters."""
    for name, parameter in network.named_parameters():
        parameter.requires_grad_(name not in frozen)
        # An optimizer goes on moving whatever has a gradient, even one of zeros.
        parameter.grad = None
    for name, statistics in _statistics_in(network).items():
        statistics.is_frozen = name in frozen


def hold_frozen_layers(layer: nn.Module) -> None:
    """Switch each module whose parameters are all frozen to evaluation, with all that it holds.

    So its dropout is off, and its batch norm neither learns nor uses the batch's statistics.
    """
    trains = [parameter.requires_grad for parameter in layer.parameters()]
    if any(trains):
        for child in layer.children():
            hold_frozen_layers(child)
    elif trains:
        layer.eval()
        for inner in layer.modules():
            # cuDNN passes gradients back through one only in training mode.
            if isinstance(inner, nn.RNNBase) and not inner.dropout:
                inner.train()


def _statistics_in(model: nn.Module) -> dict[str, RunningStatistics]:
    layers = model.named_modules()
    return {name + _STATISTICS: x for name, x in layers if isinstance(x, RunningStatistics)}


def _matches(parameter: str, glob: str) -> bool:
    """Return whether the glob names the parameter, its layer, or a module around that."""
    if glob == "hidden":
        return parameter.partition(".")[0] not in HEADS
    return fnmatchcase(parameter, glob) or fnmatchcase(parameter, f"{glob}.*")


def _layer_names(parameters: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(map(layer_of, parameters)))
