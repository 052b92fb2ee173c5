"""What both of RLlib's stacks need."""
