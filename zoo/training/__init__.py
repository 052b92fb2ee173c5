"""What `zoo.make_config`, `zoo.train` and the command `zoo train` share."""
