"""The error by which the zoo refuses what it is given."""


class ZooError(ValueError):
    """A fault in a space, an observation or a model, which restarting an environment cannot mend.

    Its class tells it from an environment's own crash, which RLlib may recover from.
    """
