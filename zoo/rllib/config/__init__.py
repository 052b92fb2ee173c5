"""What `zoo.configure` reads from a config."""
