"""Serves a network on RLlib's old stack."""
