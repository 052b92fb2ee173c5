"""Behaviour cloning for `zoo.imitate`, in plain torch."""
