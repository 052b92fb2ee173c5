"""A summary's content, as text and as HTML."""

from collections.abc import Iterable
from dataclasses import dataclass
from html import escape

from ray.rllib.core import DEFAULT_MODULE_ID

from ..tables import Row, TextTable

_COLUMNS = ("layer", "type", "output shape", "parameters", "status")


@dataclass(frozen=True)
class Layer:
    name: str
    type: str
    output_shape: tuple[int | str, ...] | None
    """With "B" for the batch axis and "T" for time. None if the layer did not run."""
    total: int
    trainable: int
    statistics_move: bool = False
    """Whether training changes it although no parameter of it trains, as with batch norm."""

    def row(self) -> Row:
        status = {0: "frozen", self.total: "trainable"}.get(self.trainable, "partly frozen")
        status = "statistics move" if self.statistics_move else status
        shape = "-" if self.output_shape is None else _shape(self.output_shape)
        return self.name, self.type, shape, f"{self.total:,}", status if self.total else ""


@dataclass(frozen=True)
class Section:
    """The part of a summary that describes one model."""

    model: str
    layers: list[Layer]
    states: dict[str, tuple[int, ...]]
    notes: list[str]

    def table(self) -> TextTable:
        rows = [layer.row() for layer in self.layers]
        return TextTable(_COLUMNS, rows, ["parameters"], [x for x in rows if x[-1] == "frozen"])

    def footer(self) -> list[str]:
        states = ", ".join(f"{name} {_shape(shape)}" for name, shape in self.states.items())
        return [f"Parameters: {_totals(self.layers)}", f"State: {states or 'none'}", *self.notes]


@dataclass(frozen=True, repr=False)
class Summary:
    sections: dict[str, Section]
    """By policy ID."""

    @property
    def total(self) -> int:
        return sum(layer.total for layer in self._layers())

    @property
    def trainable(self) -> int:
        return sum(layer.trainable for layer in self._layers())

    def __repr__(self) -> str:
        blocks = [
            "\n".join([title, *section.table().lines(), *section.footer()])
            for title, section in self._titled()
        ]
        return "\n\n".join(blocks + self._grand_total())

    def _repr_html_(self) -> str:
        blocks = [
            f"<p><b>{escape(title)}</b></p>{section.table().html()}"
            f"<p>{'<br>'.join(map(escape, section.footer()))}</p>"
            for title, section in self._titled()
        ]
        return "".join(blocks + [f"<p><b>{line}</b></p>" for line in self._grand_total()])

    def _layers(self) -> list[Layer]:
        return [layer for section in self.sections.values() for layer in section.layers]

    def _titled(self) -> list[tuple[str, Section]]:
        is_named = list(self.sections) != [DEFAULT_MODULE_ID]
        return [
            (f"{key}: {s.model}" if is_named else s.model, s) for key, s in self.sections.items()
        ]

    def _grand_total(self) -> list[str]:
        return [f"All policies: {_totals(self._layers())}"] if len(self.sections) > 1 else []


def _shape(axes: Iterable[int | str]) -> str:
    return f"[{', '.join(map(str, axes))}]"


def _totals(layers: list[Layer]) -> str:
    total = sum(layer.total for layer in layers)
    trainable = sum(layer.trainable for layer in layers)
    return f"{total:,} in total, {trainable:,} trainable, {total - trainable:,} frozen"
