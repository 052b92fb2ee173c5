"""The fixed-size form that `Pad` gives to lists and graphs."""

from gymnasium import spaces

from .text import is_text

# Checkpoints store these keys in their spaces, and models know a padded entry by them.
ROWS, PRESENT = "rows", "present"
NODES, EDGES, EDGE_LINKS, EDGE_PRESENT = "nodes", "edges", "edge_links", "edge_present"


def is_padded_list(keys: set[object]) -> bool:
    return keys == {ROWS, PRESENT}


def is_padded_graph(keys: set[object]) -> bool:
    return keys - {EDGES} == {NODES, PRESENT, EDGE_LINKS, EDGE_PRESENT}


def needs_padding(space: object) -> bool:
    return isinstance(space, spaces.Sequence | spaces.Graph) or is_repeated(space) or is_text(space)


def is_repeated(space: object) -> bool:
    """Return whether it is RLlib's Repeated, which cannot be imported here."""
    return hasattr(space, "child_space") and hasattr(space, "max_len")
