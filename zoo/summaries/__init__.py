"""Shows what is in a model."""
