"""Stored policies as plain data, and fitting one's weights to another. No Ray."""
