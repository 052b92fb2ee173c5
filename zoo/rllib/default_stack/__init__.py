"""Parts of RLlib's default stack that the zoo mends."""
