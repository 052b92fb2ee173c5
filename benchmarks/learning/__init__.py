"""The recipes' learning curves on three seeds, beside stock RLlib's. Run `make learning`."""
