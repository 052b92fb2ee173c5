"""`zoo.make_config` on public tasks, beside stock RLlib and Stable-Baselines3 at their defaults."""
