"""Opens a policy from a checkpoint, a live object or a config, and updates one."""
