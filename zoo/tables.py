"""A table of strings, as text and as HTML."""

from collections.abc import Collection, Sequence
from html import escape
from typing import NamedTuple

Row = tuple[str, ...]


class TextTable(NamedTuple):
    columns: Row
    rows: Sequence[Row]
    numbers: Collection[str]
    """The columns that are set flush right."""
    dimmed: Collection[Row] = ()

    def lines(self) -> list[str]:
        widths = [max(map(len, cells)) for cells in zip(self.columns, *self.rows, strict=True)]

        def line(cells: Row) -> str:
            padded = (
                cell.rjust(width) if column in self.numbers else cell.ljust(width)
                for cell, width, column in zip(cells, widths, self.columns, strict=True)
            )
            return "  ".join(padded).rstrip()

        rule = line(tuple("-" * width for width in widths))
        return [line(self.columns), rule, *map(line, self.rows), rule]

    def html(self) -> str:
        def line(tag: str, cells: Row) -> str:
            aligned = "".join(
                f'<{tag} style="text-align:{"right" if column in self.numbers else "left"}">'
                f"{escape(cell)}</{tag}>"
                for cell, column in zip(cells, self.columns, strict=True)
            )
            dimmed = ' style="opacity:0.6"' if cells in self.dimmed else ""
            return f"<tr{dimmed}>{aligned}</tr>"

        body = "".join(line("td", row) for row in self.rows)
        return f"<table><thead>{line('th', self.columns)}</thead><tbody>{body}</tbody></table>"
