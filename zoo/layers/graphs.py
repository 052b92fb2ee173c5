"""Finds a graph among an observation's entries, and lists the edges of a batch of them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..spaces.lists import GraphLists, Listed
from ..spaces.padding import PRESENT, ROWS
from ..spaces.presence import row_flags
from ..spaces.ranges import Range, flag_range, link_range
from ..spaces.tables import Table
from .inputs import Inputs, join
from .tokens import as_tokens, by_token

Named = Mapping[str, str | None]
"""Entries by role, as the options give them."""

# What each role's entry may be called, if no option names it. `Pad` uses the first.
_USUAL_KEYS = {
    "nodes": ["nodes", "node_features"],
    "edge_links": ["edge_links", "edge_index", "edge_list"],
    "adjacency": ["adjacency", "adjacency_matrix", "adj"],
    "edges": ["edges", "edge_features", "edge_attr"],
    "present": ["present", "node_mask"],
    "edge_present": ["edge_present", "edge_mask"],
}


class Edges(NamedTuple):
    """The edges of a whole batch, as one graph with its nodes numbered through all rows."""

    sources: Tensor
    targets: Tensor
    features: Tensor


def find_graphs(inputs: Inputs, named: Named) -> list[str]:
    """List each graph's entry: the Dict that holds its nodes, or at the top the nodes' own."""
    if nodes := named["nodes"]:
        inputs.entry(nodes, "nodes")
        return [nodes]
    found = [
        "/".join(map(str, part.path[:depth])) or key
        for part in inputs
        for depth, key in enumerate(part.path)
        if key in _USUAL_KEYS["nodes"]
    ]
    if not found and any(named.values()):
        raise ValueError("No entry is called 'nodes': name the nodes' in the option `nodes`.")
    return [*dict.fromkeys(found)]


def read_graph(inputs: Inputs, entry: str, named: Named) -> tuple[Table, "Links"]:
    """Return the table of nodes, and the layer that lists the edges."""
    roles = _roles(inputs, entry, named)
    nodes = replace(inputs.table(roles["nodes"], roles.get("present")), entry=entry)
    if ("edge_links" in roles) == ("adjacency" in roles):
        raise ValueError(
            f"The graph {entry!r} needs either a list of edges or an adjacency matrix, and its "
            f"entries are {roles}. Name one in the option `edge_links` or `adjacency`."
        )
    links = Links(inputs, roles, nodes.count)
    links.summary_note = f"Graph {entry!r}: " + ", ".join(f"{r}={e!r}" for r, e in roles.items())
    return nodes, links


def _roles(inputs: Inputs, entry: str, named: Named) -> dict[str, str]:
    is_holder = any(inputs.has(f"{entry}/{key}") for key in _USUAL_KEYS["nodes"])
    folder = f"{entry}/" if is_holder else "".join(entry.rpartition("/")[:2])
    roles = {role: key for role, key in named.items() if key}
    for role, key in roles.items():
        inputs.entry(key, role)
    if not is_holder:
        roles.setdefault("nodes", entry)
    has_links = roles.keys() & {"edge_links", "adjacency"}
    for role, keys in _USUAL_KEYS.items():
        usual = [folder + key for key in keys if folder + key not in roles.values()]
        usual = [*filter(inputs.has, usual)]
        if usual and not (has_links and role in ("edge_links", "adjacency")):
            roles.setdefault(role, usual[0])
    if "edges" in roles and not (roles.keys() & {"edge_links", "adjacency"} or named["edges"]):
        roles["edge_links"] = roles.pop("edges")
    if links := _list_around(inputs, roles.get("edge_links")):
        roles.setdefault("edge_present", links.present.name)
    return roles


def _list_around(inputs: Inputs, entry: str | None) -> Listed | None:
    """Return the list from `Pad` that is this entry, or has it in each row."""
    for key, kind in inputs.padded().items():
        if kind == "set" and f"{entry}/".startswith(f"{key}/"):
            [present] = inputs.entry(f"{key}/{PRESENT}", "present")
            return Listed(key, present)
    return None


def _table(inputs: Inputs, entry: str, present: str | None, axes: int = 1) -> Table:
    """Return the entry as a table. A list from `Pad` keeps its own flags."""
    listed = _list_around(inputs, entry)
    return inputs.table(entry, listed.present.name if listed else present, axes)


class Links(nn.Module):
    """An edge counts if it is flagged, or is not 0 in the matrix, and both its ends are present."""

    is_repeatable = True
    summary_note = ""
    lists: GraphLists | None = None
    """Where the edges are a list from `Pad`, the lists that have to agree."""

    def __init__(self, inputs: Inputs, roles: Mapping[str, str], nodes: int) -> None:
        super().__init__()
        self.nodes, self.is_matrix = nodes, "adjacency" in roles
        self.links = (_matrix if self.is_matrix else _edge_list)(inputs, roles, nodes)
        self.flags = self.edges = None
        if flags := roles.get("edge_present"):
            self.flags = replace(inputs.table(flags, axes=self.links.axes), holds_links=True)
        if edges := roles.get("edges"):
            self.edges = _table(inputs, edges, None if self.is_matrix else flags, self.links.axes)
        for table in filter(None, [self.flags, self.edges]):
            if table.grid != self.links.grid:
                raise ValueError(
                    f"{table.entry!r} needs the leading axes {list(self.links.grid)}, to match "
                    f"{roles.get('edge_links', self.links.entry)!r}, and has {list(table.grid)}."
                )
        self.size = self.is_matrix * self.links.size + (self.edges.size if self.edges else 0)
        if links := _list_around(inputs, roles.get("edge_links")):
            others = (_list_around(inputs, roles.get(role)) for role in ("nodes", "edges"))
            self.lists = GraphLists(links, self.links.parts, *others)

    def ranges(self) -> list[Range]:
        """List what the flags and the node numbers may be."""
        ranges, present = [], None
        flags = self.flags.parts[-1] if self.flags else None
        if flags and flags.raw_size != self.links.count:
            flags = None
        if flags:
            ranges.append(flag_range(flags))
        for part in self.links.parts:
            if not (self.is_matrix or part.is_categorical):
                if flags:
                    present = row_flags(flags, part, self.links.grid, self.links.first_axis)
                ranges.append(link_range(part, self.nodes, present))
        return ranges

    def forward(self, x: dict[str, Tensor], present: Tensor) -> Edges:
        links, present = (_rows if self.is_matrix else _ends)(self.links, x), present.flatten()
        if self.is_matrix:
            counts = (links != 0).any(-1)
        else:
            counts = ((links >= 0) & (links < self.nodes)).all(-1)
        if self.flags:
            counts = counts & (_rows(self.flags, x)[:, -1] > 0.5)
        [places] = counts.nonzero().unbind(1)
        first_node = places // self.links.count * self.nodes
        if self.is_matrix:
            sources, targets = places // self.nodes, first_node + places % self.nodes
        else:
            sources, targets = (links[places].long() + first_node[:, None]).unbind(1)
        [kept] = (present[sources] & present[targets]).nonzero().unbind(1)
        places = places[kept]
        # Weights are not normalised, which would move the 0 that means no edge.
        features = [links[places].asinh() if self.is_matrix else links[places, :0]]
        features += [_rows(self.edges, x)[places]] if self.edges else []
        return Edges(sources[kept], targets[kept], join(features))


def _rows(table: Table, x: dict[str, Tensor]) -> Tensor:
    return torch.flatten(as_tokens(table, x)[0], 0, -2)


def _ends(table: Table, x: dict[str, Tensor]) -> Tensor:
    """Return each edge's two node numbers, which may have come one-hot."""
    columns = []
    for part in table.parts:
        values = by_token(table, part, x[part.name]).flatten(0, -2)
        if not part.is_categorical:
            columns.append(values)
            continue
        width = part.raw_size // table.count
        pieces = torch.split(values, part.counts[:width].tolist(), dim=-1)
        for piece, start in zip(pieces, part.starts[:width].tolist(), strict=True):
            columns.append((piece.argmax(dim=-1, keepdim=True) + start).float())
    return join(columns)


