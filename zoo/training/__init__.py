"""What `zoo.make_config`, `zoo.train` and the command `zoo train` share."""

ALGORITHMS = ("PPO", "APPO", "IMPALA", "DQN", "SAC")
"""Those that `zoo.make_config` and `zoo train` set up."""
