"""How well the models learn, beside stock RLlib, flat networks and rules. Run `make learning`."""
