"""What `zoo.configure` does to a config."""
