"""What `zoo train` does once it has a config."""
