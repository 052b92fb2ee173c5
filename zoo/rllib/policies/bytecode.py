"""Tells whether this Python can run some bytecode. No checkpoint says which Python wrote it."""

import opcode

# How many empty slots follow each instruction. Up to Python 3.12 this is a list, by opcode.
_CACHES = vars(opcode)["_inline_cache_entries"]
_SLOTS = {
    number: _CACHES.get(name, 0) if isinstance(_CACHES, dict) else _CACHES[number]
    for name, number in opcode.opmap.items()
    if number < 256 and name != "CACHE"
}


def is_native(bytecode: bytes) -> bool:
    """Return whether this Python wrote the bytecode. Another's can crash the process when called.

    Each version numbers its instructions anew, or changes the slots after the common ones.
    """
    operations, position = bytecode[::2], 0
    while position < len(operations):
        if (slots := _SLOTS.get(operations[position])) is None:
            return False
        if operations[position + 1 : position + 1 + slots] != bytes(slots):
            return False
        position += 1 + slots
    return opcode.opmap["RESUME"] in operations
