"""Rules that the weights train, and survive a checkpoint."""

from ..parameters import parameters_of
from ..parameters.common import RESTORED
from ..subjects import Subject
from .rule import Mismatch, difference, require_repeatable, require_trained, rule, some


@rule(
    "Keep layers in nn.ModuleList, nn.ModuleDict or nn.Sequential, never in a plain list or dict, "
    "and wrap a tensor in nn.Parameter. Under Keras 3, RLlib finds only some variables of any "
    "tf.keras model: build it with tf_keras, or set TF_USE_LEGACY_KERAS=1."
)
def layers_are_registered(subject: Subject) -> Mismatch:
    if hidden := parameters_of(subject).unregistered():
        seen = f"RLlib neither trains nor saves {some(hidden)}"
        return "every weight among the model's registered parameters", seen
    return None


@rule(
    "Use each layer, and keep .detach(), no_grad, stop_gradient, NumPy and argmax off the way to "
    "the outputs. Mark a layer that should not train: requires_grad_(False), or trainable=False."
)
def gradients_reach_what_should_train(subject: Subject) -> Mismatch:
    require_trained(subject)
    weights = parameters_of(subject)
    gradients = weights.gradients()
    expected = "a finite gradient for every trainable parameter"
    if not gradients:
        return expected, "the model has no trainable parameter"
    if missed := weights.unreached(gradients):
        switched_off = weights.switched_off()
        if faulty := [name for name in missed if name not in switched_off]:
            return expected, f"none reaches {some(faulty)}"
        subject.notes.append(
            f"With these options and inputs, no pass uses {some(missed)}. That does harm only "
            "with several learners, which need a gradient for every parameter."
        )
    if spoilt := [
        name for name, x in gradients.items() if x is not None and not x.isfinite().all()
    ]:
        return expected, f"NaN or infinity for {some(spoilt)}"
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
    "Make every tensor that the outputs depend on a parameter, or a buffer with register_buffer, "
    "and cache nothing that is computed from the weights. "
    "A module for inference only needs all the layers that acting uses.",
    is_about_errors=True,
)
def weights_are_saved_and_restored(subject: Subject) -> Mismatch:
    require_repeatable(subject)
    steps = subject.short_sample()
    subject.train(subject.sample(seed=1))  # Statistics may move.
    original = subject.act(steps)
    for kind, copy in parameters_of(subject).restored_copies().items():
        # An env runner needs no critic.
        explore = subject.explores_for_logits
        restored = copy.act(steps) if kind == RESTORED else copy.step_through(steps, None, explore)
        if gap := difference(original[:2], restored[:2]):
            return f"the same outputs from {kind}", f"outputs that differ by {gap:.3g}"
    return None
