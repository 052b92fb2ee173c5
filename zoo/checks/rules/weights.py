"""Rules that the weights train, and survive a checkpoint."""

from ..parameters import parameters_of
from ..subjects import Subject
from .rule import ROWS, TIME, Mismatch, difference, require_repeatable, rule


@rule(
    "Keep layers in nn.ModuleList, nn.ModuleDict or nn.Sequential, never in a plain list or dict, "
    "and wrap a tensor in nn.Parameter. Under Keras 3, RLlib finds only some variables of any "
    "tf.keras model: build it with tf_keras, or set TF_USE_LEGACY_KERAS=1."
)
def layers_are_registered(subject: Subject) -> Mismatch:
    if hidden := parameters_of(subject).unregistered():
        seen = f"RLlib neither trains nor saves {_some(hidden)}"
        return "every weight among the model's registered parameters", seen
    return None


@rule(
    "Use each layer, and keep .detach(), no_grad, stop_gradient, NumPy and argmax off the way to "
    "the outputs. Mark a layer that should not train: requires_grad_(False), or trainable=False."
)
def gradients_reach_what_should_train(subject: Subject) -> Mismatch:
    gradients = parameters_of(subject).gradients()
    expected = "a finite gradient for every trainable parameter"
    if not gradients:
        return expected, "the model has no trainable parameter"
    if missed := [name for name, gradient in gradients.items() if gradient is None]:
        return expected, f"none reaches {_some(missed)}"
    if spoilt := [
        name for name, x in gradients.items() if x is not None and not x.isfinite().all()
    ]:
        return expected, f"NaN or infinity for {_some(spoilt)}"
    return None


@rule("Keep .detach(), no_grad, stop_gradient, NumPy and rounding off the way to the outputs.")
def outputs_can_be_trained(subject: Subject) -> Mismatch:
    if cut_off := parameters_of(subject).outputs_without_gradient():
        return (
            "a gradient from each output to some weight",
            f"none from the {' or the '.join(cut_off)}",
        )
    return None


@rule(
    "Make every tensor that the outputs depend on a parameter, or a buffer with register_buffer. "
    "A module for inference only needs all the layers that acting uses.",
    is_about_errors=True,
)
def weights_are_saved_and_restored(subject: Subject) -> Mismatch:
    require_repeatable(subject)
    steps = subject.sample(ROWS, TIME)
    subject.run(subject.sample(ROWS, TIME, seed=1), training=True)  # Statistics may move.
    original = subject.run(steps)
    for kind, copy in parameters_of(subject).restored_copies().items():
        copy.use_critic &= subject.use_critic
        restored = copy.run(steps)
        compared = 1 if restored.values is None else 2
        if gap := difference(original[:compared], restored[:compared]):
            return f"the same outputs from {kind}", f"outputs that differ by {gap:.3g}"
    return None


def _some(names: list[str]) -> str:
    more = f", and {len(names) - 6} more" if len(names) > 6 else ""
    return ", ".join(names[:6]) + more
