"""The architectures and what feeds them, in plain torch. Nothing here imports Ray."""
