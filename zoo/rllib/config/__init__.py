"""The requests that `zoo.configure` stores in a config, and how they are applied."""
