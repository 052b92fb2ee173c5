"""The contract that every model keeps, as one small function a rule."""
