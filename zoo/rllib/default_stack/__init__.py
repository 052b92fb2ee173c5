"""Serves a network on RLlib's default stack."""
