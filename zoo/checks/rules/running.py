"""Rules that the model runs at all, in each of the ways in which RLlib calls it."""

from collections.abc import Callable, Iterator
from functools import partial

from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import QNetAPI

from ..feeding.rlmodule import ModuleSubject
from ..subjects import ROWS, Batch, Features, Outputs, Subject
from .rule import Mismatch, rule, some


def acting_batch(subject: Subject, rows: int = ROWS) -> Batch:
    """Return a batch of as many steps as one call of an env runner's can hold."""
    return subject.batch(subject.sample(rows, 1 if subject.is_stateful else subject.time))


def calls(subject: Subject) -> Iterator[tuple[tuple[int, ...], Outputs]]:
    """Yield each call's leading axes and outputs. Batch norm cannot train on a single row."""
    time, excuses = subject.time, []
    passes: list[tuple[int, int, Callable[[], Outputs]]] = [
        (ROWS, 1 if subject.is_stateful else time, lambda: subject.infer(acting_batch(subject))),
        (ROWS, subject.training_time(time), partial(_train, subject)),
        (ROWS + 2, 1, lambda: subject.infer(subject.batch(subject.sample(ROWS + 2, 1)))),
    ]
    for rows, length, call in passes:
        try:
            outputs = call()
        except Exception as error:
            excuses.append(subject.excuse(error))
            if not excuses[-1]:
                raise
            if len(excuses) == len(passes):
                if isinstance(error, NotImplementedError):
                    raise TypeError(f"it neither acts nor trains. {error}") from error
                raise
        else:
            yield subject.batch_shape(rows, length), outputs


def _train(subject: Subject) -> Outputs:
    return subject.call(subject.training_batch(subject.sample()), training=True)


@rule("Make every layer in the constructor. Build a Keras layer there too, by calling it once.")
def layers_exist_before_the_first_call(subject: Subject) -> Mismatch:
    if subject.late_weights:
        return (
            "no new weights once the optimizer is made",
            f"a call made {some(subject.late_weights)}",
        )
    return None


@rule(
    "Mend what the error names. A ModelV2 returns (logits, state), with the state as a list. An "
    "RLModule returns a dict with Columns.ACTION_DIST_INPUTS. Memory needs get_initial_state. "
    "Observations come in their space's dtype: call .float().",
    is_about_errors=True,
)
def forward_runs(subject: Subject) -> Mismatch:
    found = [outputs for _, outputs in calls(subject)]
    if not isinstance(subject, ModuleSubject) or isinstance(subject.model, QNetAPI):
        return None
    if not subject.is_policy:
        subject.notes.append(
            "It gives neither 'action_dist_inputs' nor 'actions', so it is checked as a part of a "
            "MultiRLModule, and not as a policy."
        )
    elif any(isinstance(outputs, Features) for outputs in found):
        subject.notes.append(
            "Training gives no 'action_dist_inputs', so it needs a learner of your own."
        )
    return None


@rule(
    "value_function gives the last batch's values. compute_values(batch, embeddings=None) runs "
    "before any forward pass too, so it must work from the batch alone.",
    is_about_errors=True,
)
def critic_runs(subject: Subject) -> Mismatch:
    if subject.critic_error:
        raise subject.critic_error
    return None


@rule(
    "Name the axis that you squeeze, and keep batch norm in evaluation mode while acting.",
    is_about_errors=True,
)
def one_row_runs(subject: Subject) -> Mismatch:
    subject.infer(subject.batch(subject.sample(1, 1)))
    return None


@rule(
    "An RLModule's forward methods take **kwargs, and exploration returns the logits. "
    "A TensorFlow model is traced, so it cannot call .numpy() or branch on a tensor.",
    is_about_errors=True,
)
def every_way_of_calling_runs(subject: Subject) -> Mismatch:
    subject.call_traced(acting_batch(subject))
    if isinstance(subject, ModuleSubject):
        outputs, columns = subject.infer(acting_batch(subject), True), subject.explored_columns()
        needed = [Columns.ACTION_DIST_INPUTS]
        if Columns.ACTIONS in columns:
            needed.append(Columns.ACTION_LOGP)
        missing = [column for column in needed if column not in columns]
        if missing and subject.has_critic and not isinstance(outputs, Features):
            raise ValueError(f"PPO needs {missing[0]!r}, and exploration gave {columns}")
    return None
