"""Runs that are broken on purpose, what `zoo.diagnose` finds, and what its advice gains."""
