"""What a transfer did."""

from dataclasses import dataclass


@dataclass(frozen=True, repr=False)
class TransferReport:
    loaded: list[str]
    """The target's layers that now hold the source's weights."""
    skipped: dict[str, str]
    """The target's layers that kept their own weights, each with the reason."""
    notes: list[str]
    """Whatever else makes the target's outputs differ from the source's."""

    def __repr__(self) -> str:
        total = len(self.loaded) + len(self.skipped)
        return "\n".join(
            [
                f"Loaded {len(self.loaded)} of {total} layers: {', '.join(self.loaded)}.",
                *(f"Skipped {layer}: {reason}." for layer, reason in self.skipped.items()),
                *self.notes,
            ]
        )