def _edge_list(inputs: Inputs, roles: Mapping[str, str], nodes: int) -> Table:
    entry = roles["edge_links"]
    if listed := _list_around(inputs, entry):
        return _padded_edge_list(inputs, f"{entry}/{ROWS}" if entry == listed.entry else entry)
    part, *others = inputs.entry(entry, "edge_links")
    is_whole = part.space.dtype.kind in "iu" or "edges" not in part.path[-1:]  # type: ignore[union-attr]
    if others or part.is_categorical or len(part.shape) != 2 or 2 not in part.shape or not is_whole:
        raise ValueError(
            f"A list of edges is a Box of node numbers, of the shape [edges, 2] or [2, edges], but "
            f"{entry!r} is {part.space}. Name that list in the option `edge_links`, or a matrix "
            "in `adjacency`."
        )
    return Table(entry, (part,), first_axis=int(part.shape[1] != 2), holds_links=True)


def _padded_edge_list(inputs: Inputs, entry: str) -> Table:
    table = replace(inputs.table(entry), holds_links=True)
    are_whole = all(part.space.dtype.kind in "iu" for part in table.parts)  # type: ignore[union-attr]
    if not are_whole or sum(part.raw_size for part in table.parts) != 2 * table.count:
        found = " and ".join(str(part.space) for part in table.parts)
        raise ValueError(
            f"Each item of a list of edges is two integers, which number its nodes, but {entry!r} "
            f"is {found}. Name such a list in the option `edge_links`."
        )
    return table


def _matrix(inputs: Inputs, roles: Mapping[str, str], nodes: int) -> Table:
    entry = roles["adjacency"]
    part, *others = inputs.entry(entry, "adjacency")
    if others or part.is_categorical or part.shape[:2] != (nodes, nodes):
        raise ValueError(
            f"An adjacency matrix is a Box or a MultiBinary whose leading axes are "
            f"[{nodes}, {nodes}], one for each node, but {entry!r} is {part.space}."
        )
    return Table(entry, (part,), axes=2, holds_links=True)
