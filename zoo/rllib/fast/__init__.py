"""The fast paths: code that takes the place of RLlib's own, only to get the same results sooner.

Each path asks `gate.is_on` first, and otherwise leaves the work to RLlib. Since the gate names the
versions of Ray that a path was tested on, these files use RLlib's private names directly.
"""
