"""The adapters to RLlib. All knowledge of its internals is here."""
