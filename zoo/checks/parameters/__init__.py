"""A subject's weights, in either framework: which are registered, and where gradients flow."""

from ..feeding.tensorflow import TFSubject
from ..subjects import Subject
from .common import Parameters
from .in_tensorflow import TFParameters
from .in_torch import TorchParameters


def parameters_of(subject: Subject) -> Parameters:
    return TFParameters(subject) if isinstance(subject, TFSubject) else TorchParameters(subject)
