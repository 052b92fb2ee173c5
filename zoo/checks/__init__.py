"""The contract between a model and RLlib."""
