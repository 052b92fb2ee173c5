"""The architectures. Each file needs only public names, so it can be copied and changed."""
