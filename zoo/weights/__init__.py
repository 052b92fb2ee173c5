"""Weights by layer name: freezing them, and fitting one model's to another. No Ray."""
