"""A subject's weights, in either framework: which are registered, and where gradients flow."""

from ..subjects import Subject
from .common import Parameters
from .in_torch import TorchParameters


def parameters_of(subject: Subject) -> Parameters:
    if subject.framework == "torch":
        return TorchParameters(subject)
    from .in_tensorflow import TFParameters

    return TFParameters(subject)
