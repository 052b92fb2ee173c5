"""Clones from `zoo.imitate`, and what PPO makes of them."""
