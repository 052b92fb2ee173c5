"""Rules that the model runs at all, in each of the ways in which RLlib calls it."""

from collections.abc import Iterator

import torch

from ..feeding import TFSubject
from ..parameters import parameters_of
from ..subjects import Outputs, Subject
from .rule import ROWS, TIME, Mismatch, rule


def calls(subject: Subject) -> Iterator[tuple[tuple[int, ...], Outputs]]:
    """The leading axes and the outputs of each. Batch norm cannot train on a single row."""
    for rows, time, training in [(ROWS, TIME, False), (ROWS, TIME, True), (ROWS + 2, 1, False)]:
        batch = subject.batch(subject.sample(rows, time))
        yield subject.batch_shape(rows, time), subject.call(batch, training)


@rule("Make every layer in the constructor. Build a Keras layer there too, by calling it once.")
def layers_exist_before_the_first_call(subject: Subject) -> Mismatch:
    weights = parameters_of(subject)
    before = weights.registered()
    with torch.no_grad():
        for use_critic in (False, True):
            subject.use_critic = use_critic
            try:
                subject.run(subject.sample(ROWS, TIME))
            except Exception:  # The next two rules report it.
                break
    weights.wake_zeros()
    old = set(map(id, before.values()))
    if late := [name for name, value in weights.registered().items() if id(value) not in old]:
        return "no new weights once the optimizer is made", f"a call made {late}"
    return None


@rule(
    "Mend what the error names. A ModelV2 returns (logits, state), with the state as a list. An "
    "RLModule returns a dict with Columns.ACTION_DIST_INPUTS. Memory needs get_initial_state. "
    "Observations come in their space's dtype: call .float().",
    is_about_errors=True,
)
def forward_runs(subject: Subject) -> Mismatch:
    subject.use_critic = False
    for _ in calls(subject):
        pass
    subject.use_critic = True
    return None


@rule(
    "value_function gives the last batch's values. compute_values(batch, embeddings=None) runs "
    "before any forward pass too, so it must work from the batch alone.",
    is_about_errors=True,
)
def critic_runs(subject: Subject) -> Mismatch:
    if subject.use_critic:
        try:
            for _ in calls(subject):
                pass
        except Exception:
            subject.use_critic = False
            raise
    return None


@rule(
    "Name the axis that you squeeze, and keep batch norm in evaluation mode while acting.",
    is_about_errors=True,
)
def one_row_runs(subject: Subject) -> Mismatch:
    subject.call(subject.batch(subject.sample(1, 1)), training=False)
    return None


@rule(
    "An RLModule's forward methods take **kwargs, and exploration returns the logits. "
    "A TensorFlow model is traced, so it cannot call .numpy() or branch on a tensor.",
    is_about_errors=True,
)
def every_way_of_calling_runs(subject: Subject) -> Mismatch:
    subject.other_calls(subject.batch(subject.sample(ROWS, 1)))
    if isinstance(subject, TFSubject):  # Its last values are now symbols.
        subject.run(subject.sample(ROWS, 1))
    return None
