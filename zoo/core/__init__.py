"""What a pass through any network needs, beside its layers. No Ray."""
