"""Rules that training takes the policy for what it was while sampling."""

from contextlib import suppress

from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import QNetAPI
from torch import Tensor

from ..feeding.rlmodule import ModuleSubject
from ..modes import seed_everything
from ..parameters import parameters_of
from ..report import IN_THE_WAY, NotCheckedError
from ..subjects import ROWS, Subject, has_logits, shapes
from . import masks, memory
from .outputs import require_usable_logits
from .rule import (
    Mismatch,
    Rule,
    difference,
    is_identical,
    is_noisy_in_evaluation,
    require_repeatable,
    rule,
)
from .running import acting_batch

# Rounding can be large on the odd row, as where a squashed action lies close to its bound.
_ON_MANY_ROWS, _ON_ANY_ROW = 1e-4, 1e-2


@rule(
    "Give every forward method the same layers and scaling. compute_values must find the same "
    "embeddings by itself as forward_train hands it."
)
def training_sees_what_acting_saw(subject: Subject) -> Mismatch:
    if not (isinstance(subject, ModuleSubject) and subject.has_critic):
        return None
    if is_noisy_in_evaluation(subject):
        return None
    with subject.in_evaluation():
        acted, steps = subject.explore(subject.short_sample())
        trained, values = subject.train(steps), subject.act(steps).values
        # With memory, `stepping_equals_the_sequence` compares the logits.
        is_comparable = shapes(acted.logits) == shapes(trained.logits) and not subject.is_stateful
        gap = is_comparable and has_logits(acted) and difference(acted.logits, trained.logits)
        # Other logits can still be the same policy, and exploration alone may draw something.
        if gap and _disagreement(subject):
            again = subject.step_through(subject.short_sample(), explore=True, seed=1)
            if is_identical(acted.logits, again.logits):
                seen = f"logits that differ by {gap:.3g}"
                return "the same logits in acting and in training", seen
    if shapes(values) == shapes(trained.values) and (gap := difference(values, trained.values)):
        return "the same values in acting and in training", f"values that differ by {gap:.3g}"
    return None


@rule(
    "In training, draw nothing again: read the action, and any other draw, from the batch. A "
    "distribution must leave its inputs alone, so write logits = logits / t, not logits /= t. "
    "Compute the same logits whether self.training is set or not."
)
def training_gives_the_sampled_log_probability(subject: Subject) -> Mismatch:
    if isinstance(subject.model, QNetAPI):  # DQN and SAC never look at the sampled ones.
        return None
    require_repeatable(subject)
    with subject.in_evaluation(everything=False):
        seen = _disagreement(subject)
        acts_like_dropout = seen and _training_is_random_or_adapts(subject)
    if acts_like_dropout:
        with subject.in_evaluation():
            seen = _disagreement(subject)
        if seen and _may_explore_by_noise(subject):
            raise NotCheckedError("it draws random numbers, as only DQN and its like allow")
    if not seen:
        _note_dropout(subject)
        return None
    for narrower in (
        training_sees_what_acting_saw,
        memory.state_has_the_declared_shapes,
        memory.stepping_equals_the_sequence,
        masks.illegal_actions_have_no_probability,
    ):
        _leave_to(subject, narrower)
    return "the log-probability that sampling gave, and a KL of 0, for the same weights", seen


def _disagreement(subject: Subject) -> str | None:
    """Sample some steps, train on them as PPO does, and describe any difference."""
    has_range = subject.is_stateful and not subject.has_plain_state
    steps = subject.sample(4 * ROWS, 1) if has_range else subject.sample()
    acted = subject.infer(acting_batch(subject), explore=True)
    if not has_logits(acted):
        return None
    require_usable_logits(subject, acted)
    _, steps = subject.explore(steps)
    if Columns.ACTION_LOGP not in steps:
        return None
    sampled = steps[Columns.ACTION_LOGP].flatten(1)
    batch = subject.native(subject.training_batch(steps))
    actions, recorded = batch[Columns.ACTIONS], batch[Columns.ACTION_DIST_INPUTS]
    seed_everything(1)
    outputs = subject.call_natively(batch, training=True)
    if not has_logits(outputs):
        return None

    def by_step(native: object) -> Tensor:
        found = subject.to_torch(native).detach()
        return found.reshape(len(sampled), -1)[:, : sampled.shape[1]]

    new, old = subject.distribution(outputs.logits), subject.distribution(recorded, training=False)
    kl = None
    with suppress(NotImplementedError):  # Only PPO's KL term needs it, and that is optional.
        kl = by_step(old.kl(new))
    and_kl = "" if kl is None else f"a KL of {kl.mean().abs():.2g}"
    if gap := _gap(sampled, by_step(new.logp(actions))):
        return f"log-probabilities that differ by {gap:.3g}" + (and_kl and f", and {and_kl}")
    # A small KL is lost in rounding. The log-probabilities show the same difference more clearly.
    if kl is not None and (_gap(sampled, by_step(old.logp(actions))) or _gap(kl * 0, kl)):
        return f"{and_kl} between the recorded logits and the new ones"
    return None


def _gap(first: Tensor, second: Tensor) -> float:
    gaps = (first - second).abs().double().nan_to_num(0, 1e30)
    relative = gaps / first.abs().nan_to_num(0).clamp(min=1)
    is_real = relative.max() > _ON_ANY_ROW or relative.quantile(0.75) > _ON_MANY_ROWS
    return gaps.max().item() if is_real else 0.0


def _training_is_random_or_adapts(subject: Subject) -> bool:
    """Return whether a layer of the user's own works like dropout, or like batch norm."""
    weights, steps = parameters_of(subject), subject.sample()
    before = weights.values()
    one, other = (subject.train(steps, seed=seed) for seed in (0, 1))
    return not (is_identical(one.logits, other.logits) and is_identical(before, weights.values()))


def _may_explore_by_noise(subject: Subject) -> bool:
    """Return whether noise may be the model's way to explore, as under DQN."""
    if isinstance(subject, ModuleSubject) and (subject.has_critic or subject.draws_its_actions()):
        return False
    return is_noisy_in_evaluation(subject)


def _note_dropout(subject: Subject) -> None:
    if not (subject.is_modelv2 or subject.has_critic):
        return
    steps = subject.sample()
    with parameters_of(subject).kept():
        usual = subject.train(steps)
    with subject.in_evaluation():
        calm = subject.train(steps)
    if has_logits(usual) and difference(usual.logits, calm.logits):
        subject.notes.append(
            "Dropout, batch norm or the like changes the logits in training. PPO, APPO and IMPALA "
            "take that for a change of the policy, even with lr=0. Layer norm has no such effect."
        )


def _leave_to(subject: Subject, narrower: Rule) -> None:
    """Skip a fault that a narrower rule reports, since that comes closer to its cause."""
    mismatch = None
    with suppress(Exception):
        mismatch = narrower.test(subject)
    if mismatch:
        raise NotCheckedError(IN_THE_WAY)
